"""Searching one video's stored points for a model's actions."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed
from msgspec.structs import replace

from keyreel.core import files
from keyreel.core.arrays import Array, Rows, joined, sliced
from keyreel.core.columns import Column
from keyreel.core.errors import TransientError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Finding, Interval
from keyreel.core.steps import tasks
from keyreel.core.timing import timed
from keyreel.stages.actions import model_file, search, tokens
from keyreel.stages.actions.model import Model
from keyreel.stages.actions.search import TICK_S, Windows
from keyreel.stages.base import Inputs, Stored
from keyreel.stages.context import Context
from keyreel.stages.points.reading import StoredPoints
from keyreel.stages.request import ModelFile
from keyreel.store.table import Table

_BLOCK_S = 300.0


@functools.lru_cache(maxsize=4)
def _model(path: str, expected: str) -> Model:
    content = files.read(path) or b""
    if fingerprint(content) != expected:
        raise TransientError(f"The model {path} is missing or has changed. Run again.")
    return model_file.parse(content, path)


@dataclass(frozen=True)
class Searcher:
    """One model on one video's points."""

    stored: StoredPoints
    file: ModelFile
    tokens: Table | None
    floor: float

    @classmethod
    def of(cls, context: Context, inputs: Inputs, file: ModelFile) -> "Searcher":
        stored = StoredPoints.of(context.video.footage, inputs["points"], context.request.camera)
        return cls(stored, file, inputs.get("tokens"), context.request.threshold - search.NEAR_MISS)

    @property
    def model(self) -> Model:
        return _model(self.file.copy or self.file.path, self.file.fingerprint)

    def windows(self, action: str) -> Windows:
        return Windows.over(self.stored.covered, self.model.quality[action].window_s)

    def scan(self, span: Interval, actions: Sequence[str]) -> dict[str, tuple[range, Array, Rows]]:
        """For each action: the windows that touch the span, their scores, and its points' evidence."""
        # A window's score depends on its neighbours'.
        touched = {action: self.windows(action).touching(span, 1) for action in actions}
        spans = [
            self.windows(action).span(which[0], which[-1]) for action, which in touched.items()
        ]
        reach = min(start for start, _ in spans), max(end for _, end in spans)
        found, space = self.stored.read(reach), self.model.tokens
        words = self.model.vocabulary.words(found)
        drawn = {
            "time": found.time,
            "place": found.pixels / self.stored.size,
            "radius": 2 * np.sqrt(found.scales[:, 0]) / self.stored.size[0],
        }
        if space is not None and self.tokens is not None:
            samples = tokens.read(self.tokens, reach)
            features, (corner, other) = space.features(samples), np.split(samples.box, 2, axis=1)
            places = {"place": (corner + other) / 2, "radius": (other - corner).mean(axis=1) / 2}
            drawn = joined([drawn, {"time": samples.time} | places])
        order = np.argsort(drawn["time"], kind="stable")
        own, results = order[slice(*np.searchsorted(drawn["time"][order], span))], {}
        for action, which in touched.items():
            classifier, windows = self.model.classifiers[action], self.windows(action)
            added, more = np.zeros(len(which)), np.zeros(0)
            if space is not None and classifier.token_weights is not None:
                added, more = search.scan_tokens(
                    samples, space, features, classifier.token_weights, windows, which
                )
            scores, evidence = search.scan(
                found, words, classifier, windows, which, added, self.floor
            )
            inner = windows.touching(span)
            results[action] = (
                inner,
                scores[inner.start - which.start : inner.stop - which.start],
                sliced(drawn | {"evidence": np.r_[evidence, more]}, own),
            )
        return results


_Block = dict[str, tuple[range, Array, Array]]


def blocks_of(covered: Interval) -> list[Interval]:
    starts = np.arange(covered[0] // _BLOCK_S * _BLOCK_S, covered[1], _BLOCK_S).tolist()
    return [(at, at + _BLOCK_S) for at in starts]


def scans(
    context: Context, inputs: Inputs, model: ModelFile, actions: tuple[str, ...]
) -> list[Delayed]:
    tables = inputs["points"], inputs.get("tokens")
    return tasks(
        _scan, [(context, *tables, model, span, actions) for span in blocks_of(context.covered)]
    )


@timed("actions")
def _scan(
    context: Context,
    points: Table,
    pooled: Table | None,
    model: ModelFile,
    span: Interval,
    actions: tuple[str, ...],
) -> _Block:
    searcher = Searcher.of(context, {"points": points, "tokens": pooled}, model)
    ticks = round(_BLOCK_S / TICK_S)
    return {
        action: (
            which,
            scores,
            np.bincount(
                ((found["time"] - span[0]) / TICK_S).astype(int).clip(max=ticks - 1),
                found["evidence"],
                ticks,
            ),
        )
        for action, (which, scores, found) in searcher.scan(span, actions).items()
    }


def whole(
    searcher: Searcher, blocks: list[_Block], action: str, threshold: float
) -> tuple[Finding, Array]:
    """One action's finding, and its support for each tick from the start of the video."""
    windows, end = searcher.windows(action), searcher.stored.covered[1]
    scores = np.zeros(windows.count)
    for which, values, _ in (block[action] for block in blocks):
        scores[which.start : which.stop] = values
    before = np.zeros(round(blocks_of(searcher.stored.covered)[0][0] / TICK_S))
    over_time = np.concatenate([before, *(block[action][2] for block in blocks)])[
        : math.ceil(end / TICK_S)
    ]
    hits, near = (
        find(windows, scores, over_time, end, threshold)
        for find in (search.hits, search.near_misses)
    )
    score = round(float(scores.max()), 4)
    return Finding(
        action=action, score=score, detected=bool(hits), hits=hits, near_misses=near
    ), over_time


def stored_findings(context: Context, inputs: Inputs, models: Sequence[ModelFile]) -> Stored:
    found, curves = [], []
    for model, blocks in zip(models, inputs["scans"], strict=True):
        for action in model.actions:
            searcher = Searcher.of(context, inputs, model)
            finding, over_time = whole(searcher, blocks, action, context.request.threshold)
            hits, near = (
                tuple(replace(hit, id=fingerprint(model, action, hit.start_s)) for hit in each)
                for each in (finding.hits, finding.near_misses)
            )
            found.append(
                replace(finding, hits=hits, near_misses=near, model_fingerprint=model.fingerprint)
            )
            curves.append(over_time)
    columns = (
        Column("time", "float64", "start of the step, in seconds"),
        Column(
            "support",
            "float32",
            "the points' evidence in each step, by action",
            {"action": len(curves)},
        ),
    )
    rows = {"time": np.arange(len(curves[0])) * TICK_S, "support": np.stack(curves, axis=1)}
    return Stored(columns, rows, found, "step")


def favour(searcher: Searcher, blocks: list[_Block], action: str, times: Array) -> Array:
    """The action's support at these times, 0 to 1."""
    finding, over_time = whole(searcher, blocks, action, 0.0)
    smooth = np.convolve(over_time, np.hanning(9))[4:-4].clip(min=0)
    support = smooth[(times / TICK_S).astype(int).clip(max=len(smooth) - 1)]
    weights = np.full(len(times), 0.2 if finding.hits else 1.0)
    for hit in finding.hits:
        weights[slice(*np.searchsorted(times, (hit.start_s, hit.end_s)))] = 1
    return np.asarray(support * weights / ((support * weights).max() or 1))
