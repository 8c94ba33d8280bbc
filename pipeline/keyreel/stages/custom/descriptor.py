"""A descriptor from a user's own function of RGB pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.columns import Column
from keyreel.core.errors import KeyreelError
from keyreel.core.own_function import OwnFunction
from keyreel.core.picture import Picture, Row, Size


@dataclass(frozen=True)
class CustomFeatures:
    function: OwnFunction
    rate: float
    width: int
    name: ClassVar[str] = "custom"
    context: ClassVar[tuple[int, int]] = (0, 0)

    @property
    def columns(self) -> tuple[Column, ...]:
        return (
            Column("features", "float32", "values of the user's function", {"feature": self.width}),
        )

    def start(self, size: Size) -> "_CustomDescriber":
        return _CustomDescriber(self.function, self.width)


class _CustomDescriber:
    def __init__(self, function: OwnFunction, width: int) -> None:
        self._function, self._width, self._waiting = function, width, list[Array]()

    def push(self, picture: Picture) -> list[Row]:
        self._waiting.append(picture.rgb(self._function.size))
        return self.finish() if len(self._waiting) >= (self._function.batch or 1) else []

    def finish(self) -> list[Row]:
        images, self._waiting = self._waiting, []
        rows = _described(self._function, images) if images else np.zeros((0, self._width))
        if rows.shape[1] != self._width or not np.isfinite(rows).all():
            raise KeyreelError(
                f"The features function must give {self._width} finite numbers for every picture."
            )
        return [{"features": row} for row in rows]


def width_of(function: OwnFunction) -> Iterator[int]:
    """A helper job: try the function on one picture, to learn how many values it gives."""
    trial = np.random.default_rng(0).integers(256, size=(*function.size[::-1], 3), dtype=np.uint8)
    yield max(1, _described(function, [trial]).shape[1])


def _described(function: OwnFunction, images: list[Array]) -> Array:
    returned = function(np.stack(images) if function.batch else images[0])
    try:
        values = np.asarray(returned, np.float32)
    except TypeError, ValueError:
        raise KeyreelError(
            f"The features function must give an array of numbers, not {returned!r:.80}."
        ) from None
    if function.batch and values.shape[:1] != (len(images),):
        raise KeyreelError(
            f"The features function gave the shape {values.shape} for {len(images)} pictures. Give a row for each."
        )
    return values.reshape(len(images), -1)
