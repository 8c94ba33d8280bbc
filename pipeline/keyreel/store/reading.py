"""Stored stages as xarray datasets, for users."""

import xarray

from keyreel.columns import Column
from keyreel.errors import KeyreelError
from keyreel.store import table
from keyreel.store.matrix_files import zarr_store


def open_stage(path: str) -> xarray.Dataset:
    """A complete stage, loaded through its checksums: plain Zarr reads a lost chunk as zeros."""
    found = table.find(path, (), None)
    if found is None:
        raise KeyreelError(
            f"{path} holds no finished stage. Summarize the video with these features first."
        )
    dataset: xarray.Dataset = xarray.open_zarr(zarr_store(path), consolidated=False, chunks=None)
    columns = tuple(
        Column(
            str(name),
            str(values.dtype),
            "",
            {str(axis): values.sizes[axis] for axis in values.dims[1:]},
        )
        for name, values in dataset.variables.items()
    )
    checked = table.Table(
        table.Layout(path, columns, len(found)), found.fingerprint, found.checksums, None
    )
    variables = {
        c.name: (dataset[c.name].dims, checked.read(c.name), dataset[c.name].attrs) for c in columns
    }
    return xarray.Dataset(variables).set_coords("time")
