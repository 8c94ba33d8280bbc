"""Scoring key-frame methods on one labelled input, as a plan."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from keyreel import scores
from keyreel.columns import Array
from keyreel.graphs import summaries, svd
from keyreel.graphs.job import Job, Order
from keyreel.graphs.plans import Plan, Task, fetch, fetch_all, keep
from keyreel.graphs.rivals import TooLarge
from keyreel.graphs.summaries import Material
from keyreel.labels import Example
from keyreel.linalg import exact
from keyreel.records import Interval
from keyreel.store.matrix import Matrix
from keyreel.summary.choice import Choice


@dataclass(frozen=True)
class Score:
    ir: float
    ms_per_frame: float
    reconstruction_error: float


def score(
    trials: tuple[Order, ...], examples: dict[str, list[Example]], job: Job
) -> Plan[list[Score | str]]:
    """For each trial its score, or why its method refused this input."""
    material = yield from summaries.material_of(job)
    for example in examples[job.source.path]:
        example.check_within(material.duration_s)
    segments = [example.span for example in examples[job.source.path]]
    found: list[Score | str] = []
    for trial in trials:
        try:
            order = replace(trial, descriptor=job.order.descriptor)
            found.append((yield from _trial(material, order, segments)))
        except TooLarge as refusal:
            found.append(str(refusal))
    return found


def _trial(material: Material, order: Order, segments: list[Interval]) -> Plan[Score]:
    assert order.summary is not None and material.matrix is not None
    settings = msgspec.structs.replace(order.summary, k=len(segments))
    started = time.perf_counter()
    observes = settings.method == "events" and not order.method and not order.descriptor
    question, _ = yield from summaries.question_of(material, order, settings, observes)
    chosen = yield from summaries.answer(question, order)
    times, rows = yield from fetch(
        Task(_picked, material, chosen, len(segments), order.camera.window)
    )
    milliseconds = 1000 * (time.perf_counter() - started) / material.matrix.shape[0]
    (basis,) = yield from keep([Task(_span_of, material.matrix, rows)])
    energies = np.sum(
        (yield from fetch_all(svd.Parts.of(material.matrix).map(_energies, basis))), axis=0
    )
    error = float(np.sqrt(max(0.0, 1 - energies[1] / energies[0]))) if energies[0] else 0.0
    return Score(100 * scores.independence_ratio(times, segments), milliseconds, error)


def _picked(
    material: Material, choice: Choice, count: int, window: Interval
) -> tuple[Array, Array]:
    assert material.matrix is not None
    timeline = material.matrix.timeline()
    times = np.array(
        [
            each.time_s
            for each in summaries.summary_of(material, timeline, choice, count, window).keyframes
        ]
    )
    return times, (np.searchsorted(timeline["time"], times + 1e-5) - 1).clip(min=0)


def _span_of(matrix: Matrix, rows: Array) -> Array:
    """An orthonormal basis of what these rows span."""
    step, picked = matrix.block_rows, []
    for block in np.unique(rows // step).tolist():
        values = matrix.read(block * step, min(matrix.shape[0], (block + 1) * step))
        picked.append(values[rows[rows // step == block] % step])
    return exact.svd(np.concatenate(picked, dtype=np.float64))[1]


def _energies(blocks: Iterable[Array], first_row: int, basis: Array) -> Array:
    """The squared norm of these rows, and of their projection on the basis."""
    precise = (block.astype(np.float64) for block in blocks)
    return np.asarray(
        np.sum(
            [(np.vdot(block, block), np.square(block @ basis).sum()) for block in precise], axis=0
        )
    )
