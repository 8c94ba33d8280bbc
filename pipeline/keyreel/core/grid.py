"""The layout of the `activity` descriptor, for those who read it."""

from collections.abc import Sequence

import numpy as np

from keyreel.core.arrays import Array

GRID = (24, 32)
CELLS = GRID[0] * GRID[1]
TEXT_BAND = 0.15
"""Only this near the top or bottom is something that ticks taken for a clock."""
TEXT_ROWS, TEXT_COLUMNS = 4, 14
"""The cells that a line of burned-in text takes, at most."""
MOTION_SCALE = 16.0
"""Stored motion is this times the square root of the change in grey levels."""

Region = tuple[float, float, float, float]


def split(features: Array) -> tuple[Array, Array]:
    """Rows of the descriptor as (row, 24, 32) luminance, and motion in grey levels."""
    look, coded = np.moveaxis(features.reshape(-1, 2, *GRID), 1, 0)
    return look, np.square(coded.astype(np.float32) / MOTION_SCALE)


def inside(x: Array, y: Array, include: Sequence[Region], ignore: Sequence[Region]) -> Array:
    """Which positions, as shares of width and height, are watched."""
    watched = np.full(np.broadcast(x, y).shape, not include)
    for regions, value in ((include, True), (ignore, False)):
        for left, top, right, bottom in regions:
            watched[(x >= left) & (x <= right) & (y >= top) & (y <= bottom)] = value
    return watched


def watched_cells(include: Sequence[Region], ignore: Sequence[Region]) -> Array:
    """The cells that touch an included region and no ignored one."""
    y, x = (np.indices(GRID) + 0.5) / np.reshape(GRID, (2, 1, 1))
    dy, dx = 0.499 / GRID[0], 0.499 / GRID[1]
    grown = [
        [(a - dx, b - dy, c + dx, d + dy) for a, b, c, d in kind] for kind in (include, ignore)
    ]
    return inside(x, y, *grown)


def as_shares(box: Array) -> Region | None:
    """A box of cells as shares of the picture; None for an empty one."""
    left, top, right, bottom = np.round(box / np.tile(GRID[::-1], 2), 3).tolist()
    return (left, top, right, bottom) if box.any() else None


def text_line(changed: Array) -> Array | None:
    """If only one thin patch of cells near the top or the bottom changed, that and the line before it."""
    rows, columns = (np.flatnonzero(changed.any(axis=axis)) for axis in (1, 0))
    if not len(rows) or np.ptp(rows) >= TEXT_ROWS or np.ptp(columns) >= TEXT_COLUMNS:
        return None
    line = np.zeros(GRID, bool)
    line[
        max(0, rows[0] - 1) : rows[-1] + 2, max(0, columns[-1] - TEXT_COLUMNS) : columns[-1] + 3
    ] = True
    return line if abs((rows[0] + rows[-1] + 1) / (2 * GRID[0]) - 0.5) > 0.5 - TEXT_BAND else None
