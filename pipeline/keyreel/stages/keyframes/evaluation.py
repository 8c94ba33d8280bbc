"""Scoring key-frame methods on one labelled input."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from keyreel.core import metrics
from keyreel.core.arrays import Array
from keyreel.core.own_function import OwnFunction
from keyreel.core.records import Interval
from keyreel.core.settings import SummarySettings
from keyreel.core.steps import Steps, fetch, fetch_all, keep, task
from keyreel.linalg import exact, svd
from keyreel.sources.labels import Example
from keyreel.stages.base import Inputs, Stage
from keyreel.stages.context import Context
from keyreel.stages.events import tasks as detection
from keyreel.stages.keyframes import tasks
from keyreel.stages.keyframes.baselines import TooLarge
from keyreel.stages.keyframes.choice import Choice
from keyreel.store.matrix import Matrix
from keyreel.store.table import Table

Trial = tuple[SummarySettings, OwnFunction | None]


@dataclass(frozen=True)
class Score:
    ir: float
    ms_per_frame: float
    reconstruction_error: float


@dataclass(frozen=True)
class Count:
    """How the frames of a summary with no fixed count lie against the labelled segments."""

    segments: int
    found: int
    frames: int
    frames_of_nothing: int

    @classmethod
    def of(cls, times: Array, segments: Sequence[Interval]) -> "Count":
        starts, ends = np.reshape(segments, (-1, 2)).T[:, :, None]
        inside = (times >= starts - 1e-6) & (times <= ends + 1e-6)
        return cls(
            len(segments),
            int(inside.any(axis=1).sum()),
            len(times),
            int((~inside.any(axis=0)).sum()),
        )


@dataclass(frozen=True)
class Evaluation(Stage):
    """Its result is the automatic count's, and for each trial its score or why its method refused the input."""

    name = "evaluation"
    version = 1
    takes_matrices = True
    automatic: SummarySettings
    trials: tuple[Trial, ...]
    features_stage: str
    examples: dict[str, list[Example]] = field(compare=False)
    """By the path of their video."""

    @property
    def needs(self) -> Sequence[str]:
        return list(dict.fromkeys(["motion", "foreground", "events", self.features_stage]))

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        for example in self.examples[context.path]:
            example.check_within(context.duration_s)
        matrix = yield from fetch(task(tasks.matrix_of, context, inputs.get(self.features_stage)))
        found: list[Score | str] = []
        chosen = yield from tasks.choice_for(context, inputs, self.automatic, None)
        times, _ = yield from fetch(
            task(_picked, context, inputs.get(self.features_stage), chosen, None)
        )
        for trial in self.trials if self._segments(context) else ():
            try:
                found.append((yield from self._score(context, inputs, matrix, *trial)))
            except TooLarge as refusal:
                found.append(str(refusal))
        return {"scores": tuple(found), "count": Count.of(times, self._segments(context))}

    def compute(self, context: Context, inputs: Inputs) -> tuple[Count, Sequence[Score | str]]:
        return inputs["count"], inputs["scores"]

    def _segments(self, context: Context) -> list[Interval]:
        return [example.span for example in self.examples[context.path] if example.labels]

    def _score(
        self,
        context: Context,
        inputs: Inputs,
        matrix: Matrix,
        settings: SummarySettings,
        own: OwnFunction | None,
    ) -> Steps[Score]:
        segments = self._segments(context)
        settings, started = msgspec.structs.replace(settings, k=len(segments)), time.perf_counter()
        is_tracked = "events" in inputs and self.features_stage == "motion"
        if (
            settings.method == "events" and not own and is_tracked
        ):  # finding them counts as its time
            blocks = detection.observations(context, inputs["motion"], inputs["foreground"])
            inputs = {**inputs, "events": task(detection.detect, context, inputs["motion"], blocks)}
        chosen = yield from tasks.choice_for(context, inputs, settings, own)
        times, rows = yield from fetch(
            task(_picked, context, inputs.get(self.features_stage), chosen, len(segments))
        )
        milliseconds = 1000 * (time.perf_counter() - started) / matrix.shape[0]
        (basis,) = yield from keep([task(_span_of, matrix, rows)])
        energies = np.sum(
            (yield from fetch_all(svd.Parts.of(matrix).map(_energies, basis))), axis=0
        )
        error = float(np.sqrt(max(0.0, 1 - energies[1] / energies[0]))) if energies[0] else 0.0
        return Score(100 * metrics.independence_ratio(times, segments), milliseconds, error)


def _picked(
    context: Context, features: Table | None, chosen: Choice, count: int | None
) -> tuple[Array, Array]:
    inputs = {context.request.features_stage: features}
    timeline = tasks.timeline_of(context, inputs)
    times = np.array(
        [k.time_s for k in tasks.keyframes_of(context, inputs, timeline, chosen, count)]
    )
    return times, (np.searchsorted(timeline["time"], times + 1e-5) - 1).clip(min=0)


def _span_of(matrix: Matrix, rows: Array) -> Array:
    """An orthonormal basis of what these rows span."""
    return exact.svd(matrix.take(rows).astype(np.float64))[1]


def _energies(blocks: Iterable[Array], first_row: int, basis: Array) -> Array:
    """The squared norm of these rows, and of their projection on the basis."""
    precise = (block.astype(np.float64) for block in blocks)
    return np.asarray(
        np.sum(
            [(np.vdot(block, block), np.square(block @ basis).sum()) for block in precise], axis=0
        )
    )
