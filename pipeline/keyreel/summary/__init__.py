"""Choosing key-frames from arrays."""
