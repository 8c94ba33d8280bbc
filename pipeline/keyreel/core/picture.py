"""A decoded frame as descriptors see it: upright, and scaled on demand."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.columns import Column

type Size = tuple[int, int]
"""Width and height."""
type Row = dict[str, Array | float]
AS_BEFORE = "as before"
"""In a picture's `derived` if it ends a skipped stretch, and so looks like the one before it."""
_STRETCHED = np.interp(np.arange(256), (16, 235), (0.5, 255.5)).astype(np.uint8)


@dataclass(frozen=True)
class Picture:
    """Read-only 8-bit Y, U and V planes, and the anticlockwise turns that set them upright."""

    planes: tuple[Array, Array, Array]
    quarter_turns: int = 0
    full_range: bool = False
    """Black and white are 0 and 255, not video's usual 16 and 235."""
    watched: Array | None = None
    """A coarse upright grid, where some of the picture is to be shown as flat grey."""
    derived: dict[str, Any] = field(default_factory=dict, repr=False)
    """What has been worked out from it, for those who need the same."""

    def plane(self, index: int, size: Size) -> Array:
        stored_size = size[::-1] if self.quarter_turns % 2 else size
        small = _shrunk(
            self.derived.setdefault(f"halvings {index}", [self.planes[index]]), stored_size
        )
        upright = (
            np.ascontiguousarray(np.rot90(small, self.quarter_turns))
            if self.quarter_turns
            else small
        )
        if self.watched is None:
            return upright
        shown = cv2.resize(self.watched.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return np.where(shown, upright, np.uint8(128))

    def gray(self, size: Size) -> Array:
        """Luminance as a (height, width) uint8 array."""
        return self.plane(0, size)

    def rgb(self, size: Size, stretched: bool = True) -> Array:
        """Colour as a (height, width, 3) uint8 array, from 0 to 255."""
        luma, blue, red = (self.plane(index, size) for index in range(3))
        rgb = cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB)
        return rgb if self.full_range or not stretched else to_full_range(rgb)


BLANK = Picture((np.zeros((2, 2), np.uint8), *[np.full((2, 2), 128, np.uint8)] * 2))  # type: ignore[arg-type]


def shrink(plane: Array, size: Size) -> Array:
    """Scale with averaging. OpenCV halves ten times faster than it averages by any other factor."""
    return _shrunk([plane], size)


def _shrunk(halvings: list[Array], size: Size) -> Array:
    """`halvings` begins with the plane, and is added to, so that other sizes need not repeat them."""
    (width, height), level = size, 0
    while min(halvings[level].shape[1] / width, halvings[level].shape[0] / height) >= 3:
        level += 1
        if level == len(halvings):
            halvings.append(_halved(halvings[-1]))
    plane = halvings[level]
    if min(plane.shape[1] / width, plane.shape[0] / height) < 1.5:
        return cv2.resize(plane, size)
    return _halved(cv2.resize(plane, (2 * width, 2 * height)))


def _halved(plane: Array) -> Array:
    height, width = plane.shape[0] // 2, plane.shape[1] // 2
    return cv2.resize(
        plane[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
    )


def fit(size: Size, pixels: int) -> Size:
    """The same shape in at most this many pixels, with even sides of 16 or more."""
    scale = min(1.0, (pixels / (size[0] * size[1])) ** 0.5)
    width, height = (max(16, 2 * round(side * scale / 2)) for side in size)
    return width, height


class Describer(Protocol):
    """Turns consecutive pictures into rows: one row per picture, in order, perhaps late."""

    def push(self, picture: Picture) -> list[Row]: ...

    def finish(self) -> list[Row]: ...


class Descriptor(Protocol):
    """A kind of row, made from the pictures of the shared decode."""

    @property
    def name(self) -> str: ...

    @property
    def rate(self) -> float:
        """The most pictures a second that it wants."""

    @property
    def context(self) -> tuple[int, int]:
        """How many pictures before and after its own a row depends on."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    def start(self, size: Size) -> Describer:
        """Begin a run of pictures from a video of this upright size."""


def to_full_range(image: Array) -> Array:
    """From video's usual levels, in which black and white are 16 and 235."""
    return cv2.LUT(image, _STRETCHED)
