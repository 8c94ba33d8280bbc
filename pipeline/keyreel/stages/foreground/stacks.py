"""Operations on stacks of small pictures, shaped (row, height, width)."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.grid import CELLS, GRID

TILE = 4
"""Pixels along the side of a cell."""
SIZE = (GRID[1] * TILE, GRID[0] * TILE)
SQUARE = np.ones((3, 3), np.uint8)


def each(function: Callable[..., Any], stack: Array, *arguments: Any) -> Array:
    """Apply one of OpenCV's filters to every picture."""
    filtered = np.empty(stack.shape, stack.dtype)
    for picture, target in zip(stack, filtered, strict=True):
        function(picture, *arguments, dst=target)
    return filtered


def opened(stack: Array) -> Array:
    """Without peaks that are under three pixels thick."""
    return each(cv2.morphologyEx, stack, cv2.MORPH_OPEN, SQUARE)


def median_of(first: Array, second: Array, third: Array) -> Array:
    return np.asarray(
        np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
    )


def cell_means(stack: Array) -> Array:
    means = cv2.resize(
        stack.reshape(-1, SIZE[0]), (GRID[1], len(stack) * GRID[0]), interpolation=cv2.INTER_AREA
    )
    return means.reshape(-1, *GRID)


def tiled(stack: Array) -> Array:
    """As (tile, row, pixel)."""
    # A tile's line is moved as one item, and not pixel by pixel.
    lines = np.ascontiguousarray(stack).view(f"V{TILE * stack.itemsize}")
    ordered = lines.reshape(-1, GRID[0], TILE, GRID[1]).transpose(1, 3, 0, 2).copy()
    return ordered.view(stack.dtype).reshape(CELLS, -1, TILE**2)


def tiled_cells(cells: Array) -> Array:
    """One value for each cell, as (tile, row, 1)."""
    return cells.reshape(-1, CELLS).T[:, :, None]


def untiled(tiles: Array) -> Array:
    """One picture from (tile, pixel)."""
    return tiles.reshape(*GRID, TILE, TILE).transpose(0, 2, 1, 3).reshape(SIZE[::-1])
