"""Between the store and the xarray objects that users give and get."""

from typing import Any

import xarray
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from keyreel.core import files
from keyreel.core.errors import DamagedStoreError, VideoError
from keyreel.store.matrix import Matrix, check_form
from keyreel.store.matrix_files import zarr_store
from keyreel.store.medium import Memory
from keyreel.store.table import Table, checksum

_CHUNK_VALUES = 2 << 20
_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")
_SAVED = ".complete"


def as_dataset(table: Table) -> xarray.Dataset:
    """Load a table through zarr-python and check it, since plain Zarr reads a lost chunk as zeros."""
    try:
        whole = xarray.open_zarr(_store_of(table), consolidated=False, chunks=None)
        dataset: xarray.Dataset = whole.drop_vars(
            set(whole.variables) - set(table.checksums)
        ).load()
        for name, expected in table.checksums.items():
            values, step = dataset[name].values, dataset[name].encoding["chunks"][0]
            if [checksum(values[at : at + step]) for at in range(0, len(values), step)] != expected:
                raise ValueError(name)
    except ValueError, LookupError, TypeError, RuntimeError:
        raise DamagedStoreError(table.path) from None
    return dataset


def matrix_as_dataset(matrix: Matrix) -> xarray.Dataset:
    timeline = matrix.timeline()
    coordinates = {name: ("frame", timeline[name]) for name in ("frame", "time")}
    values = matrix.read(0, matrix.shape[0])
    return xarray.Dataset({"features": (("frame", "feature"), values)}, coordinates)


def as_frames(array: Any) -> xarray.DataArray:
    """Any array, or a Dataset's one matrix, as (frame, feature) with at most a `time` coordinate."""
    if isinstance(array, xarray.Dataset):
        names = [name for name, each in array.data_vars.items() if each.ndim == 2]
        if "features" not in names and len(names) != 1:
            raise VideoError(f"It has {len(names)} 2-D variables. Give one of them.")
        array = array["features" if "features" in names else names[0]].rename(None)
    array = array if isinstance(array, xarray.DataArray) else xarray.DataArray(array).rename(None)
    check_form(array.shape, array.dtype)
    rows = next((name for name in ("frame", "time") if name in array.dims), array.dims[0])
    array = array.transpose(rows, ...)
    has_time = "time" in array.coords and array["time"].dims == (rows,)
    times = {"time": ("frame", array["time"].values)} if has_time else {}
    packing = {name: array.attrs[name] for name in _PACKING if name in array.attrs}
    found = xarray.DataArray(array.data, times, ("frame", "feature"), attrs=packing)
    return found.rename(array.name)


def is_saved(path: str) -> bool:
    return files.exists(f"{path}/{_SAVED}")


def save_matrix(path: str, values: xarray.DataArray) -> None:
    """Write what `as_frames` gave as a Zarr matrix, a block at a time."""
    rows = max(1, _CHUNK_VALUES // values.shape[1])
    matrix = values.chunk({"frame": rows, "feature": -1}).to_dataset(name="features")
    matrix.to_zarr(path, mode="w", consolidated=False)
    files.write(f"{path}/{_SAVED}", b"")


def _store_of(table: Table) -> Any:
    if not isinstance(table.medium, Memory):
        return zarr_store(table.path)
    inside = f"{table.path}/"
    return MemoryStore(
        {
            path.removeprefix(inside): cpu.Buffer.from_bytes(content)
            for path, content in table.medium.contents.items()
            if path.startswith(inside)
        },
        read_only=True,
    )
