"""Arrays by column name, and small helpers for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Rows = dict[str, Array]
"""Arrays by column name, all of the same length."""


def magnitude(dx: Array, dy: Array) -> Array:
    """OpenCV's own rounds by where the arrays lie in memory, so results would differ from run to run."""
    return np.asarray(np.sqrt(dx * dx + dy * dy))


def row_count(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def runs(mask: Array) -> Array:
    """The stretches in which a mask holds, as rows of (start, stop)."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def joined(batches: Sequence[Rows]) -> Rows:
    return {name: np.concatenate([rows[name] for rows in batches]) for name in batches[0]}


def sliced(rows: Rows, part: slice | Array) -> Rows:
    return {name: values[part] for name, values in rows.items()}
