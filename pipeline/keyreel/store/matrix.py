"""(frame, feature) matrices that are read a block of rows at a time: stored, `.npy` or Zarr."""

import math
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from tokenize import TokenError
from typing import Any

import numpy as np

from keyreel.core.arrays import Array, Rows
from keyreel.core.columns import TIMELINE
from keyreel.core.errors import VideoError
from keyreel.core.records import Interval
from keyreel.store.matrix_files import NpyFile, ZarrFile
from keyreel.store.table import Table

MAX_FEATURES = 100_000
_BLOCK_VALUES = 4 << 20
_LARGEST_BLOCK_VALUES = 48 << 20


class Matrix(ABC):
    shape: tuple[int, int]
    chunk_rows: int = 1
    path: str = ""

    @abstractmethod
    def read(self, start: int, stop: int) -> Array: ...

    @abstractmethod
    def timeline(self) -> Rows:
        """The frame, time and state of every row."""

    @property
    def block_rows(self) -> int:
        """Whole chunks where memory allows, so that each is decompressed once per read."""
        width = self.shape[1]
        chunks = max(1, round(_BLOCK_VALUES / (width * self.chunk_rows)))
        pieces = math.ceil(self.chunk_rows * width / _LARGEST_BLOCK_VALUES)
        return math.ceil(chunks * self.chunk_rows / pieces)

    def take(self, rows: Array) -> Array:
        """These ascending rows."""
        step, picked = self.block_rows, []
        for block in np.unique(rows // step).tolist():
            values = self.read(block * step, min(self.shape[0], (block + 1) * step))
            picked.append(values[rows[rows // step == block] % step])
        return np.concatenate(picked)

    def block_starts(self) -> list[int]:
        return list(range(0, self.shape[0], self.block_rows))

    def blocks(self, rows: range) -> Iterable[Array]:
        return Blocks(self, rows)


@dataclass(frozen=True)
class Blocks:
    """Some rows of a matrix. It is small to send, and reads only when iterated."""

    matrix: Matrix
    rows: range

    def __iter__(self) -> Iterator[Array]:
        step = self.matrix.block_rows
        for start in self.rows[::step]:
            yield self.matrix.read(start, min(start + step, self.rows.stop))


class StoredMatrix(Matrix):
    """A descriptor's features; with `kept`, only those columns."""

    def __init__(self, table: Table, kept: Array | None = None) -> None:
        self.table, self._kept, self.path = table, kept, posixpath.dirname(table.path)
        array = table.array("features")
        self.shape = len(table), array.shape[1] if kept is None else len(kept)
        self.chunk_rows = array.chunk_rows

    def read(self, start: int, stop: int) -> Array:
        block = self.table.read("features", start, stop)
        return block if self._kept is None else block[:, self._kept]

    def timeline(self) -> Rows:
        return self.table.rows(*(column.name for column in TIMELINE))


class ReadyMatrix(Matrix):
    """A user's own matrix, read in place; only the rows within `window` are shown.

    A row that is marked as missing reads as zeros, unless `drop_missing` has left it out.
    """

    def __init__(
        self, path: str, fps: float | None = None, window: Interval = (0, math.inf)
    ) -> None:
        self.path = path
        try:
            self._file = NpyFile(path) if path.lower().endswith(".npy") else ZarrFile(path)
        except (
            ValueError,
            EOFError,
            KeyError,
            TypeError,
            SyntaxError,
            TokenError,
        ) as error:
            raise VideoError(
                f"Not a matrix that can be read ({error}). Save it again with numpy.save or Zarr."
            ) from None
        check_form(self._file.shape, self._file.dtype)
        self._fps, self._times = fps or 25.0, None if fps else self._file.times
        times, self.chunk_rows = (
            self._times_of(np.arange(self._file.shape[0])),
            self._file.chunk_rows,
        )
        step = np.median(np.diff(times)) if len(times) > 1 else 1 / self._fps
        self.duration_s = float(times[-1] + step)
        self.created = "" if self._times is None else self._file.created
        first, stop = np.searchsorted(times, np.subtract(window, 1e-6)).tolist()
        self._rows: range | Array = range(first, stop)
        self.shape = stop - first, self._file.shape[1]

    def drop_missing(self) -> None:
        """It costs a read, if the file has a mark for missing values."""
        if self._file.marks_missing and self.shape[0]:
            starts = self.block_starts()
            blocks = (self._stored(self._rows[at : at + self.block_rows]) for at in starts)
            is_missing = np.concatenate([np.isnan(block).all(axis=1) for block in blocks])
            if is_missing.all():
                raise VideoError(
                    "Every row has a missing value. Fill them in, or drop that feature."
                )
            self._rows = np.asarray(self._rows)[~is_missing] if is_missing.any() else self._rows
            self.shape = len(self._rows), self.shape[1]

    def _stored(self, rows: range | Array) -> Array:
        try:
            block = self._file.read(int(rows[0]), int(rows[-1]) + 1)
        except (ValueError, RuntimeError) as error:
            raise VideoError(
                f"The matrix is damaged or cut short ({error}). Save it again."
            ) from None
        return block if len(block) == len(rows) else block[np.subtract(rows, rows[0])]

    def read(self, start: int, stop: int) -> Array:
        rows = self._rows[start:stop]
        return checked(self._stored(rows), int(rows[0]), self._file.marks_missing)

    def _times_of(self, frames: Array) -> Array:
        return np.asarray(frames / self._fps if self._times is None else self._times[frames])

    def timeline(self) -> Rows:
        rows = self._rows
        frames = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        state = np.zeros(len(frames), np.uint8)
        return {"frame": frames, "time": self._times_of(frames), "state": state}


def check_form(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if len(shape) != 2 or 0 in shape or dtype.kind not in "fiub":
        raise VideoError(
            f"Holds {dtype} values of shape {shape}. Give real numbers, shaped (frame, feature)."
        )
    if shape[1] > MAX_FEATURES:
        raise VideoError(
            f"Has {shape[1]:,} features, past the limit of {MAX_FEATURES:,}. "
            "Check that its rows are frames, or reduce it."
        )


def checked(block: Array, first_row: int, may_miss: bool = False) -> Array:
    """The block as native floats, all finite. Where rows `may_miss`, one that is all NaN is zeros."""
    block = block.astype(np.result_type(block.dtype.newbyteorder("="), np.float32), copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        sound = np.vecdot(block, block) < 1e30
    if may_miss and not sound.all():
        is_missing = np.asarray(np.isnan(block).all(axis=1))
        block, sound = np.where(is_missing[:, None], 0, block), sound | is_missing
    if not sound.all():
        raise VideoError(
            f"Row {first_row + sound.argmin()} holds NaN, infinity or a value beyond 1e15. "
            "Replace or rescale those values."
        )
    return block
