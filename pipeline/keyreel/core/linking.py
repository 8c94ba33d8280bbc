"""Whether one track goes on where another ended: after a stop, behind something, or in the next file."""

import math
from collections.abc import Sequence

type Point = tuple[float, float, float, float, float]
"""A time in seconds, and a box as shares of the picture."""
LONGEST_STAY_S = 300.0
HIDDEN_S = 2.5
_NEXT_ROW_S = 0.7  # sightings this close are one movement, even at the picture's edge
_NEAR = 0.07  # of the picture
_HEADING_S = 1.0
_PACES = (
    0,
    1,
    1.5,
    2,
    2.5,
)  # times its last speed; what slides behind something seems to slow down
_OUTWARD = 0.02  # of the picture a second
_EDGE = 0.01


def distance(
    before: Sequence[Point], stays: bool, after: Point, is_cut: bool = False
) -> float | None:
    """How far `after` lies from where that track was expected, or None if it is another subject.

    `stays` says that the subject was still in the picture; `is_cut`, that its file ended there.
    """
    last, pause_s = before[-1], after[0] - before[-1][0]
    if stays and pause_s <= LONGEST_STAY_S and (apart := gap(last[1:], after[1:])) <= _NEAR:
        return apart
    if pause_s > (HIDDEN_S if not is_leaving(before) else _NEXT_ROW_S * is_cut):
        return None
    across, down = _velocity(before)
    gaps = []
    for pace in _PACES:
        shifts = (pace * across * pause_s, pace * down * pause_s) * 2
        expected = [side + shift for side, shift in zip(last[1:], shifts, strict=True)]
        gaps.append(gap(expected, after[1:]) + _NEAR / 2 * (pace != 1))
    return min(gaps) if min(gaps) <= _NEAR else None


def is_near(first: Point, second: Point) -> bool:
    return gap(first[1:], second[1:]) <= _NEAR


def is_leaving(track: Sequence[Point]) -> bool:
    """Whether it ends at the picture's edge, heading out."""
    (_, left, top, right, bottom), (across, down) = track[-1], _velocity(track)
    sides = (left, -across), (top, -down), (1 - right, across), (1 - bottom, down)
    return any(margin <= _EDGE and speed > _OUTWARD for margin, speed in sides)


def _velocity(track: Sequence[Point]) -> tuple[float, float]:
    last = track[-1]
    first = next((each for each in track[-2::-1] if last[0] - each[0] >= _HEADING_S), track[0])
    seconds = 2 * (last[0] - first[0]) or math.inf
    return (last[1] + last[3] - first[1] - first[3]) / seconds, (
        last[2] + last[4] - first[2] - first[4]
    ) / seconds


def gap(first: Sequence[float], second: Sequence[float]) -> float:
    """The distance between two boxes; 0 where they touch."""
    return math.hypot(
        max(0, first[0] - second[2], second[0] - first[2]),
        max(0, first[1] - second[3], second[1] - first[3]),
    )
