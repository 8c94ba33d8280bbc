"""The colours of a subject, told from its surroundings."""

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.records import Box
from keyreel.stages.corpus.descriptor import as_bytes

_GREYS, _HUES = 6, 9  # with a dark and a light of each hue, these are LOOK_BINS
_COLOURED = (8.0, 24.0)  # levels of chroma, from grey to fully a colour
_RING = 0.35  # of the box's size, around it
_SIDE = 32


def look_of(image: Array, box: Box) -> bytes:
    """For a BGR picture: the colours that are in the box more than around it."""
    height, width = image.shape[:2]
    corners = np.reshape(box, (2, 2))
    ring = (corners + _RING * np.diff(corners, axis=0) * [[-1], [1]]).clip(0, 1)
    (left, top), (right, bottom) = (ring * (width, height)).round().astype(int).tolist()
    crop = image[min(top, height - 1) : bottom + 1, min(left, width - 1) : right + 1]
    bins = _bins(cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))
    steps = (np.arange(_SIDE) + 0.5) / _SIDE
    x, y = (ring[0] + steps[:, None] * (ring[1] - ring[0])).T
    is_inside = np.outer((y > box[1]) & (y < box[3]), (x > box[0]) & (x < box[2])).ravel()
    inside = bins[is_inside].mean(axis=0) if is_inside.any() else bins.mean(axis=0)
    around = bins[~is_inside].mean(axis=0) if not is_inside.all() else 0
    return as_bytes(np.sqrt((inside - around).clip(min=0) + 0.01 * inside)).tobytes()


def _bins(image: Array) -> Array:
    """(pixel, bin): each pixel shared among the bins nearest to it."""
    light, a, b = (cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb).reshape(-1, 3) - [0, 128, 128]).T
    coloured = np.interp(np.hypot(a, b), _COLOURED, (0, 1))[:, None]
    greys = (1 - np.abs(light[:, None] / 255 * (_GREYS - 1) - np.arange(_GREYS))).clip(min=0)
    turn = np.arctan2(b, a)[:, None] / (2 * np.pi) * _HUES - np.arange(_HUES)
    hues = coloured * (1 - np.abs((turn + _HUES / 2) % _HUES - _HUES / 2)).clip(min=0)
    bright = np.interp(light, (64, 192), (0, 1))[:, None]
    return np.hstack([(1 - coloured) * greys, (1 - bright) * hues, bright * hues])
