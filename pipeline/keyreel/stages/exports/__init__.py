"""Contact sheets, chapters and recap videos."""

RECAP_HALF_S = 2.0
"""Shown before and after each key-frame."""
