"""Whether a track passes through a region of the picture."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from keyreel.core.linking import Point
from keyreel.core.records import Box

_COLUMNS, _ROWS = 9, 7  # 63 cells, which fit in one of SQLite's integers
_STEP = 0.02  # of the picture, between the boxes that stand for a stretch of track
_TOUCH = 1e-3


def boxes_along(track: Sequence[Point]) -> Iterator[Box]:
    """Its boxes, and those between them: a fast subject may cross a region between two points."""
    yield from (point[1:] for point in track)
    for (_, *first), (_, *second) in pairwise(track):
        count = math.ceil(max(abs(a - b) for a, b in zip(first, second, strict=True)) / _STEP)
        for share in (step / count for step in range(1, count)):
            left, top, right, bottom = (
                a + share * (b - a) for a, b in zip(first, second, strict=True)
            )
            yield left, top, right, bottom


def passes_through(track: Sequence[Point], region: Box) -> bool:
    left, top, right, bottom = region
    return any(
        a < right - _TOUCH and c > left + _TOUCH and b < bottom - _TOUCH and d > top + _TOUCH
        for a, b, c, d in boxes_along(track)
    )


def cells_of(box: Box) -> int:
    """As bits, the cells of a coarse grid that it touches."""
    left, top = int(box[0] * _COLUMNS), int(box[1] * _ROWS)
    right, bottom = math.ceil(box[2] * _COLUMNS), math.ceil(box[3] * _ROWS)
    line = (1 << min(right, _COLUMNS)) - (1 << min(left, right, _COLUMNS))
    return sum(line << row * _COLUMNS for row in range(top, min(bottom, _ROWS)))


def cells_along(track: Sequence[Point]) -> int:
    """Those of the boxes that hold each stretch, and so perhaps a few more than it touches."""
    cells = 0
    for a, b in pairwise([*track, *track[-1:]]):
        cells |= cells_of((min(a[1], b[1]), min(a[2], b[2]), max(a[3], b[3]), max(a[4], b[4])))
    return cells
