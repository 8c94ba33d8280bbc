"""Choosing a few rows that repeat nothing."""

import numpy as np

from keyreel.core.arrays import Array

_REPEAT = 0.2  # distance from a chosen event, as a share of its length, within which one repeats it
UNUSUAL = 0.5
"""From this score on, an event is shown before any that is routine."""


def far_apart(
    rows: Array, count: int, weights: Array, groups: Array, least: float = -1
) -> list[int]:
    """Up to `count` rows, in the order chosen: each the weightiest by its distance from those before.

    Rows of different groups are never alike. One within `least` of a chosen row is left out.
    """
    rows, chosen = rows.astype(np.float32), list[int]()
    squares = np.vecdot(rows, rows)
    gaps = np.full(len(rows), 2 * np.sqrt(squares.max(initial=0)) + 1e-9)
    while len(chosen) < count and (gaps > least).any():
        chosen.append(best := int(np.where(gaps > least, gaps * weights, -1).argmax()))
        distances = np.sqrt((squares + squares[best] - 2 * rows @ rows[best]).clip(min=0))
        gaps = np.where(groups == groups[best], np.minimum(gaps, distances), gaps)
        gaps[best] = -np.inf
    return chosen


def digest(rows: Array, unusual: Array, cameras: Array, count: int) -> list[int]:
    """Of events: the unusual ones, oddest first, and then each kind of the routine once."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
    unusual = np.nan_to_num(unusual)
    weights = np.where(unusual >= UNUSUAL, 100 * np.exp(20 * (unusual - UNUSUAL)), 1 + unusual)
    return far_apart(rows, count, weights, cameras, _REPEAT)
