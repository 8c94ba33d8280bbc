"""How two frames differ, apart from their light."""

from functools import cached_property

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.grid import GRID
from keyreel.core.picture import Picture

_LUMA_SIZE = (GRID[1] * 6, GRID[0] * 6)
_CHROMA_SIZE = (GRID[1] * 3, GRID[0] * 3)
_LARGEST_GAIN = 1.4
_SAME, _SAME_ALONE = 2.5, 3.5  # grey levels


def _cell_means(image: Array) -> Array:
    return cv2.resize(image, GRID[::-1], interpolation=cv2.INTER_AREA)


class _Channel:
    """One plane with its mean and variance in each cell."""

    def __init__(self, plane: Array) -> None:
        self.image = plane.astype(np.float32) - 128
        self.mean = _cell_means(self.image)
        self.variance = np.maximum(_cell_means(self.image * self.image) - self.mean**2, 0)

    def unexplained(self, before: "_Channel") -> Array:
        """Per cell, the variance of the change that no offset and modest gain accounts for.

        Light shifts and scales a cell's pattern; only something that moves replaces it.
        """
        covariance = _cell_means(self.image * before.image) - self.mean * before.mean
        gain = np.sqrt((self.variance + 1) / (before.variance + 1))
        gain = gain.clip(1 / _LARGEST_GAIN, _LARGEST_GAIN)
        residual: Array = self.variance / gain + before.variance * gain - 2 * covariance
        return residual


class ReducedFrame:
    """A picture reduced to what motion is measured on."""

    def __init__(self, picture: Picture) -> None:
        self.luma = _Channel(picture.gray(_LUMA_SIZE))
        self.chroma = [_Channel(picture.plane(index, _CHROMA_SIZE)) for index in (1, 2)]

    @cached_property
    def sharpness(self) -> float:
        return float(cv2.meanStdDev(cv2.Laplacian(self.luma.image, cv2.CV_32F))[1].item())

    def motion(self, before: "ReducedFrame") -> Array:
        """Per cell, the RMS change of pattern in grey levels."""
        variance = self.luma.unexplained(before.luma)
        for now, then in zip(self.chroma, before.chroma, strict=True):
            np.maximum(variance, now.unexplained(then), out=variance)
        return np.sqrt(np.maximum(variance, 0))


def reduced_frame(picture: Picture) -> ReducedFrame:
    if "reduced" not in picture.derived:
        picture.derived["reduced"] = ReducedFrame(picture)
    reduced: ReducedFrame = picture.derived["reduced"]
    return reduced


def changed_cells(first: Picture, second: Picture) -> Array:
    """Where two pictures differ, by a measure well below any motion that counts."""
    before, now = reduced_frame(first), reduced_frame(second)
    change = np.maximum(now.motion(before), np.abs(now.luma.mean - before.luma.mean))
    # Coding a picture afresh disturbs a cell here and there.
    neighbours = cv2.boxFilter((change >= _SAME).view(np.uint8), -1, (3, 3), normalize=False)
    return np.asarray(change >= np.where(neighbours > 1, _SAME, _SAME_ALONE))
