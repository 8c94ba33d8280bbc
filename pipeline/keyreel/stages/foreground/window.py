"""A helper job that scores one window of small pictures."""

from collections.abc import Iterator

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.grid import text_line
from keyreel.stages.foreground import leverage, stacks
from keyreel.stages.foreground.pictures import planes_of

SCALE = 16
"""Stored units to a score of 1."""
LOWEST_KEPT = 0.8
_STILL, _STILL_CHROMA = 0.03, 4  # log luminance, which a blob needs; levels
_DIGITS_CELLS = 4  # the width of minutes and seconds


def scored(pixels: Array, times: Array) -> Iterator[Array]:
    found = leverage.scores(*planes_of(pixels), times)
    yield (found * (found >= LOWEST_KEPT) * SCALE + 0.5).clip(max=255).astype(np.uint8)


def is_still(pixels: Array) -> bool:
    """Whether nothing but a clock changes enough for any score to count."""
    if not len(pixels):
        return True
    (low, high), chroma = planes_of(np.stack([pixels.min(axis=0), pixels.max(axis=0)]))
    spread = np.log((high + np.float32(16)) / (low + np.float32(16)))
    changed = stacks.cell_means(np.square(spread)[None])[0] > _STILL**2
    changed |= (chroma[1] - chroma[0]).max(axis=0) > _STILL_CHROMA
    line = text_line(changed)
    return (
        not changed.any() if line is None else bool(np.ptp(np.nonzero(changed)[1]) < _DIGITS_CELLS)
    )
