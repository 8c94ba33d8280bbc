"""Reading rows of a user's own `.npy` or Zarr matrix in place."""

import base64
import math
import warnings
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.lib import format as npy

from keyreel.core import files
from keyreel.core.arrays import Array
from keyreel.core.errors import VideoError

_UNIX_FROM_S = 1e9  # a time that starts later is no offset into a video


def zarr_store(path: str) -> Any:
    """A read-only store. Zarr is imported only here, since a run over videos does without it."""
    from zarr import storage

    if files.is_remote(path):
        files.bucket_system()
        return storage.FsspecStore.from_url(
            path, storage_options={"use_listings_cache": False}, read_only=True
        )
    return storage.LocalStore(path, read_only=True)


class NpyFile:
    """Read with plain reads: a memory map would count the whole file against a worker's limit."""

    chunk_rows, marks_missing, created = 1, False, ""
    times: Array | None = None

    def __init__(self, path: str) -> None:
        self._path = path
        with files.open_binary(path) as file:
            header = (
                npy.read_array_header_1_0
                if npy.read_magic(file)[0] == 1
                else npy.read_array_header_2_0
            )
            self.shape, self._by_column, self.dtype = header(file)
            self._offset = file.tell()
            if file.seek(0, 2) < self._offset + math.prod(self.shape) * self.dtype.itemsize:
                raise ValueError("it is cut short")

    def read(self, start: int, stop: int) -> Array:
        rows, width = self.shape
        if self._by_column:
            block = np.empty((width, stop - start), self.dtype)
            starts = start + rows * np.arange(width)
        else:
            block = np.empty((1, (stop - start) * width), self.dtype)
            starts = np.array([start * width])
        with files.open_binary(self._path) as file:
            for line, first in zip(block, starts.tolist(), strict=True):
                file.seek(self._offset + first * self.dtype.itemsize)
                if file.readinto(line.view(np.uint8).data) < line.nbytes:  # type: ignore[attr-defined]
                    raise ValueError("it ends early")
        return block.T if self._by_column else block.reshape(-1, width)


class ZarrFile:
    def __init__(self, path: str) -> None:
        import zarr

        node = zarr.open(zarr_store(path), mode="r")
        with warnings.catch_warnings(action="ignore"):  # about files that are no arrays
            members = dict(node.arrays()) if isinstance(node, zarr.Group) else {}
        if isinstance(node, zarr.Group):
            arrays = {name: array for name, array in members.items() if array.ndim == 2}
            if "features" not in arrays and len(arrays) != 1:
                raise ValueError(f"it has {len(arrays)} 2-D arrays, and none is named 'features'")
            node = arrays["features" if "features" in arrays else next(iter(arrays))]
        self._array, attributes = node, dict[str, Any](node.attrs)
        self._scale, self._offset = (
            attributes.get("scale_factor", 1),
            attributes.get("add_offset", 0),
        )
        # In Zarr 2, xarray keeps the mark of a missing value as the array's own fill value.
        own = node.fill_value if "_ARRAY_DIMENSIONS" in attributes else None
        marks = (attributes.get("_FillValue", own), attributes.get("missing_value"))
        self._missing = [_number(each) for each in marks if each is not None]
        self.marks_missing = bool(self._missing)
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get(
            "_ARRAY_DIMENSIONS"
        )
        names = list(names) if isinstance(names, list | tuple) else []
        self._order = -1 if {"frame", "time"} & {*names[1:]} and names[0] != "frame" else 1
        self.shape, self.dtype = node.shape[:: self._order], node.dtype
        self.chunk_rows = min(node.chunks[:: self._order][0], self.shape[0]) if node.ndim else 1
        has_time = "time" in members and members["time"].shape == self.shape[:1]
        self.times: Array | None
        self.times, self.created = _times(members["time"]) if has_time else (None, "")

    def read(self, start: int, stop: int) -> Array:
        wanted = (slice(start, stop), slice(0, self.shape[1]))[:: self._order]
        block = np.asarray(self._array[wanted])
        block = block if self._order == 1 else block.T
        # A plain NaN is an error, but xarray also uses it as the mark, which equals nothing.
        marks = [np.isnan(block) if each != each else block == each for each in self._missing]
        if marks and (is_missing := np.any(marks, axis=(0, 2))).any():
            block = np.where(is_missing[:, None], np.nan, block)
        if (self._scale, self._offset) != (1, 0):
            block = block * float(self._scale) + float(self._offset)
        return block


def _times(array: Any) -> tuple[Array, str]:
    """A `time` coordinate in seconds, and when it begins if it holds dates."""
    values = np.asarray(array[:])
    if set(array.attrs) & {"units", "scale_factor"}:
        import xarray

        attributes = {
            k: v for k, v in array.attrs.items() if k not in ("_FillValue", "coordinates")
        }
        stored = xarray.Dataset({"at": ("row", values, attributes)})
        values = xarray.decode_cf(stored, decode_timedelta=True)["at"].values
        values = values / 1000 if attributes.get("units") == "ms" else values
    created = ""
    if values.dtype.kind == "M":
        created, values = str(values[0].astype("M8[us]")), values - values[0]
    seconds = values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values.astype(float)
    if not (np.isfinite(seconds).all() and (np.diff(seconds) >= 0).all()):
        raise VideoError(
            "Its time coordinate goes backwards or has gaps. Sort it by time, or drop time."
        )
    if seconds[0] > _UNIX_FROM_S:
        created = datetime.fromtimestamp(min(seconds[0], 2**33), UTC).isoformat()
    return seconds - (0 if 0 <= seconds[0] <= _UNIX_FROM_S else seconds[0]), created


def _number(value: Any) -> Any:
    """In Zarr 3, xarray writes a float as the Base64 of its bytes."""
    return np.frombuffer(base64.b64decode(value), "<f8")[0] if isinstance(value, str) else value
