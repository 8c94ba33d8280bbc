"""Choosing key-frames. `salient_svd.py` is the key-frame paper's method."""
