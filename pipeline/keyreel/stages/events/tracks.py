"""Following blobs of foreground from row to row. Places and sizes are in cells of the grid."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.core import linking
from keyreel.core.arrays import Array
from keyreel.core.grid import GRID
from keyreel.stages.foreground import stacks

ROW, LEFT, TOP, RIGHT, BOTTOM, AREA, MASS, X, Y = range(9)
"""The columns of a table of blobs. Mass is the sum of their cells' scores above the edge's."""
BOX, CENTRE = slice(LEFT, BOTTOM + 1), slice(X, Y + 1)
EDGE_SCORE, CORE_SCORE = 1.25, 1.8
"""A blob is the cells above the first score around a cell above the second."""
_CALM_CORE_SCORE, _CALM_CELLS = 1.4, 5  # in a row with at most so many cells above the edge's
_MOST_BLOBS = 24  # in one row; the faintest of a crowd are left out
_REACH_CELLS = 1.0  # from where a track is expected
_LEAP_CELLS = 16.0  # in one row, for a subject whose speed is not yet known
_LEAP_AREA_CELLS = 4  # anything smaller that leaps is another speck, unless it is alone
_LOST_AFTER_S = 1.0
_LEAP_UNLIKE = math.log(2.5)  # times its area

type _Blob = Sequence[float]


def blobs(scores: Array, gain: float = 1.0) -> tuple[Array, Array]:
    """The table of blobs in (row, 24, 32) scores, in order of row, and the cells that they cover."""
    covered, scores = np.zeros(scores.shape, bool), scores * np.float32(gain)
    # Just below it lies the codec's noise, so a higher sensitivity does not lower it.
    calm_core = min(CORE_SCORE, _CALM_CORE_SCORE * max(1, gain))
    rows = np.flatnonzero((scores > calm_core).any(axis=(1, 2)))
    scores = scores[rows]
    is_edge = scores > EDGE_SCORE
    parts = stacks.labelled(is_edge)
    core = np.where(is_edge.sum(axis=(1, 2)) <= _CALM_CELLS, calm_core, CORE_SCORE)
    has_core = (
        np.bincount(parts[scores > core[:, None, None]], minlength=parts.max(initial=0) + 1) > 0
    )
    mask = covered[rows] = has_core[parts]
    row, y, x = cells = np.nonzero(mask)
    label = stacks.labelled(stacks.grown(mask))[cells] - 1  # parts two cells apart are one blob
    excess = scores[cells] - EDGE_SCORE
    table = np.zeros((label.max(initial=-1) + 1, Y + 1))
    table[label, ROW], table[:, LEFT:RIGHT] = rows[row], GRID[::-1]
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
    table = table[np.lexsort((-table[:, MASS], table[:, ROW]))]
    rank = np.arange(len(table)) - np.searchsorted(table[:, ROW], table[:, ROW])
    return table[rank < _MOST_BLOBS], covered


def _shift(before: Sequence[float], after: Sequence[float]) -> tuple[float, float]:
    """From one box's centre to another's."""
    return (
        (after[0] + after[2]) / 2 - (before[0] + before[2]) / 2,
        (after[1] + after[3]) / 2 - (before[1] + before[3]) / 2,
    )


@dataclass
class _Open:
    """In plain numbers, since a row has too few blobs for arrays to pay."""

    blobs: list[_Blob]
    velocity: tuple[float, float] = (0.0, 0.0)
    """Cells a row."""

    def add(self, blob: _Blob) -> None:
        last, (across, down) = self.blobs[-1], self.velocity
        x, y = (each / (blob[ROW] - last[ROW]) for each in _shift(last[BOX], blob[BOX]))
        self.velocity = (x, y) if len(self.blobs) == 1 else ((across + x) / 2, (down + y) / 2)
        self.blobs.append(blob)

    def costs(self, found: list[_Blob], is_alone: bool) -> Iterator[tuple[float, int]]:
        """For each blob of one row that may continue it, the cost and the blob's place."""
        last = self.blobs[-1]
        box, rows = last[BOX], found[0][ROW] - last[ROW]
        expected = [side + v * rows for side, v in zip(box, self.velocity * 2, strict=True)]
        is_new = len(self.blobs) == rows == 1
        for place, blob in enumerate(found):
            gap = min(linking.gap(expected, blob[BOX]), linking.gap(box, blob[BOX]) + (rows - 1))
            unlike = abs(math.log(last[AREA] / blob[AREA]))
            is_plain = is_alone or blob[AREA] >= _LEAP_AREA_CELLS
            may_leap = is_new and is_plain and unlike < _LEAP_UNLIKE
            if gap <= (_LEAP_CELLS if may_leap else _REACH_CELLS):
                yield math.hypot(*_shift(expected, blob[BOX])) + 2 * unlike + rows, place


def follow(table: Array, times: Array) -> list[Array]:
    """The blobs of each track, in order of their first rows. Each blob goes to the nearest open track."""
    tracks: list[_Open] = []
    active: list[_Open] = []
    oldest = np.minimum(np.arange(len(times)) - 1, np.searchsorted(times, times - _LOST_AFTER_S))
    for row, each in itertools.groupby(map(np.ndarray.tolist, table), operator.itemgetter(ROW)):
        found, first = list(each), int(oldest[int(row)])
        active = [track for track in active if track.blobs[-1][ROW] >= first]
        owners = _owners(active, found)
        for place, blob in enumerate(found):
            if place in owners:
                active[owners[place]].add(blob)
            else:
                tracks.append(_Open([blob]))
                active.append(tracks[-1])
    return [np.array(track.blobs) for track in tracks]


def _owners(active: list[_Open], found: list[_Blob]) -> dict[int, int]:
    """By a blob's place, its track's. The cheapest pairs are made first."""
    pairs = [
        (cost, number, place)
        for number, track in enumerate(active)
        for cost, place in track.costs(found, len(found) == len(active) == 1)
    ]
    owners: dict[int, int] = {}
    for _, number, place in sorted(pairs):
        if place not in owners and number not in owners.values():
            owners[place] = number
    return owners
