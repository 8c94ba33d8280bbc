"""Reading and writing video. The only importer of PyAV."""
