"""The small pictures that the detector scores."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.columns import Column
from keyreel.core.grid import CELLS, GRID
from keyreel.core.picture import Picture, Row, Size
from keyreel.stages.foreground.stacks import SIZE, TILE

_PIXELS = TILE**2 * CELLS


@dataclass(frozen=True)
class SmallPictures:
    rate: float
    name: ClassVar[str] = "pictures"
    context: ClassVar[tuple[int, int]] = (0, 0)
    columns: ClassVar[tuple[Column, ...]] = (
        Column(
            "pixels",
            "uint8",
            "96 x 128 of luma, then 24 x 32 of each chroma",
            {"value": _PIXELS + 2 * CELLS},
            compression=-20,  # they last only until they are scored
        ),
    )

    def start(self, size: Size) -> "SmallPictures":
        return self

    def push(self, picture: Picture) -> list[Row]:
        if self.name not in picture.derived:  # a skipped stretch repeats one picture
            planes = picture.gray(SIZE), picture.plane(1, GRID[::-1]), picture.plane(2, GRID[::-1])
            picture.derived[self.name] = np.concatenate([plane.ravel() for plane in planes])
        return [{"pixels": picture.derived[self.name]}]

    def finish(self) -> list[Row]:
        return []


def planes_of(pixels: Array) -> tuple[Array, Array]:
    """Rows of pixels as luma and chroma."""
    return pixels[:, :_PIXELS].reshape(-1, *SIZE[::-1]), pixels[:, _PIXELS:].reshape(-1, 2, *GRID)
