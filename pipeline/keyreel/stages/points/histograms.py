"""Histograms of oriented vectors over boxes, for interest points and trajectories alike."""

import functools

import cv2
import numpy as np

from keyreel.core.arrays import Array

_ANGLES = 240  # a multiple of every number of bins


@functools.cache
def _shares(bins: int, still_bin: bool) -> Array:
    """Row a: how direction a is shared between its two nearest bins. The last row is for stillness."""
    distance = np.abs(np.arange(_ANGLES + 1)[:, None] * bins / _ANGLES - np.arange(bins))
    shares = np.zeros((_ANGLES + 2, bins + still_bin), np.float32)
    shares[:-1, :bins] = (1 - np.minimum(distance, bins - distance)).clip(min=0)
    shares[-1, -1] = still_bin
    return shares


def oriented(dx: Array, dy: Array, bins: int, still_below: float | None = None) -> Array:
    """(height, width, bins): each vector's length, shared between the bins nearest its direction.

    With `still_below`, a last bin counts the vectors that are shorter than that.
    """
    length, angle = cv2.cartToPolar(dx, dy)
    direction: Array = cv2.convertScaleAbs(angle, alpha=_ANGLES / (2 * np.pi))
    if still_below is not None:
        still = length <= still_below
        np.putmask(direction, still, _ANGLES + 1)
        np.putmask(length, still, 1)
    shares = _shares(bins, still_below is not None)
    channels = shares.shape[1]
    return cv2.multiply(
        shares.take(direction, axis=0), length.repeat(channels).reshape(*length.shape, channels)
    )


def gradient(image: Array) -> tuple[Array, Array]:
    """Central differences along x and y."""
    return (
        cv2.Sobel(image, cv2.CV_32F, 1, 0, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE),
        cv2.Sobel(image, cv2.CV_32F, 0, 1, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE),
    )


def integral(dx: Array, dy: Array, bins: int, still_below: float | None = None) -> Array:
    """The integral image of `oriented`, from which any box's histogram is four look-ups."""
    return cv2.integral(oriented(dx, dy, bins, still_below), sdepth=cv2.CV_32F)


def cell_sums(corners: Array) -> Array:
    """Sums over a grid of cells, from integral-image values shaped (..., y edge, x edge, bin)."""
    rows = corners[..., 1:, :, :] - corners[..., :-1, :, :]
    return np.asarray(np.maximum(rows[..., 1:, :] - rows[..., :-1, :], 0))
