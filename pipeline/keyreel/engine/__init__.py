"""What is due, the Dask graph, retries and the cluster."""
