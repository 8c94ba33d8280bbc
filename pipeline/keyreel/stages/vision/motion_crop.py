"""The square of a picture in which something moves."""

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.grid import TEXT_BAND
from keyreel.core.records import Box

_MOVING_LEVELS = 12  # of grey, between samples
_FEWEST_MOVING = 0.0015  # share of the picture
_STRAY_SHARE = 0.04  # of the motion, left out on each side
_MARGIN, _SMALLEST_SIDE = 1.3, 0.25  # times the motion's extent; share of the picture's height
_SPECK = np.ones((3, 3), np.uint8)


def change(before: Array, after: Array) -> Array:
    """For two grey pictures, 0 to 1 by pixel: how clearly it changed, apart from the light."""
    first, second = (cv2.blur(each.astype(np.float32), (3, 3)) for each in (before, after))
    step = np.abs(second - first * (np.median((second[::4, ::4] + 8) / (first[::4, ::4] + 8))))
    solid = cv2.morphologyEx((step > _MOVING_LEVELS).view(np.uint8), cv2.MORPH_OPEN, _SPECK)
    return np.asarray(solid * (step / (3 * _MOVING_LEVELS)).clip(max=1))


def moving_box(motion: Array) -> Box | None:
    """As shares. What moves only along the top or the bottom is taken for a clock."""
    band = round(TEXT_BAND * len(motion))
    if np.count_nonzero(motion[band:-band]) < _FEWEST_MOVING * motion.size:
        return None
    sides = []
    for axis in (0, 1):
        reached = np.cumsum(motion.sum(axis=axis)) / motion.sum()
        sides.append(
            (np.searchsorted(reached, (_STRAY_SHARE, 1 - _STRAY_SHARE)) + np.arange(2))
            / len(reached)
        )
    (left, right), (top, bottom) = np.array(sides).tolist()
    return left, top, right, bottom


def square_around(
    box: Box, shape: tuple[int, ...], margin: float = _MARGIN, smallest: float = _SMALLEST_SIDE
) -> tuple[slice, slice]:
    """The rows and columns of a square that holds the box, as far as the picture allows."""
    height, width = shape[:2]
    left, top, right, bottom = np.multiply(box, (width, height) * 2)
    side = max(margin * max(right - left, bottom - top), smallest * min(height, width))

    def along(middle: float, length: int) -> slice:
        size = min(length, max(2, round(side)))
        start = int(np.clip(round(middle - size / 2), 0, length - size))
        return slice(start, start + size)

    return along((top + bottom) / 2, height), along((left + right) / 2, width)
