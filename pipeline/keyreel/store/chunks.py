"""One Zarr array's files, written and read a whole chunk at a time.

Zarr's own Array costs a few milliseconds a call, which was half the time of a short video. Whole
chunks need none of its indexing, so they go straight through its codec.
"""

from dataclasses import dataclass

import msgspec
import numpy as np
from numcodecs import Zstd

from keyreel import files
from keyreel.columns import Array, Column

_CODEC = {"level": 1, "checksum": True}


@dataclass(frozen=True)
class StoredArray:
    path: str
    column: Column
    rows: int
    chunk_rows: int

    @property
    def _structure(self) -> dict[str, object]:
        chunk_shape = [self.chunk_rows, *self.column.row_shape]
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [self.rows, *self.column.row_shape],
            "data_type": self.column.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": 0,
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "zstd", "configuration": _CODEC},
            ],
        }

    def create(self, dimension: str, attributes: dict[str, str]) -> None:
        files.remove_tree(self.path)
        names = {"dimension_names": [dimension, *self.column.axes], "attributes": attributes}
        files.write(f"{self.path}/zarr.json", msgspec.json.encode(self._structure | names))

    def write(self, chunk: int, values: Array) -> None:
        whole = self._empty_chunk()
        whole[: len(values)] = values
        files.write(self._chunk_path(chunk), Zstd(**_CODEC).encode(whole))

    def read(self, chunk: int) -> Array | None:
        """The chunk with any padding, or None if it or the array's metadata is missing or damaged."""
        try:
            found = msgspec.json.decode(files.read(f"{self.path}/zarr.json") or b"", type=dict)
            if any(found.get(name) != value for name, value in self._structure.items()):
                return None
            whole = self._empty_chunk()
            Zstd().decode(files.read(self._chunk_path(chunk)) or b"?", out=whole)
        except (ValueError, RuntimeError):
            return None
        return whole

    def _empty_chunk(self) -> Array:
        dtype = np.dtype(self.column.dtype).newbyteorder("<")
        return np.zeros((self.chunk_rows, *self.column.row_shape), dtype)

    def _chunk_path(self, chunk: int) -> str:
        return f"{self.path}/c.{chunk}{'.0' * len(self.column.axes)}"
