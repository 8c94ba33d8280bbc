"""Telling when nothing moves, so that the detector's filters can rest."""

import cv2

from keyreel.core.arrays import Array
from keyreel.core.grid import TEXT_BAND

_CODING_LEVELS = 3  # of grey, by which coding a still picture afresh changes it
LONE_FRAMES = 15
"""So long after any other change, one near the top or bottom is a clock's tick, and gives no points."""


class Stillness:
    """Pictures are compared with the last that changed, so that slow motion adds up."""

    def __init__(self, first: Array) -> None:
        self._reference, self._changed_at = first, -LONE_FRAMES

    def is_broken_by(self, gray: Array, frame: int) -> bool:
        changed = cv2.absdiff(gray, self._reference).max(axis=1) > _CODING_LEVELS
        if not changed.any():
            return False
        band = round(TEXT_BAND * len(gray))
        is_tick = frame - self._changed_at >= LONE_FRAMES and not changed[band:-band].any()
        self._reference, self._changed_at = gray, frame
        return not is_tick
