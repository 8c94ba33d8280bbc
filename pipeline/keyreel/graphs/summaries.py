"""One input's summary as a plan: its features, the method's choice, and the stored result."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from keyreel import files, inputs
from keyreel.columns import TIMELINE, Array, Column, Rows, State
from keyreel.errors import VideoError
from keyreel.features import grid
from keyreel.features.activity import Activity
from keyreel.features.masked import Masked
from keyreel.features.picture import Descriptor
from keyreel.graphs import decoding, methods, rivals
from keyreel.graphs.decoding import Described
from keyreel.graphs.job import Job, Order
from keyreel.graphs.methods import Question
from keyreel.graphs.plans import Plan, Task, fetch
from keyreel.records import Interval, Summary
from keyreel.settings import SummarySettings
from keyreel.store import table
from keyreel.store.matrix import Matrix, ReadyMatrix, StoredMatrix
from keyreel.summary import choice as choices
from keyreel.summary import health
from keyreel.summary.choice import Choice
from keyreel.video import index

COLUMNS = (*TIMELINE[:2], Column("saliency", "float32", "0 to 1, as the method saw it"))
_METHODS: dict[str, methods.Method] = {
    "events": methods.by_events,
    "salient-svd": methods.by_salient_svd,
    **rivals.METHODS,
}


@dataclass(frozen=True)
class Material:
    """An input made ready for any method: a decoded video, or a user's matrix."""

    matrix: Matrix | None
    duration_s: float
    fingerprint: str
    seen: Described | None = None


def summary_descriptors(order: Order) -> list[Descriptor]:
    """Activity is always among them: it costs little, and tells a dead camera from a quiet one."""
    if order.summary is None:
        return []
    activity, camera = Activity(order.summary.rate), order.camera
    if order.descriptor is None:
        return [activity]
    if camera.include or camera.ignore:
        return [activity, Masked(order.descriptor, camera.include, camera.ignore)]
    return [activity, order.descriptor]


def material_of(job: Job, more: tuple[Descriptor, ...] = ()) -> Plan[Material]:
    """`more` descriptors are filled by the same decode."""
    order, source = job.order, job.source
    if inputs.is_matrix(source.path):
        if more:
            raise VideoError(
                "Is a matrix, and actions are found in video. Leave it out of the search."
            )
        ready = yield from fetch(
            Task(ReadyMatrix, source.path.rstrip("/"), order.camera.fps, order.camera.window)
        )
        if not ready.shape[0]:
            raise decoding.outside_range(ready.duration_s)
        return Material(ready, ready.duration_s, files.digest(source))
    descriptors = summary_descriptors(order)
    seen = yield from decoding.described(job, [*descriptors, *more])
    if not descriptors:
        return Material(None, seen.video.footage.duration_s, "", seen)
    features = seen.tables[descriptors[-1].name]
    kept = None if order.descriptor else methods.watched_columns(_watched(order))
    return Material(
        StoredMatrix(features, kept), seen.video.footage.duration_s, features.fingerprint, seen
    )


def _watched(order: Order) -> Array:
    return grid.watched_cells(order.camera.include, order.camera.ignore)


def question_of(
    material: Material, order: Order, settings: SummarySettings, observe: bool = True
) -> Plan[tuple[Question, Any]]:
    """The question, and the kept signals of the video's activity if it has any."""
    assert material.matrix is not None
    if material.seen is None:
        return Question(material.matrix, settings), None
    activity = material.seen.tables["activity"]
    observed = (
        (yield from methods.observe(activity, _watched(order), settings)) if observe else None
    )
    return Question(
        material.matrix, settings, activity, observed=None if order.descriptor else observed
    ), observed


def answer(question: Question, order: Order) -> Plan[Task]:
    """A task that gives the `Choice` of the order's method."""
    if order.method or question.settings.method != "events":
        question = yield from methods.with_count(question)
    method = (
        rivals.of_function(order.method) if order.method else _METHODS[question.settings.method]
    )
    return (yield from method(question))


def summarize(job: Job, material: Material, favour: Any = None) -> Plan[Summary]:
    order, path = job.order, f"{job.group}/summary"
    assert order.summary is not None
    fingerprint = files.digest(material.fingerprint, order.summary_recipe())
    stored = yield from fetch(Task(table.find, path, COLUMNS, fingerprint))
    if stored is not None:
        return msgspec.convert(stored.notes, Summary)
    question, observed = yield from question_of(material, order, order.summary)
    chosen = yield from answer(replace(question, favour=favour), order)
    summary: Summary = yield from fetch(Task(_save, job, material, fingerprint, chosen, observed))
    return summary


def _save(
    job: Job, material: Material, fingerprint: str, choice: Choice, observed: Rows | None
) -> Summary:
    assert material.matrix is not None and job.order.summary is not None
    timeline = material.matrix.timeline()
    summary = summary_of(material, timeline, choice, job.order.summary.k, job.order.camera.window)
    if material.seen is not None and observed is not None:
        packets = material.seen.video.packets.read("packets")
        key_times = index.frame_times(packets[index.flagged(packets, index.Flag.KEY)])
        times, state = material.seen.tables["activity"].rows("time", "state").values()
        summary = msgspec.structs.replace(
            summary, blackouts=health.blackouts(observed, times, state, key_times)
        )
    table.ensure_group(job.group)
    layout = table.Layout(f"{job.group}/summary", COLUMNS, len(choice.saliency))
    layout.save(fingerprint, timeline | {"saliency": choice.saliency}, summary)
    return summary


def summary_of(
    material: Material, timeline: Rows, choice: Choice, count: int | None, window: Interval
) -> Summary:
    frames, times = timeline["frame"], timeline["time"]
    if material.seen is not None:
        times = material.seen.video.frame_times()
        readable = (times >= window[0]) & (times < window[1])
        for start, end in material.seen.report.unread:
            readable[slice(*np.searchsorted(times, (start - 1e-6, end - 1e-6)))] = False
        readable[frames[timeline["state"] != State.UNREAD]] = True
        frames = np.flatnonzero(readable)
        times = times[frames]
    covered = window[0], min(window[1], material.duration_s)
    return Summary(
        keyframes=choices.keyframes(
            choice, timeline["frame"], timeline["time"], frames, times, covered, count
        ),
        curve=choices.curve(choice.saliency, timeline["time"], material.duration_s),
        spectrum=choice.spectrum,
        events_left_out=choice.events_left_out,
    )
