"""(frame, feature) matrices that are read a block of rows at a time: stored, `.npy` or Zarr."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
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
        self.table, self._kept = table, kept
        array = table.array("features")
        self.shape = len(table), array.shape[1] if kept is None else len(kept)
        self.chunk_rows = array.chunk_rows

    def read(self, start: int, stop: int) -> Array:
        block = self.table.read("features", start, stop)
        return block if self._kept is None else block[:, self._kept]

    def timeline(self) -> Rows:
        return self.table.rows(*(column.name for column in TIMELINE))


class ReadyMatrix(Matrix):
    """A user's own matrix, read in place; only the rows within `window` are shown."""

    def __init__(
        self, path: str, fps: float | None = None, window: Interval = (0, math.inf)
    ) -> None:
        self._fps = fps or 25.0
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
        self.duration_s = self._file.shape[0] / self._fps
        first, stop = (math.ceil(min(edge, self.duration_s) * self._fps - 1e-6) for edge in window)
        self._first, self.chunk_rows = first, self._file.chunk_rows
        self.shape = stop - first, self._file.shape[1]

    def read(self, start: int, stop: int) -> Array:
        try:
            block = self._file.read(self._first + start, self._first + stop)
        except (ValueError, RuntimeError) as error:
            raise VideoError(
                f"The matrix is damaged or cut short ({error}). Save it again."
            ) from None
        return checked(block, self._first + start)

    def timeline(self) -> Rows:
        frames = self._first + np.arange(self.shape[0])
        return {
            "frame": frames,
            "time": frames / self._fps,
            "state": np.zeros(len(frames), np.uint8),
        }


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


def checked(block: Array, first_row: int) -> Array:
    """The block as native floats, all finite."""
    block = block.astype(np.result_type(block.dtype.newbyteorder("="), np.float32), copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        sound = np.vecdot(block, block) < 1e30
    if not sound.all():
        raise VideoError(
            f"Row {first_row + sound.argmin()} holds NaN, a missing value, infinity or a value beyond 1e15. "
            "Replace or rescale those values."
        )
    return block
