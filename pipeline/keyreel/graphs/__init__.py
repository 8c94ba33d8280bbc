"""Tasks, their order and their retries. The only importer of Dask."""
