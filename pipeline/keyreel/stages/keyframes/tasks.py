"""One input's summary: the method's choice of rows, and the key-frames that it comes to."""

import posixpath
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.delayed import Delayed
from msgspec.structs import replace

from keyreel.core import grid
from keyreel.core.arrays import Array, Rows
from keyreel.core.columns import TIMELINE, Column, State
from keyreel.core.own_function import OwnFunction
from keyreel.core.records import Event, KeyFrame, Summary, merged
from keyreel.core.settings import SummarySettings
from keyreel.core.steps import Steps, fetch, task
from keyreel.stages.base import Inputs, Stored
from keyreel.stages.context import Context, Video
from keyreel.stages.events.tasks import Detection
from keyreel.stages.keyframes import baselines, choice, methods
from keyreel.stages.keyframes.choice import Choice
from keyreel.stages.keyframes.methods import Selection
from keyreel.store.matrix import Matrix, StoredMatrix
from keyreel.store.table import Table

_COLUMNS = (*TIMELINE[:2], Column("saliency", "float32", "0 to 1, as the method saw it"))
_METHODS: dict[str, methods.Method] = {
    "events": methods.by_events,
    "salient-svd": methods.by_salient_svd,
    **baselines.METHODS,
}


def matrix_of(context: Context, features: Table | None) -> Matrix:
    """The rows to choose from: a user's matrix, or a video's features within the watched regions."""
    if isinstance(context.footage, Matrix):
        return context.footage
    assert features is not None
    watched = grid.watched_cells(*context.request.regions).reshape(grid.CELLS)
    if context.request.features_stage != "motion" or watched.all():
        return StoredMatrix(features)
    return StoredMatrix(features, np.flatnonzero(np.tile(watched, 2)))


def choice_for(
    context: Context, inputs: Inputs, settings: SummarySettings, own: OwnFunction | None
) -> Steps[Delayed]:
    """A task that gives the method's `Choice`."""
    features_stage, favour = context.request.features_stage, inputs.get("support")
    detection = inputs.get("events") if features_stage == "motion" else None
    is_default = settings.method == "events" and own is None
    if (
        is_default and detection is not None
    ):  # it needs nothing of the matrix, so nothing is waited for
        return task(methods.choose_by_events, detection, settings, favour)
    matrix, motion = yield from fetch(
        task(_matrices, context, inputs.get(features_stage), inputs.get("motion"))
    )
    selection = Selection(matrix, settings, motion, favour, detection)
    if not is_default:
        selection = yield from methods.with_count(selection)
    return (yield from method_of(settings, own)(selection))


def method_of(settings: SummarySettings, own: OwnFunction | None) -> methods.Method:
    return baselines.of_function(own) if own else _METHODS[settings.method]


def given(context: Context, inputs: Inputs, rows: Sequence[int]) -> Steps[Delayed]:
    """Rows that were chosen already, with the default method's saliency."""
    usual = yield from choice_for(context, inputs, SummarySettings(), None)
    return task(_with_rows, usual, np.array(rows, int))


def _with_rows(usual: Choice, rows: Array) -> Choice:
    return Choice(rows, usual.saliency)


def _matrices(context: Context, features: Table | None, motion: Any) -> tuple[Matrix, Table | None]:
    return matrix_of(context, features), motion


def stored_summary(context: Context, inputs: Inputs, count: int | None, is_share: bool) -> Stored:
    timeline, chosen = timeline_of(context, inputs), inputs["choice"]
    keyframes = keyframes_of(context, inputs, timeline, chosen, None if is_share else count)
    stage = context.request.features_stage
    detection = inputs.get("events")
    summary = Summary(
        keyframes=keyframes,
        events=_shown_by(detection, keyframes)
        if detection
        else choice.events(chosen, timeline, context.covered[1]),
        curve=choice.curve(chosen.saliency, timeline["time"], context.duration_s),
        features=posixpath.basename(inputs[stage].path)
        if stage in inputs and stage != "motion"
        else "",
        is_share=is_share,
        spectrum=chosen.spectrum,
        ends=detection.ends if detection else ("", ""),
        blackouts=detection.blackouts if detection else (),
    )
    return Stored(_COLUMNS, timeline | {"saliency": chosen.saliency}, summary)


def timeline_of(context: Context, inputs: Inputs) -> Rows:
    return matrix_of(context, inputs.get(context.request.features_stage)).timeline()


def keyframes_of(
    context: Context, inputs: Inputs, timeline: Rows, chosen: Choice, count: int | None
) -> tuple[KeyFrame, ...]:
    frames, times = timeline["frame"], timeline["time"]
    if isinstance(context.footage, Video):
        times, window = context.video.frame_times(), context.request.camera.window
        readable = (times >= window[0]) & (times < window[1])
        undecoded = map(tuple, inputs[context.request.features_stage].notes["unread"])
        for start, end in merged([*context.video.footage.unread, *undecoded]):
            readable[slice(*np.searchsorted(times, (start - 1e-6, end - 1e-6)))] = False
        readable[frames[timeline["state"] != State.UNREAD]] = True
        frames = np.flatnonzero(readable)
        times = times[frames]
    return choice.keyframes(
        chosen, timeline["frame"], timeline["time"], frames, times, context.covered, count
    )


def _shown_by(detection: Detection, keyframes: tuple[KeyFrame, ...]) -> tuple[Event, ...]:
    """Each event takes as its picture the key-frame that shows it best, if any shows it."""
    times, shown = detection.signals["time"], []
    chosen = np.searchsorted(times, [each.time_s + 1e-5 for each in keyframes]) - 1
    for event, (rows, worth) in zip(detection.events, detection.sightings or (), strict=True):
        within = np.arange(*np.searchsorted(chosen, (rows[0], rows[-1] + 1)))
        if len(within):
            places = np.searchsorted(rows, chosen[within])
            best = int((worth[places] * (rows[places] == chosen[within])).argmax())
            frame, path = keyframes[within[best]], np.array(event.track)
            left, top, right, bottom = (
                round(np.interp(frame.time_s, path[:, 0], side), 3).item() for side in path.T[1:]
            )
            event = replace(
                event, frame=frame.frame, time_s=frame.time_s, box=(left, top, right, bottom)
            )
        shown.append(event)
    return tuple(shown)
