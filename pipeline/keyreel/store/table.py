"""A stored stage: a Zarr group of arrays that share their first dimension.

Tasks write whole chunks. The completion mark comes last and holds the fingerprint of what the
stage was made from and a checksum of every chunk, so a chunk that is missing, altered or written
late by a dead run is noticed when it is read.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec
import numpy as np
import xxhash

from keyreel.columns import Array, Column, Rows, row_count
from keyreel.errors import DamagedStoreError
from keyreel.store.chunks import StoredArray
from keyreel.store.root import Versioned, check_format, read_group, write_group
from keyreel.version import STORE_FORMAT

Checksums: TypeAlias = dict[int, dict[str, str]]
"""By chunk number, then by column."""

_CHUNK_BYTES = 12 << 20  # larger buffers are paged in afresh for every read


class _Mark(Versioned):
    fingerprint: str = ""
    checksums: dict[str, list[str]] = msgspec.field(default_factory=dict)
    rows: int = 0
    notes: Any = None
    seal: str = ""

    def expected_seal(self) -> str:
        return xxhash.xxh3_64_hexdigest(
            msgspec.json.encode([self.fingerprint, self.checksums, self.rows, self.notes])
        )


@dataclass(frozen=True)
class Layout:
    path: str
    columns: tuple[Column, ...]
    rows: int
    dimension: str = "frame"

    @property
    def chunk_rows(self) -> int:
        widest = max(math.prod(c.row_shape) * np.dtype(c.dtype).itemsize for c in self.columns)
        return max(1, min(self.rows, 1 << max(0, (_CHUNK_BYTES // widest).bit_length() - 1)))

    def chunks_of(self, rows: range) -> range:
        return (
            range(rows.start // self.chunk_rows, -(-rows.stop // self.chunk_rows))
            if rows
            else range(0)
        )

    def rows_of(self, chunk: int) -> range:
        return range(chunk * self.chunk_rows, min(self.rows, (chunk + 1) * self.chunk_rows))

    def create(self) -> None:
        """Withdraw whatever was here, and lay out empty arrays."""
        withdraw(self.path)
        timed = any(column.name == "time" for column in self.columns)
        for column in self.columns:
            attributes = {"description": column.meaning}
            if timed and column.name not in ("time", "frame"):
                attributes["coordinates"] = "time"
            self.array(column).create(self.dimension, attributes)

    def write(self, chunk: int, rows: Rows) -> Checksums:
        place = self.rows_of(chunk)
        assert row_count(rows) == len(place), "tasks write whole chunks"
        checksums = {}
        for column in self.columns:
            values = np.ascontiguousarray(rows[column.name], column.dtype)
            self.array(column).write(chunk, values)
            checksums[column.name] = xxhash.xxh3_64_hexdigest(values.data)
        return {chunk: checksums}

    def complete(self, fingerprint: str, checksums: Checksums, notes: object) -> "Table":
        chunks = self.chunks_of(range(self.rows))
        by_column = {c.name: [checksums[chunk][c.name] for chunk in chunks] for c in self.columns}
        mark = _Mark(STORE_FORMAT, fingerprint, by_column, self.rows, msgspec.to_builtins(notes))
        mark.seal = mark.expected_seal()
        write_group(self.path, mark)
        return Table(self, fingerprint, by_column, mark.notes)

    def save(self, fingerprint: str, rows: Rows, notes: object) -> "Table":
        """Write a table that one task holds whole."""
        self.create()
        checksums: Checksums = {}
        for chunk in self.chunks_of(range(self.rows)):
            place = self.rows_of(chunk)
            checksums |= self.write(
                chunk, {k: v[place.start : place.stop] for k, v in rows.items()}
            )
        return self.complete(fingerprint, checksums, notes)

    def array(self, column: Column) -> StoredArray:
        return StoredArray(f"{self.path}/{column.name}", column, self.rows, self.chunk_rows)


@dataclass(frozen=True)
class Table:
    layout: Layout
    fingerprint: str
    checksums: Mapping[str, list[str]]
    notes: Any

    def __len__(self) -> int:
        return self.layout.rows

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        wanted = range(len(self))[start:stop]
        column = next(column for column in self.layout.columns if column.name == name)
        parts = []
        for chunk in self.layout.chunks_of(wanted):
            offset = self.layout.rows_of(chunk).start
            parts.append(
                self._chunk(column, chunk)[max(0, wanted.start - offset) : wanted.stop - offset]
            )
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.zeros((0, *column.row_shape), column.dtype), *parts])

    def rows(self, *names: str, start: int = 0, stop: int | None = None) -> Rows:
        return {name: self.read(name, start, stop) for name in names}

    def _chunk(self, column: Column, chunk: int) -> Array:
        if (whole := self.layout.array(column).read(chunk)) is not None:
            values = whole[: len(self.layout.rows_of(chunk))]
            if self.checksums.get(column.name, [])[chunk : chunk + 1] == [
                xxhash.xxh3_64_hexdigest(values.data)
            ]:
                return values
        withdraw(self.layout.path)
        raise DamagedStoreError(
            f"{self.layout.path}/{column.name} is damaged. Run again to rebuild it."
        )


def find(
    path: str, columns: tuple[Column, ...], fingerprint: str | None, dimension: str = "frame"
) -> Table | None:
    """The complete table here, if it was made from this fingerprint (None accepts any)."""
    mark = _read_mark(path)
    if (
        mark is None
        or mark.seal != mark.expected_seal()
        or fingerprint not in (None, mark.fingerprint)
    ):
        return None
    return Table(
        Layout(path, columns, mark.rows, dimension), mark.fingerprint, mark.checksums, mark.notes
    )


def withdraw(path: str) -> None:
    write_group(path, _Mark(STORE_FORMAT))


def ensure_group(path: str) -> None:
    if _read_mark(path) is None:
        withdraw(path)


def _read_mark(path: str) -> _Mark | None:
    if (mark := read_group(path, _Mark)) is not None:
        check_format(path, mark.format)
    return mark
