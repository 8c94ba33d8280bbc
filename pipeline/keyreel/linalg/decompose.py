"""`keyreel.decompose` on Dask, for a matrix on disk, in memory or in Dask."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from distributed import Client

from keyreel.core.arrays import Array
from keyreel.core.steps import Steps, fetch_all, task
from keyreel.linalg import krylov, svd
from keyreel.store.matrix import check_form, checked

_PIECE_VALUES = 24 << 20


@dataclass(frozen=True)
class _Checked:
    """Rows that a caller handed over, checked as they are used."""

    rows: Array
    first_row: int

    def __iter__(self) -> Iterator[Array]:
        step = max(1, (4 << 20) // self.rows.shape[1])
        for start in range(0, len(self.rows), step):
            yield checked(np.asarray(self.rows[start : start + step]), self.first_row + start)


def parts_of_array(array: Any, client: Client) -> svd.Parts:
    """A NumPy array is sent to the workers once; a Dask array is computed anew for each read."""
    array = array if hasattr(array, "to_delayed") else np.asarray(array)
    check_form(array.shape, array.dtype)
    rows, width = array.shape
    if hasattr(array, "to_delayed"):
        array = array.rechunk({1: -1})
        sizes = array.chunks[0]
        starts = list(itertools.accumulate(sizes, initial=0))[:-1]
        blocks = array.to_delayed().ravel()
        pairs = [
            (task(_Checked, block, at), at)
            for block, at, size in zip(blocks, starts, sizes, strict=True)
            if size
        ]
        return svd.Parts([group for group, _ in pairs], [at for _, at in pairs], (rows, width))
    starts = list(
        range(0, rows, math.ceil(rows / (2 * (rows * width // (2 * _PIECE_VALUES)) or 1)))
    )
    pieces = [array[start:stop] for start, stop in itertools.pairwise([*starts, rows])]
    groups = [
        task(_Checked, piece, at)
        for piece, at in zip(client.scatter(pieces, hash=False), starts, strict=True)
    ]
    return svd.Parts(groups, starts, (rows, width))


def factorize(parts: svd.Parts, rank: int, seed: int) -> Steps[tuple[Array, Array, Array]]:
    """U, the singular values and V, with at most `rank` components and none that is zero."""
    if svd.is_exact(parts):
        found = yield from svd.exactly(parts)
        values = found.head.values[:rank]
        right = found.right(0, len(values))
        lefts = parts.map(_project, right, values)
    else:
        found = yield from svd.in_two_reads(parts, rank, seed, keep_images=True)
        values = found.head.values[:rank]
        right = found.right(0, len(values))
        lefts = [
            task(_left_vectors, list(images), found.factors, len(values)) for images in found.images
        ]
    vectors, *left = yield from fetch_all([right, *lefts])
    # An SVD leaves each component's sign open; fixing it makes results comparable.
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return np.concatenate(left) * signs, values, vectors * signs


def _project(blocks: Iterable[Array], first_row: int, right: Array, values: Array) -> Array:
    return np.concatenate([block @ (right / values) for block in blocks])


def _left_vectors(images: list[Array], factors: krylov.Factors, rank: int) -> Array:
    return krylov.combine(images, factors.left[:, :rank])
