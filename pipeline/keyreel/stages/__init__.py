"""The steps of the pipeline, a folder each. In each, `stage.py` is the declaration."""
