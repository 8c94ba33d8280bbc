"""How stored variables are declared. Importing this does not load NumPy."""

from dataclasses import dataclass, field
from enum import IntEnum


@dataclass(frozen=True)
class Column:
    """A variable with one entry per row of its table; `axes` are its further dimensions."""

    name: str
    dtype: str
    meaning: str
    axes: dict[str, int] = field(default_factory=dict)
    ragged: bool = False
    """Each row holds any number of entries, as the points of a track do."""
    compression: int = 1
    """Zstandard's level. Below 0 it gives up size for speed."""

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.axes.values())


class State(IntEnum):
    """Where a row's picture came from."""

    READ = 0
    SKIPPED = 1
    DAMAGED = 2
    UNREAD = 3


TIMELINE = (
    Column("frame", "int64", "number of the source frame, from 0, in presentation order"),
    Column("time", "float64", "presentation time in seconds from the first frame"),
    Column("state", "uint8", "0 read, 1 skipped as idle, 2 decoded with damage, 3 unread"),
)
"""The columns that every descriptor's table has."""
