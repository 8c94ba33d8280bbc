"""Scoring a video's pictures, a window at a time."""

import zlib
from itertools import pairwise
from typing import Any

import numpy as np
from dask.delayed import Delayed

from keyreel.core.arrays import Array
from keyreel.core.columns import Column, State
from keyreel.core.grid import CELLS, GRID
from keyreel.core.steps import tasks
from keyreel.core.timing import timed
from keyreel.stages.base import Stored
from keyreel.stages.context import Context
from keyreel.stages.foreground import leverage
from keyreel.stages.foreground.pictures import planes_of
from keyreel.store.table import Table

_WINDOW_ROWS, _HALO_ROWS = 300, 10
_SCALE = 16  # stored units to a score of 1
_LOWEST_KEPT = 0.8
_SCORE = Column(
    "score",
    "uint8",
    f"{_SCALE} times each cell's score, for each row of the motion features; 0 under {_LOWEST_KEPT}",
    {"y": GRID[0], "x": GRID[1]},
)


def windows(context: Context, pictures: Any) -> list[Delayed]:
    rows = context.rows["pictures"]
    edges = np.linspace(0, rows, 1 + max(1, round(rows / _WINDOW_ROWS))).astype(int).tolist()
    return tasks(_score, [(pictures, range(a, b)) for a, b in pairwise(edges)])


@timed("foreground")
def _score(pictures: Table, rows: range) -> bytes:
    """The rows' scores, compressed: nearly all are 0, and a day's would not fit in a worker."""
    start = max(0, rows.start - _HALO_ROWS)
    block = pictures.rows("pixels", "time", "state", start=start, stop=rows.stop + _HALO_ROWS)
    # Skipped rows only repeat a picture, and damage is no subject.
    seen = np.flatnonzero(block["state"] == State.READ)
    if len(seen) < len(block["state"]) / 2 and not (block["state"] == State.SKIPPED).any():
        seen = np.flatnonzero(block["state"] <= State.DAMAGED)
    found = np.zeros((len(block["time"]), *GRID), np.float32)
    found[seen] = leverage.scores(*planes_of(block["pixels"][seen]), block["time"][seen])
    found = found[rows.start - start : rows.stop - start]
    return zlib.compress(
        (found * (found >= _LOWEST_KEPT) * _SCALE + 0.5).clip(max=255).astype(np.uint8).data, 1
    )


def stored_scores(found: list[bytes]) -> Stored:
    return Stored((_SCORE,), {"score": _Rows(found)})


def read_scores(foreground: Table, start: int, stop: int) -> Array:
    return foreground.read("score", start, stop) / np.float32(_SCALE)


class _Rows:
    """Compressed windows as one array, of which only a slice is ever unpacked."""

    def __init__(self, found: list[bytes]) -> None:
        self._found = found
        self._edges = np.cumsum([0, *(len(zlib.decompress(each)) // CELLS for each in found)])

    def __len__(self) -> int:
        return int(self._edges[-1])

    def __getitem__(self, rows: slice) -> Array:
        first, stop = (
            np.searchsorted(self._edges, rows.start, "right") - 1,
            np.searchsorted(self._edges, rows.stop),
        )
        content = b"".join(map(zlib.decompress, self._found[first:stop]))
        return np.frombuffer(content, np.uint8).reshape(-1, *GRID)[
            rows.start - self._edges[first] :
        ][: rows.stop - rows.start]
