"""What is kept between runs. The only importer of Zarr."""
