"""Harris3D (Laptev 2005) at several scales, one frame at a time.

Every scale is worked on at a resolution where its σ is one or √2 pixels. All of them lie side by
side in one vector, so that filtering in time and the response are a few large operations.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.picture import Size

TAU_SQUARED = (2.0, 4.0)
SMOOTHING_REACH, INTEGRATION_REACH = 4, 6
DELAY = SMOOTHING_REACH + 1 + INTEGRATION_REACH + 1
"""Frames between a picture going in and its points coming out."""
_INTEGRATION = 2.0  # the window's variance, in units of the scale's
_K = 0.0005
_THRESHOLD = 1e-10


class History:
    """The last few arrays, oldest first and contiguous. Before the first, it repeats that one."""

    def __init__(self, length: int) -> None:
        self._length, self._next = length, 0
        self._ring: Array | None = None

    def forget(self) -> None:
        self._next = 0

    def push(self, values: Array) -> Array:
        if self._ring is None:
            self._ring = np.empty((4 * self._length, *values.shape), values.dtype)
        if not self._next:
            self._ring[: self._length], self._next = values, self._length
        if self._next == len(self._ring):
            self._ring[: self._length - 1] = self._ring[self._next - self._length + 1 :]
            self._next = self._length - 1
        self._ring[self._next] = values
        self._next += 1
        return self._ring[self._next - self._length : self._next]


def _gaussian(variance: float, reach: int | None = None) -> Array:
    reach = reach or round(2.3 * variance**0.5)
    return cv2.getGaussianKernel(2 * reach + 1, variance**0.5, cv2.CV_32F).ravel()


def _matrices(kernel: Array, size: Size, border: int) -> tuple[Array, Array]:
    """The filter along x and along y, for pictures of this size."""
    across, down = (
        cv2.filter2D(np.eye(side, dtype=np.float32), -1, kernel[:, None], borderType=border)
        for side in size
    )
    return np.asfortranarray(across), down


@dataclass(frozen=True)
class Scale:
    sigma_squared: float
    """In pixels of the full picture."""
    level: int
    size: Size
    place: slice

    @property
    def step(self) -> int:
        return 2 << self.level

    @property
    def variance(self) -> float:
        return self.sigma_squared / self.step**2

    def view(self, vector: Array) -> Array:
        return vector[..., self.place].reshape(*vector.shape[:-1], *self.size[::-1])


def scales_for(size: Size, sigma_squared: Sequence[float]) -> list[Scale]:
    scales, start = [], 0
    for variance in sigma_squared:
        level = int(np.log2(variance) // 2) - 1
        width, height = (-(-side // (2 << level)) for side in size)
        scales.append(Scale(variance, level, (width, height), slice(start, start + width * height)))
        start += width * height
    return scales


class Harris:
    def __init__(self, size: Size, sigma_squared: Sequence[float]) -> None:
        self.scales = scales_for(size, sigma_squared)
        self._pixels = self.scales[-1].place.stop
        self._smoothing = np.stack([_gaussian(tau, SMOOTHING_REACH) for tau in TAU_SQUARED])
        self._integration = [
            _gaussian(_INTEGRATION * tau, INTEGRATION_REACH) for tau in TAU_SQUARED
        ]
        # As matrices, a filter takes all of a scale's small pictures in one call.
        self._windows = [
            _matrices(_gaussian(_INTEGRATION * s.variance), s.size, cv2.BORDER_REFLECT_101)
            for s in self.scales
        ]
        # Scale-normalised derivatives make one threshold serve all scales.
        self._slopes = [
            _matrices(np.array([-0.5, 0, 0.5]) * s.variance**0.5, s.size, cv2.BORDER_REPLICATE)
            for s in self.scales
        ]
        self._frames, self._smoothed = History(2 * SMOOTHING_REACH + 1), History(3)
        self._moments = [History(2 * INTEGRATION_REACH + 1) for _ in TAU_SQUARED]
        self._responses, self._peaks = History(3), History(3)
        self._t_scale = 0.5 * np.sqrt(TAU_SQUARED, dtype=np.float32)[:, None]
        self._inner = np.concatenate(
            [
                np.pad(np.ones((max(0, s.size[1] - 2), max(0, s.size[0] - 2)), bool), 1).ravel()
                for s in self.scales
            ]
        )
        self.gradients = np.zeros((len(TAU_SQUARED), 3, self._pixels), np.float32)
        """Lx, Ly and Lt for each τ, SMOOTHING_REACH + 1 frames back."""
        self.products = np.zeros((len(TAU_SQUARED), 6, self._pixels), np.float32)
        """xx, xy, xt, yy, yt and tt of that frame, integrated in space."""

    def forget(self) -> None:
        for each in (self._frames, self._smoothed, *self._moments, self._responses, self._peaks):
            each.forget()

    def push(self, gray: Array) -> tuple[Array, Array, Array]:
        """Maxima of the frame DELAY back: the index of τ, the place in the vector, the response."""
        smoothed = self._smoothed.push(self._smoothing @ self._frames.push(self._pyramid(gray)))
        self._differentiate(smoothed)
        response = np.stack(
            [
                _response((kernel @ history.push(products.ravel())).reshape(6, -1))
                for kernel, history, products in zip(
                    self._integration, self._moments, self.products, strict=True
                )
            ]
        )
        peaks = np.empty_like(response)
        for scale in self.scales:
            for source, target in zip(scale.view(response), scale.view(peaks), strict=True):
                cv2.dilate(source, None, dst=target)  # type: ignore[call-overload]
        middle, around = self._responses.push(response)[1], self._peaks.push(peaks)
        found = np.flatnonzero((middle > _THRESHOLD) & (middle >= around[1]) & self._inner)
        tau, place = np.divmod(found, self._pixels)
        strength = middle[tau, place]
        kept = (strength > around[0, tau, place]) & (strength >= around[2, tau, place])
        return tau[kept], place[kept], strength[kept]

    def _pyramid(self, gray: Array) -> Array:
        image, level, variance = cv2.pyrDown(gray.astype(np.float32) / 255), 0, 0.25
        vector = np.empty(self._pixels, np.float32)
        for scale in self.scales:
            while level < scale.level:
                image = np.ascontiguousarray(image[::2, ::2])
                level = level + 1
                variance = variance / 4
            image = cv2.GaussianBlur(image, (7, 7), (scale.variance - variance) ** 0.5)
            variance = scale.variance
            scale.view(vector)[:] = image
        return vector

    def _differentiate(self, smoothed: Array) -> None:
        gradients, products = self.gradients, self.products
        for scale, (across, down) in zip(self.scales, self._slopes, strict=True):
            images, target = scale.view(smoothed[1]), scale.view(gradients)
            np.matmul(images, across.T, out=target[:, 0])
            np.matmul(down, images, out=target[:, 1])
        gradients[:, 2] = (smoothed[2] - smoothed[0]) * self._t_scale
        for first, place in enumerate((slice(0, 3), slice(3, 5), slice(5, 6))):
            np.multiply(gradients[:, first, None], gradients[:, first:], out=products[:, place])
        for scale, (across, down) in zip(self.scales, self._windows, strict=True):
            images = scale.view(products)
            np.matmul(down, images @ across.T, out=images)


def _response(moments: Array) -> Array:
    xx, xy, xt, yy, yt, tt = moments
    trace = xx + yy + tt
    determinant = xx * (yy * tt - yt * yt) - xy * (xy * tt - 2 * yt * xt) - xt * xt * yy
    return np.asarray(determinant - _K * trace * trace * trace)
