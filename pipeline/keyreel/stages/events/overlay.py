"""Finding a clock that is burned into the picture."""

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.grid import TEXT_COLUMNS, TEXT_ROWS
from keyreel.core.quantiles import median

_TICK_S = 1.25  # a clock changes at least once in this long


def overlay_cells(moving: Array, times: Array) -> Array:
    """Thin patches that change in place all the time, and the rest of their line of text."""
    step = max(_TICK_S, 1.01 * float(median(np.diff(times)))) if len(times) > 1 else _TICK_S
    starts = np.flatnonzero(np.diff(times // step, prepend=-1))
    overlay = np.zeros(moving.shape[1:], bool)
    if len(starts) < 3:
        return overlay
    ticking = np.logical_or.reduceat(moving, starts)[:-1].mean(axis=0) >= 0.85
    _, _, boxes, _ = cv2.connectedComponentsWithStats(ticking.astype(np.uint8))
    for left, top, width, height, _ in boxes[1:]:
        rows = slice(max(0, top - 1), top + height + 1)
        # The head of someone who stands talking ticks too, but then so do the cells around it.
        around = moving[:, max(0, top - 3) : top + height + 3, max(0, left - 1) : left + width + 1]
        if height <= TEXT_ROWS and (around.mean(axis=0) > 0.1).any(axis=1).sum() <= TEXT_ROWS:
            overlay[rows, max(0, left - TEXT_COLUMNS) : left + width + 2] = True
    return overlay
