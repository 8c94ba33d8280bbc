"""What every method returns, and how it becomes exactly the frames that were asked for."""

import heapq
import itertools
from dataclasses import dataclass

import numpy as np

from keyreel.core.arrays import Array, Rows
from keyreel.core.grid import as_shares
from keyreel.core.records import Event, Interval, KeyFrame, Spectrum

_CURVE_STEPS = 240


@dataclass(frozen=True)
class Choice:
    rows: Array
    """The chosen rows of the feature matrix, ascending."""
    saliency: Array
    """0 to 1 for every row."""
    limits: Array | None = None
    """For each chosen row, the first and last row of the event that it belongs to."""
    boxes: Array | None = None
    spectrum: Spectrum | None = None


def topped_up(chosen: Array, available: int, count: int) -> Array:
    """`chosen` and, while there are fewer than `count`, the middle of the widest gap."""
    result = sorted(set(chosen.tolist()))
    gaps = [(a - b, a, b) for a, b in itertools.pairwise([-1, *result, available]) if b - a > 1]
    heapq.heapify(gaps)
    while len(result) < count and gaps:
        _, left, right = heapq.heappop(gaps)
        result.append((left + right) // 2)
        for a, b in ((left, result[-1]), (result[-1], right)):
            if b - a > 1:
                heapq.heappush(gaps, (a - b, a, b))
    return np.array(sorted(result), int)


def keyframes(
    choice: Choice,
    row_frames: Array,
    row_times: Array,
    frames: Array,
    times: Array,
    covered: Interval,
    count: int | None,
) -> tuple[KeyFrame, ...]:
    """The choice as key-frames, filled up to `count` from `frames`, all that can be shown."""
    if not len(frames):
        return ()
    places = np.searchsorted(frames, row_frames[choice.rows]).clip(max=len(frames) - 1)
    order = {int(place): index for index, place in enumerate(places)}
    places = topped_up(places, len(frames), count or 0)
    moments = times[places]
    edges = np.r_[covered[0], (moments[1:] + moments[:-1]) / 2, covered[1]]
    rows = (np.searchsorted(row_frames, frames[places], "right") - 1).clip(min=0)
    row_ends = np.r_[row_times[1:], covered[1]]
    result = []
    for number, (place, row) in enumerate(zip(places, rows, strict=True)):
        start, end, box, score = edges[number], edges[number + 1], None, choice.saliency[row]
        if (index := order.get(int(place))) is not None:
            if choice.limits is not None:
                first, last = choice.limits[index]
                start, end = max(start, row_times[first]), min(end, row_ends[last])
                score = choice.saliency[slice(*np.searchsorted(row_times, (start, end)))].max(
                    initial=score
                )
            if choice.boxes is not None:
                box = as_shares(choice.boxes[index])
        result.append(
            KeyFrame(
                frame=int(frames[place]),
                time_s=round(float(times[place]), 6),
                start_s=round(float(min(start, times[place])), 6),
                end_s=round(float(max(end, times[place])), 6),
                score=round(float(score), 3),
                box=box,
            )
        )
    return tuple(result)


def events(choice: Choice, timeline: Rows, end_s: float) -> tuple[Event, ...]:
    """The events that the chosen rows of a matrix belong to, if the method knows of any."""
    if choice.limits is None:
        return ()
    frames, times = timeline["frame"].tolist(), np.r_[timeline["time"], end_s].round(6).tolist()
    rows = dict(zip(map(tuple, choice.limits.tolist()), choice.rows.tolist(), strict=True))
    return tuple(
        Event(
            id=str(frames[a]),
            start_s=times[a],
            end_s=times[b + 1],
            frame=frames[row],
            time_s=times[row],
        )
        for (a, b), row in rows.items()
    )


def curve(saliency: Array, times: Array, duration_s: float) -> tuple[int, ...]:
    steps = min(_CURVE_STEPS, len(times))
    peaks = np.zeros(steps)
    np.maximum.at(
        peaks, (times / duration_s * steps + 1e-6).astype(int).clip(0, steps - 1), saliency
    )
    return tuple(np.round(99 * peaks).astype(int).tolist())
