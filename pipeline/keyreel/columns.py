"""How stored variables are declared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = dict[str, Array]
"""Arrays by column name, all of the same length."""


@dataclass(frozen=True)
class Column:
    """A variable with one entry per row of its table; `axes` are its further dimensions."""

    name: str
    dtype: str
    meaning: str
    axes: dict[str, int] = field(default_factory=dict)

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


def row_count(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def runs(mask: Array) -> Array:
    """The stretches in which a mask holds, as rows of (start, stop)."""
    return np.flatnonzero(np.diff(mask.astype(bool), prepend=False, append=False)).reshape(-1, 2)


def joined(batches: Sequence[Rows]) -> Rows:
    return {name: np.concatenate([rows[name] for rows in batches]) for name in batches[0]}


def sliced(rows: Rows, part: slice | Array) -> Rows:
    return {name: values[part] for name, values in rows.items()}
