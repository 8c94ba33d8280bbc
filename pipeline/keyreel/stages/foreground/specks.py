"""Taking rain, snow and insects out of the pictures' differences from the background."""

import cv2
import numpy as np

from keyreel.core.arrays import Array, runs
from keyreel.stages.foreground import stacks
from keyreel.stages.foreground.stacks import SQUARE

_SPECK, _LONE_SPECK_ROWS = 0.35, 8  # log luminance; rows of a window that have one
_TRAIL_SPECK, _TRAIL_ROWS = 0.12, 3  # log luminance; rows on end
_TRAIL_PIXELS, _TRAIL_STEP_PIXELS = 12, 16  # its size, and its move in one row, at most


def without_specks(residual: Array) -> Array:
    """What lasts two rows in one place, or is three pixels thick. Rain, snow and insects are neither."""
    kept, strongest = np.empty_like(residual), np.zeros(len(residual))
    for row, now in enumerate(residual):  # each fits the cache
        first = max(0, min(row - 1, len(residual) - 3))
        usual = stacks.median_of(*residual[first : first + 3]) if len(residual) > 2 else now
        light = cv2.morphologyEx(now, cv2.MORPH_OPEN, SQUARE)
        dark = cv2.morphologyEx(now, cv2.MORPH_CLOSE, SQUARE)
        # Of the values from the opening up to the closing, the nearest to 0.
        solid = kept[row] = cv2.min(cv2.max(light, 0), dark)
        cv2.copyTo(usual, (np.abs(solid) <= np.abs(usual)).view(np.uint8), kept[row])
        strongest[row] = cv2.norm(now, kept[row], cv2.NORM_INF)
    has_speck, is_trail = strongest > _SPECK, _trails(residual, kept, strongest)
    # With no weather about, a speck may be a small, quick subject.
    if (has_speck & ~is_trail).sum() <= _LONE_SPECK_ROWS:
        kept[has_speck | is_trail] = residual[has_speck | is_trail]
    return kept


def _trails(residual: Array, kept: Array, strongest: Array) -> Array:
    """The rows in which a single speck moves on in short steps, as an insect in flight does not."""
    places = np.full((len(residual), 2), np.nan)
    for row in np.flatnonzero(strongest > _TRAIL_SPECK):
        specks = cv2.absdiff(residual[row], kept[row]) > max(_TRAIL_SPECK, strongest[row] / 2)
        left, top, width, height = cv2.boundingRect(specks.view(np.uint8))
        if max(width, height) <= _TRAIL_PIXELS:
            places[row] = left + width / 2, top + height / 2
    is_trail = np.zeros(len(residual), bool)
    for start, stop in runs(np.hypot(*np.diff(places, axis=0).T) <= _TRAIL_STEP_PIXELS):
        is_trail[start : stop + 1] = stop + 1 - start >= _TRAIL_ROWS
    return is_trail
