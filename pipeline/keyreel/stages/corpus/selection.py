"""Choosing a few rows that repeat nothing."""

import numpy as np

from keyreel.core.arrays import Array
from keyreel.stages.corpus import UNUSUAL

_REPEAT = 0.2  # distance from a chosen event, as a share of its length, within which one repeats it


def far_apart(
    rows: Array, count: int, weights: Array, groups: Array, repeat: float = -1
) -> list[int]:
    """Up to `count` rows, in the order chosen: each the weightiest by its distance from those before.

    Rows of different groups are never alike. One within `repeat` of a chosen row loses its weight.
    """
    rows, chosen = rows.astype(np.float32), list[int]()
    squares = np.vecdot(rows, rows)
    gaps = np.full(len(rows), 2 * np.sqrt(squares.max(initial=0)) + 1e-9)
    while len(chosen) < min(count, len(rows)):
        priority = gaps * np.where(gaps > repeat, weights, 1)
        priority[chosen] = -1
        chosen.append(best := int(priority.argmax()))
        distances = np.sqrt((squares + squares[best] - 2 * (rows @ rows[best])).clip(min=0))
        gaps = np.where(groups == groups[best], np.minimum(gaps, distances), gaps)
    return chosen


def digest(rows: Array, unusual: Array, cameras: Array, count: int) -> list[int]:
    """Of events: the unusual ones, oddest first, and then each kind of the routine before any twice."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
    weights = np.where(unusual >= UNUSUAL, 100 * np.exp(20 * (unusual - UNUSUAL)), 1 + unusual)
    return far_apart(rows, count, weights, cameras, _REPEAT)
