"""A stored stage: a Zarr group of arrays that share their first dimension.

Tasks write whole chunks. The completion mark comes last and holds the fingerprint of what the
stage was made from and a checksum of every chunk, so a chunk that is missing, altered or written
late by a dead run is noticed when it is read. Reading never writes.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import xxhash

from keyreel.core.arrays import Array, Rows, row_count
from keyreel.core.columns import Column
from keyreel.core.errors import DamagedStoreError
from keyreel.core.version import STORE_FORMAT
from keyreel.store import packs
from keyreel.store.chunks import StoredArray
from keyreel.store.medium import DISK, Medium
from keyreel.store.root import Versioned, check_format, read_group, write_group

type Checksums = dict[int, dict[str, str]]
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
class Table:
    """A complete table. Shapes, types and chunks are read from its arrays."""

    path: str
    fingerprint: str
    checksums: Mapping[str, list[str]]
    length: int
    notes: Any
    medium: Medium = DISK

    def __len__(self) -> int:
        return self.length

    def array(self, name: str) -> StoredArray:
        array = StoredArray.open(f"{self.path}/{name}", self.medium)
        if array is None or len(array.chunks_of(range(array.shape[0]))) != len(
            self.checksums[name]
        ):
            raise DamagedStoreError(self.path)
        return array

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        array = self.array(name)
        wanted, parts = range(array.shape[0])[start:stop], []
        for chunk in array.chunks_of(wanted):
            values, offset = array.read(chunk), array.rows_of(chunk).start
            if values is None or checksum(values) != self.checksums[name][chunk]:
                raise DamagedStoreError(self.path)
            parts.append(values[max(0, wanted.start - offset) : wanted.stop - offset])
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.zeros((0, *array.shape[1:]), array.dtype), *parts])

    def rows(self, *names: str, start: int = 0, stop: int | None = None) -> Rows:
        return {name: self.read(name, start, stop) for name in names}

    def ragged(self, name: str) -> list[Array]:
        """Each row's entries in a ragged column."""
        values, ends = self.read(name), np.cumsum(self.read(f"{name}_count"))
        return [values[start:stop] for start, stop in itertools.pairwise([0, *ends])]

    def copy_to(self, path: str, medium: Medium) -> "Table":
        """A copy, checked chunk by chunk before it is marked complete."""
        withdraw(path, medium)
        for name in self.checksums:
            medium.remove_tree(f"{path}/{name}")
            for part in self.array(name).paths():
                medium.write(path + part.removeprefix(self.path), self.medium.read(part) or b"")
        copy = replace(self, path=path, medium=medium)
        for name in self.checksums:
            array = copy.array(name)
            for start in range(0, array.shape[0], array.chunk_rows):
                copy.read(name, start, start + 1)
        return _marked(copy)


