"""Operations on a whole stack of pictures equal those on each picture alone."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from keyreel.core.grid import GRID
from keyreel.stages.foreground import stacks

SQUARE = np.ones((3, 3))


@given(st.integers(0, 10**6), st.integers(0, 4))
def test_no_patch_grows_or_joins_across_two_pictures(seed, count):
    masks = np.random.default_rng(seed).random((count, *GRID)) < 0.25
    grown, labels, highest = stacks.grown(masks), stacks.labelled(masks), 0
    assert grown.shape == labels.shape == masks.shape
    for mask, wide, found in zip(masks, grown, labels, strict=True):
        assert np.array_equal(wide, ndimage.binary_dilation(mask, SQUARE))
        expected, patches = ndimage.label(mask, SQUARE)
        assert len(set(zip(expected[mask], found[mask], strict=True))) == patches
        assert np.unique(found).tolist() == [0, *range(highest + 1, highest + 1 + patches)]
        highest += patches


def test_a_cells_margin_is_mirrored_at_the_edge():
    stack = np.random.default_rng(0).random((2, *stacks.SIZE[::-1]))
    padded, cells = (
        np.pad(stack, ((0, 0), (1, 1), (1, 1)), "reflect"),
        np.ones((2, *GRID)).nonzero(),
    )
    expected = [padded[row, 4 * y :, 4 * x :][:6, :6] for row, y, x in zip(*cells, strict=True)]
    assert np.array_equal(stacks.patches(stack, cells, 1), expected)
