"""A descriptor from a user's own function of one RGB picture."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.columns import Column
from keyreel.core.errors import KeyreelError
from keyreel.core.picture import Picture, Row, Size

SIZE = (320, 240)
_STRETCHED = np.interp(np.arange(256), (16, 235), (0.5, 255.5)).astype(np.uint8)


@dataclass(frozen=True)
class CustomFeatures:
    function: Callable[[Array], Any]
    rate: float
    width: int
    name: ClassVar[str] = "custom"
    context: ClassVar[tuple[int, int]] = (0, 0)

    @property
    def columns(self) -> tuple[Column, ...]:
        return (
            Column("features", "float32", "values of the user's function", {"feature": self.width}),
        )

    def start(self, size: Size) -> "CustomFeatures":
        return self

    def push(self, picture: Picture) -> list[Row]:
        rgb = picture.rgb(SIZE)
        values = _numbers(self.function(rgb if picture.full_range else _STRETCHED[rgb]))
        if len(values) != self.width or not np.isfinite(values).all():
            raise KeyreelError(
                f"The features function must give {self.width} finite numbers for every picture."
            )
        return [{"features": values}]

    def finish(self) -> list[Row]:
        return []


def width_of(function: Callable[[Array], Any]) -> int:
    """Try the function on one picture, to learn how many values it gives."""
    trial = np.random.default_rng(0).integers(256, size=(*SIZE[::-1], 3), dtype=np.uint8)
    return max(1, len(_numbers(function(trial))))


def _numbers(returned: Any) -> Array:
    try:
        return np.asarray(returned, np.float32).ravel()
    except (TypeError, ValueError):
        raise KeyreelError(
            f"The features function must give an array of numbers, not {returned!r:.80}."
        ) from None
