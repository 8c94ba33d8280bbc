"""Appearance and motion on a small grid, a few times a second."""
