"""Scoring a video's pictures, a window at a time."""

import zlib
from itertools import pairwise
from typing import Any

import numpy as np
from dask.delayed import Delayed

from keyreel.core.arrays import Array, runs
from keyreel.core.columns import Column, State
from keyreel.core.grid import CELLS, GRID
from keyreel.core.steps import tasks
from keyreel.core.timing import timed
from keyreel.stages.base import Stored
from keyreel.stages.context import Context
from keyreel.stages.foreground import window
from keyreel.stages.foreground.window import LOWEST_KEPT, SCALE
from keyreel.store.table import Table
from keyreel.video import helper

_WINDOW_ROWS, _HALO_ROWS = 300, 10
_SKIPPED_STEP = 5  # one in so many rows that only repeat a picture shows the detector what is usual
_DECODED_ROWS, _CONTEXT_ROWS = 3, 15  # but around so many that were decoded, all so many do
_IN_HELPER_FROM_ROWS = 100
_SCORE = Column(
    "score",
    "uint8",
    f"{SCALE} times each cell's score, for each row of the motion features; 0 under {LOWEST_KEPT}",
    {"y": GRID[0], "x": GRID[1]},
)


def windows(context: Context, pictures: Any) -> list[Delayed]:
    rows = context.rows["pictures"]
    edges = np.linspace(0, rows, 1 + max(1, round(rows / _WINDOW_ROWS))).astype(int).tolist()
    return tasks(
        _score, [(pictures, range(a, b), context.request.timeout_s) for a, b in pairwise(edges)]
    )


@timed("foreground")
def _score(pictures: Table, rows: range, timeout_s: float) -> bytes:
    """The rows' scores, compressed: nearly all are 0, and a day's would not fit in a worker."""
    start = max(0, rows.start - _HALO_ROWS)
    block = pictures.rows("pixels", "time", "state", start=start, stop=rows.stop + _HALO_ROWS)
    state, found = block["state"], np.zeros((len(rows), *GRID), np.uint8)
    seen = state == State.READ  # damage is no subject
    if (is_skipped := state == State.SKIPPED).any():
        if window.is_still(block["pixels"][(state <= State.SKIPPED) & _is_fresh(block["pixels"])]):
            return zlib.compress(found.data, 1)
        is_kept = np.arange(len(state)) % _SKIPPED_STEP == 0
        for first, stop in runs(seen):
            if stop - first >= _DECODED_ROWS:
                is_kept[max(0, first - _CONTEXT_ROWS) : stop + _CONTEXT_ROWS] = True
        seen |= is_skipped & is_kept
    elif seen.mean() < 0.5:
        seen = state <= State.DAMAGED
    arguments = block["pixels"][seen], block["time"][seen]
    # Its many small steps would fight other threads of this process for the interpreter.
    is_apart = seen.sum() > _IN_HELPER_FROM_ROWS
    (scores,) = (
        helper.stream(f"{window.__name__}:scored", *arguments, timeout_s=timeout_s)
        if is_apart
        else window.scored(*arguments)
    )
    places = start + np.flatnonzero(seen) - rows.start
    is_own = (places >= 0) & (places < len(rows))
    found[places[is_own]] = scores[is_own]
    return zlib.compress(found.data, 1)


def _is_fresh(pixels: Array) -> Array:
    """By row, whether it is another picture than the one before."""
    return np.asarray(np.r_[True, (pixels[1:] != pixels[:-1]).any(axis=1)])


def stored_scores(found: list[bytes]) -> Stored:
    return Stored((_SCORE,), {"score": _Rows(found)})


def read_scores(foreground: Table, start: int, stop: int) -> Array:
    return foreground.read("score", start, stop) / np.float32(SCALE)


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
