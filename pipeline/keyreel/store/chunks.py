"""One Zarr array, written and read a whole chunk at a time.

This is the one path that does not go through zarr-python, whose import and cost for each call
weigh on short files: `benchmarks/speed.py zarr_python` measures it.
"""

import functools
from dataclasses import dataclass

import msgspec
import numpy as np
from numcodecs import Zstd

from keyreel.core.arrays import Array
from keyreel.store.medium import Medium


@dataclass(frozen=True)
class StoredArray:
    path: str
    dtype: str
    shape: tuple[int, ...]
    chunk_rows: int
    compression: int
    medium: Medium

    @classmethod
    def open(cls, path: str, medium: Medium) -> "StoredArray | None":
        """The array as its own metadata describes it, or None if that is missing or damaged."""
        described = _described(medium.read(f"{path}/zarr.json") or b"")
        return described and cls(path, *described, medium)

    def chunks_of(self, rows: range) -> range:
        step = self.chunk_rows
        return range(rows.start // step, -(-rows.stop // step)) if rows else range(0)

    def rows_of(self, chunk: int) -> range:
        return range(chunk * self.chunk_rows, min(self.shape[0], (chunk + 1) * self.chunk_rows))

    def paths(self) -> list[str]:
        chunks = self.chunks_of(range(self.shape[0]))
        return [f"{self.path}/zarr.json", *map(self._chunk_path, chunks)]

    def create(self, dimensions: list[str], attributes: dict[str, str]) -> None:
        self.medium.remove_tree(self.path)
        structure = _structure(self.dtype, self.shape, self.chunk_rows, self.compression)
        names = {"dimension_names": dimensions, "attributes": attributes}
        self.medium.write(f"{self.path}/zarr.json", msgspec.json.encode(structure | names))

    def write(self, chunk: int, values: Array) -> None:
        whole = np.ascontiguousarray(values, self._stored_dtype)
        if whole.shape != (shape := (self.chunk_rows, *self.shape[1:])):
            whole = np.zeros(shape, self._stored_dtype)
            whole[: len(values)] = values
        self.medium.write(
            self._chunk_path(chunk), Zstd(self.compression, checksum=True).encode(whole)
        )

    def read(self, chunk: int) -> Array | None:
        """The chunk's rows, or None if it is missing or damaged."""
        try:
            whole = np.empty((self.chunk_rows, *self.shape[1:]), self._stored_dtype)
            Zstd().decode(self.medium.read(self._chunk_path(chunk)) or b"?", out=whole)
        except ValueError, RuntimeError, MemoryError:
            return None
        return whole[: len(self.rows_of(chunk))]

    @property
    def _stored_dtype(self) -> np.dtype[np.generic]:
        return np.dtype(self.dtype).newbyteorder("<")

    def _chunk_path(self, chunk: int) -> str:
        return f"{self.path}/c.{chunk}{'.0' * len(self.shape[1:])}"


@functools.lru_cache(maxsize=256)
def _described(metadata: bytes) -> tuple[str, tuple[int, ...], int, int] | None:
    """An array's type, shape, rows in a chunk and compression, if it is laid out as we write them."""
    try:
        found = msgspec.json.decode(metadata)
        shape = msgspec.convert(found["shape"], tuple[int, ...])
        chunk_rows = int(found["chunk_grid"]["configuration"]["chunk_shape"][0])
        level = int(found["codecs"][1]["configuration"]["level"])
        described = np.dtype(found["data_type"]).name, shape, chunk_rows, level
        sound = (
            chunk_rows > 0 and min(shape) >= 0 and _structure(*described).items() <= found.items()
        )
    except ValueError, LookupError, TypeError, SyntaxError:
        return None
    return described if sound else None


def _structure(
    dtype: str, shape: tuple[int, ...], chunk_rows: int, level: int
) -> dict[str, object]:
    chunk_shape = [chunk_rows, *shape[1:]]
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "zstd", "configuration": {"level": level, "checksum": True}},
        ],
    }