@dataclass(frozen=True)
class Layout:
    """A table that is being written."""

    path: str
    columns: tuple[Column, ...]
    rows: int
    dimension: str = "frame"
    medium: Medium = DISK

    @cached_property
    def arrays(self) -> dict[str, StoredArray]:
        """All have chunks of the same number of rows."""
        widest = max(math.prod(c.row_shape) * np.dtype(c.dtype).itemsize for c in self.columns)
        chunk_rows = max(1, min(self.rows, 1 << max(0, (_CHUNK_BYTES // widest).bit_length() - 1)))
        return {
            c.name: StoredArray(
                f"{self.path}/{c.name}",
                c.dtype,
                (self.rows, *c.row_shape),
                chunk_rows,
                c.compression,
                self.medium,
            )
            for c in self.columns
        }

    @property
    def chunking(self) -> StoredArray:
        return self.arrays[self.columns[0].name]

    def create(self) -> None:
        """Withdraw whatever was here, and lay out empty arrays."""
        withdraw(self.path, self.medium)
        for column in self.columns:
            attributes = {"description": column.meaning}
            if "time" in self.arrays and column.name not in ("time", "frame"):
                attributes["coordinates"] = "time"
            self.arrays[column.name].create([self.dimension, *column.axes], attributes)

    def write(self, chunk: int, rows: Rows) -> Checksums:
        assert row_count(rows) == len(self.chunking.rows_of(chunk)), "tasks write whole chunks"
        checksums = {}
        for name, array in self.arrays.items():
            values = np.ascontiguousarray(rows[name], array.dtype)
            array.write(chunk, values)
            checksums[name] = checksum(values)
        return {chunk: checksums}

    def write_all(self, rows: Rows) -> Checksums:
        self.create()
        checksums: Checksums = {}
        for chunk in self.chunking.chunks_of(range(self.rows)):
            place = self.chunking.rows_of(chunk)
            checksums |= self.write(
                chunk, {n: rows[n][place.start : place.stop] for n in self.arrays}
            )
        return checksums

    def by_column(self, checksums: Checksums) -> dict[str, list[str]]:
        chunks = self.chunking.chunks_of(range(self.rows))
        return {name: [checksums[chunk][name] for chunk in chunks] for name in self.arrays}

    def complete(self, fingerprint: str, checksums: Checksums, notes: object) -> Table:
        by_column = self.by_column(checksums)
        return _marked(
            Table(
                self.path,
                fingerprint,
                by_column,
                self.rows,
                msgspec.to_builtins(notes),
                self.medium,
            )
        )


def save(
    path: str,
    fingerprint: str,
    columns: Sequence[Column],
    rows: Mapping[str, Any],
    notes: object = None,
    dimension: str = "frame",
    medium: Medium = DISK,
) -> Table:
    """Write a table that one task holds whole. A ragged column is a list with an array for each row.

    It is stored as in the CF conventions: all entries end to end, and NAME_count for each row.
    """
    length, rows, checksums = len(rows[columns[0].name]), dict(rows), dict[str, list[str]]()
    regular = [column for column in columns if not column.ragged]
    for column in (column for column in columns if column.ragged):
        regular.append(
            Column(f"{column.name}_count", "int64", f"entries of {column.name} in each row")
        )
        rows[regular[-1].name] = np.array([len(each) for each in rows[column.name]], np.int64)
        parts = [
            np.reshape(each, (-1, *column.row_shape)) for each in (np.zeros(0), *rows[column.name])
        ]
        entries = np.concatenate([part.astype(column.dtype) for part in parts])
        layout = Layout(path, (column,), len(entries), f"{column.name}_entry", medium)
        checksums |= layout.by_column(layout.write_all({column.name: entries}))
    layout = Layout(path, tuple(regular), length, dimension, medium)
    checksums |= layout.by_column(layout.write_all(rows))
    return _marked(Table(path, fingerprint, checksums, length, msgspec.to_builtins(notes), medium))


def checksum(values: Array) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(values).data)


def _marked(table: Table) -> Table:
    mark = _Mark(STORE_FORMAT, table.fingerprint, dict(table.checksums), table.length, table.notes)
    mark.seal = mark.expected_seal()
    write_group(table.path, mark, table.medium)
    return table


def find(path: str, fingerprint: str | None = None) -> Table | None:
    """The complete table here, if it was made from this fingerprint (None accepts any)."""
    medium = DISK
    if (mark := read_group(path, _Mark)) is None:
        mark = read_group(path, _Mark, medium := packs.holding(path))
    if mark is None or mark.seal != mark.expected_seal():
        return None
    check_format(path, mark.format)
    if fingerprint not in (None, mark.fingerprint):
        return None
    return Table(path, mark.fingerprint, mark.checksums, mark.rows, mark.notes, medium)


def withdraw(path: str, medium: Medium = DISK) -> None:
    write_group(path, _Mark(STORE_FORMAT), medium)


def ensure_group(path: str) -> None:
    if read_group(path, _Mark) is None:
        withdraw(path)
