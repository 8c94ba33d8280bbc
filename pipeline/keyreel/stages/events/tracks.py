"""Following blobs of foreground from row to row. Places and sizes are in cells of the grid."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.grid import GRID

ROW, LEFT, TOP, RIGHT, BOTTOM, AREA, MASS, X, Y = range(9)
"""The columns of a table of blobs. Mass is the sum of their cells' scores above the edge's."""
BOX, CENTRE = slice(LEFT, BOTTOM + 1), slice(X, Y + 1)
EDGE_SCORE, CORE_SCORE = 1.25, 1.8
"""A blob is the cells above the first score around a cell above the second."""
_MOST_BLOBS = 24  # in one row; the faintest of a crowd are left out
_REACH_CELLS = 1.0  # from where a track is expected
_LEAP_CELLS = 16.0  # in one row, for a subject whose speed is not yet known
_LEAP_AREA_CELLS = 4  # anything smaller that leaps is another speck, unless it is alone
_LOST_AFTER_S = 1.0
_JOINING = np.ones((3, 3), np.uint8)  # parts up to two cells apart are one blob


def blobs(scores: Array) -> tuple[Array, Array]:
    """The table of blobs in (row, 24, 32) scores, in order of row, and the cells that they cover."""
    found: list[Array] = [np.zeros((0, Y + 1))]
    covered = np.zeros(scores.shape, bool)
    for row in np.flatnonzero((scores > CORE_SCORE).any(axis=(1, 2))):
        score = scores[row]
        count, parts = cv2.connectedComponents((score > EDGE_SCORE).view(np.uint8))
        mask = covered[row] = (np.bincount(parts[score > CORE_SCORE], minlength=count) > 0)[parts]
        count, labels = cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), _JOINING))
        (y, x), label, excess = (
            np.nonzero(mask),
            labels[mask].astype(int) - 1,
            score[mask] - EDGE_SCORE,
        )
        table = np.zeros((count - 1, Y + 1))
        table[:, :RIGHT] = row, GRID[1], GRID[0]
        for column, reduce, values in (
            (LEFT, np.minimum, x),
            (TOP, np.minimum, y),
            (RIGHT, np.maximum, x + 1),
            (BOTTOM, np.maximum, y + 1),
            (AREA, np.add, 1),
            (MASS, np.add, excess),
            (X, np.add, excess * x),
            (Y, np.add, excess * y),
        ):
            reduce.at(table[:, column], label, np.asarray(values, float))  # casting in it is slow
        table[:, CENTRE] /= table[:, MASS, None]
        found.append(table[np.argsort(-table[:, MASS], kind="stable")[:_MOST_BLOBS]])
    return np.concatenate(found), covered


def centres(boxes: Array) -> Array:
    return np.asarray((boxes[..., :2] + boxes[..., 2:]) / 2)


def gaps(first: Array, second: Array) -> Array:
    """The distance between boxes; 0 where they touch."""
    apart = np.maximum(first[..., :2] - second[..., 2:], second[..., :2] - first[..., 2:]).clip(
        min=0
    )
    return np.asarray(np.hypot(apart[..., 0], apart[..., 1]))


@dataclass
class _Open:
    blobs: list[Array]
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    """Cells a row."""

    def expected(self, row: float) -> Array:
        last = self.blobs[-1]
        return np.asarray(last[BOX] + self.velocity[[0, 1, 0, 1]] * (row - last[ROW]))

    def add(self, blob: Array) -> None:
        last = self.blobs[-1]
        step = (centres(blob[BOX]) - centres(last[BOX])) / (blob[ROW] - last[ROW])
        self.velocity = step if len(self.blobs) == 1 else (self.velocity + step) / 2
        self.blobs.append(blob)


def follow(table: Array, times: Array) -> list[Array]:
    """The blobs of each track, in order of their first rows. Each blob goes to the nearest open track."""
    tracks: list[_Open] = []
    active: list[_Open] = []
    for found in np.split(table, np.flatnonzero(np.diff(table[:, ROW])) + 1) if len(table) else ():
        row = int(found[0, ROW])
        oldest = min(row - 1, np.searchsorted(times, times[row] - _LOST_AFTER_S))
        active = [track for track in active if track.blobs[-1][ROW] >= oldest]
        owners = _owners(active, found, row) if active else {}
        for number, blob in enumerate(found):
            if number in owners:
                owners[number].add(blob)
            else:
                tracks.append(_Open([blob]))
                active.append(tracks[-1])
    return [np.array(track.blobs) for track in tracks]


def _owners(active: list[_Open], found: Array, row: int) -> dict[int, _Open]:
    expected = np.array([track.expected(row) for track in active])[:, None]
    last = np.array([track.blobs[-1] for track in active])[:, None]
    gap = np.minimum(
        gaps(expected, found[:, BOX]),
        gaps(last[..., BOX], found[:, BOX]) + (row - 1 - last[..., ROW]),
    )
    unlike = np.abs(np.log(last[..., AREA] / found[:, AREA]))
    is_new = np.array([len(track.blobs) == 1 for track in active])[:, None] & (
        last[..., ROW] == row - 1
    )
    may_leap = (
        is_new
        & (unlike < np.log(2.5))
        & ((found[:, AREA] >= _LEAP_AREA_CELLS) | (len(found) == len(active) == 1))
    )
    allowed = gap <= np.where(may_leap, _LEAP_CELLS, _REACH_CELLS)
    cost = (
        np.linalg.norm(centres(expected) - centres(found[:, BOX]), axis=2)
        + 2 * unlike
        + (row - last[..., ROW])
    )
    owners: dict[int, _Open] = {}
    taken = set()
    for track, blob in np.argwhere(allowed)[np.argsort(cost[allowed], kind="stable")].tolist():
        if track not in taken and blob not in owners:
            owners[blob] = active[track]
            taken.add(track)
    return owners
