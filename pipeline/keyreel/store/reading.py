"""Stored stages as xarray datasets, for users."""

import xarray

from keyreel.core.errors import DamagedStoreError
from keyreel.store.matrix_files import zarr_store
from keyreel.store.table import Table, checksum


def as_dataset(table: Table) -> xarray.Dataset:
    """Load a table through zarr-python and check it, since plain Zarr reads a lost chunk as zeros."""
    try:
        whole = xarray.open_zarr(zarr_store(table.path), consolidated=False, chunks=None)
        dataset: xarray.Dataset = whole.drop_vars(
            set(whole.variables) - set(table.checksums)
        ).load()
        for name, expected in table.checksums.items():
            values, step = dataset[name].values, dataset[name].encoding["chunks"][0]
            if [checksum(values[at : at + step]) for at in range(0, len(values), step)] != expected:
                raise ValueError(name)
    except (ValueError, LookupError, TypeError, RuntimeError):
        raise DamagedStoreError(table.path) from None
    return dataset
