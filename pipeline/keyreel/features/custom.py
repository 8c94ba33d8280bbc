"""A descriptor from a user's own function of one RGB picture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from keyreel.columns import Array, Column
from keyreel.errors import KeyreelError
from keyreel.features.picture import Picture, Row, Size

SIZE = (320, 240)


@dataclass(frozen=True)
class Custom:
    function: Callable[[Array], Any] = field(repr=False)
    digest: str
    rate: float
    width: int
    name: ClassVar[str] = "custom"
    context: ClassVar[tuple[int, int]] = (0, 0)

    @classmethod
    def of(cls, function: Callable[[Array], Any], digest: str, rate: float) -> "Custom":
        """Tries the function on one picture, to learn how many values it gives."""
        trial = np.random.default_rng(0).integers(256, size=(*SIZE[::-1], 3), dtype=np.uint8)
        return cls(function, digest, rate, max(1, np.size(function(trial))))

    @property
    def columns(self) -> tuple[Column, ...]:
        return (
            Column("features", "float32", "values of the user's function", {"feature": self.width}),
        )

    def start(self, size: Size) -> "Custom":
        return self

    def push(self, picture: Picture) -> list[Row]:
        try:
            values = np.asarray(self.function(picture.rgb(SIZE)), np.float32).ravel()
        except Exception as error:
            raise KeyreelError(f"The features function raised {error!r}. Correct it.") from None
        if len(values) != self.width or not np.isfinite(values).all():
            raise KeyreelError(
                f"The features function must give {self.width} finite numbers for every picture."
            )
        return [{"features": values}]

    def finish(self) -> list[Row]:
        return []
