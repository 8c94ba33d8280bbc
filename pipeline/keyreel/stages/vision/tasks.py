"""Choosing the few frames in which to look at each event."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from dask.delayed import Delayed

from keyreel.core.columns import Column
from keyreel.core.records import LABELS, Event, Summary
from keyreel.core.steps import Steps, fetch, task, tasks
from keyreel.core.timing import timed
from keyreel.stages.base import Stored
from keyreel.stages.context import Context
from keyreel.stages.vision import subjects
from keyreel.stages.vision.subjects import Seen, Sighting, Subject
from keyreel.stages.vision.weights import Weights
from keyreel.store.table import Table
from keyreel.video import helper, index

_EVENTS_PER_TASK = 8
_FURTHER_LOOKS = 2
_CLEAR_OF_S = 1.0  # between an event and a frame that shows its place without it
_LOADING_S = 300.0  # allowed for importing torch and loading the networks


def lookers(
    context: Context, summary: Any, detector: Weights, embedder: Weights
) -> Steps[list[Delayed]]:
    count = yield from fetch(task(_count_events, summary))
    starts = range(0, count, _EVENTS_PER_TASK)
    return tasks(_look, [(context, summary, start, detector, embedder) for start in starts])


def _count_events(summary: Table) -> int:
    return len(summary.notes["events"])


@timed("vision")
def _look(
    context: Context, summary: Table, start: int, detector: Weights, embedder: Weights
) -> tuple[Seen, ...]:
    events = msgspec.convert(summary.notes, Summary).events[start : start + _EVENTS_PER_TASK]
    job, timeout_s = f"{subjects.__name__}:identify", max(_LOADING_S, context.request.timeout_s)
    return tuple(
        helper.stream(job, _subjects(context, events), detector, embedder, timeout_s=timeout_s)
    )


def _subjects(context: Context, events: Sequence[Event]) -> list[Subject]:
    video = context.video
    packets = video.packets.read("packets")
    times, entries = index.frame_times(packets), index.Entries(packets)

    def run_for(frame: int) -> tuple[index.PacketRun, int]:
        return video.run(range(entries.before(frame), entries.after(frame))), frame

    def subject(event: Event) -> Subject:
        points = [(event.time_s, *(event.box or (0, 0, 1, 1))), *_further(event)]
        frames = np.searchsorted(times, [each[0] - 1e-3 for each in points]).clip(
            max=len(times) - 1
        )
        # I-frames, which cost next to nothing to decode.
        key_times = times[entries.numbers]
        before = entries.numbers[key_times < event.start_s - _CLEAR_OF_S][-1:]
        after = entries.numbers[key_times > event.end_s + _CLEAR_OF_S][:1]
        before = before if len(before) or event.start_s < _CLEAR_OF_S / 2 else entries.numbers[:1]
        return Subject(
            [
                Sighting(*run_for(int(f)), (a, b, c, d))
                for f, (_, a, b, c, d) in zip(frames, points, strict=True)
            ],
            [run_for(int(frame)) for frame in (*before, *after)],
            event.track,
        )

    return list(map(subject, events))


def _further(event: Event) -> list[tuple[float, ...]]:
    """Its largest whole box in each part of its track, but for the one of its best frame."""

    def worth(point: tuple[float, ...]) -> float:
        _, left, top, right, bottom = point
        return (
            (right - left)
            * (bottom - top)
            * (1 if min(left, top, 1 - right, 1 - bottom) > 0 else 0.3)
        )

    points = [each for each in event.track if abs(each[0] - event.time_s) > 0.3]
    parts = np.array_split(np.arange(len(points)), _FURTHER_LOOKS)
    found = [max((points[at] for at in part), key=worth) for part in parts if len(part)]
    return sorted(found, key=worth, reverse=True)


def stored(seen: list[Seen]) -> Stored:
    columns = (Column("label", "uint8", f"0 to 3: {', '.join(LABELS)}; the notes have the rest"),)
    return Stored(columns, {"label": [LABELS.index(each.label) for each in seen]}, seen, "event")
