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


def grown(cells: Array) -> Array:
    """Each picture's mask, with the places next to it."""
    return _as_one(lambda image: cv2.dilate(image, SQUARE), cells).astype(bool)


def labelled(cells: Array) -> Array:
    """A number for each connected patch of each picture's mask, rising through the stack; 0 elsewhere."""
    return _as_one(lambda image: cv2.connectedComponents(image)[1], cells)


def _as_one(function: Callable[[Array], Array], cells: Array) -> Array:
    """The masks are laid below each other with a margin, so that one call does them all."""
    count, height, width = cells.shape
    laid = np.zeros((count + 1, height + 2, width), np.uint8)  # OpenCV takes no empty picture
    laid[:count, :height] = cells
    return function(laid.reshape(-1, width)).reshape(laid.shape)[:count, :height]


def patches(stack: Array, cells: tuple[Array, ...], margin: int = 0) -> Array:
    """(cell, height, width): these cells' pixels with a margin, mirrored at the picture's edge."""
    (row, y, x), steps = cells, np.arange(-margin, TILE + margin)
    down, across = (
        size - 1 - np.abs(size - 1 - np.abs(TILE * cell[:, None] + steps))
        for cell, size in ((y, SIZE[1]), (x, SIZE[0]))
    )
    lines = (row[:, None] * SIZE[1] + down) * SIZE[0]
    return np.asarray(np.take(stack, lines[:, :, None] + across[:, None]))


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
