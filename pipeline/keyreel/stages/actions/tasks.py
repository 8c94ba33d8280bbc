"""Searching one video's stored points for a model's actions."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.delayed import Delayed
from msgspec.structs import replace

from keyreel.core import files
from keyreel.core.arrays import Array, Rows
from keyreel.core.columns import Column
from keyreel.core.errors import TransientError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Finding, Interval
from keyreel.core.steps import tasks
from keyreel.core.timing import timed
from keyreel.stages.actions import model_file, search
from keyreel.stages.actions.model import Model
from keyreel.stages.actions.search import TICK_S, Windows
from keyreel.stages.base import Stored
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

    @classmethod
    def of(cls, context: Context, points: Table, file: ModelFile) -> "Searcher":
        return cls(StoredPoints.of(context.video.footage, points, context.request.camera), file)

    @property
    def model(self) -> Model:
        return _model(self.file.copy or self.file.path, self.file.fingerprint)

    def windows(self, action: str) -> Windows:
        return Windows.over(self.stored.covered, self.model.quality[action].window_s)

    def scan(self, span: Interval, actions: Sequence[str]) -> dict[str, tuple[range, Array, Rows]]:
        """For each action: the windows that touch the span, their scores, and its points' evidence."""
        touched = {action: self.windows(action).touching(span) for action in actions}
        spans = [
            self.windows(action).span(which[0], which[-1]) for action, which in touched.items()
        ]
        found = self.stored.read((min(start for start, _ in spans), max(end for _, end in spans)))
        words, own = self.model.vocabulary.words(found), slice(*np.searchsorted(found.time, span))
        drawn = {
            "time": found.time[own],
            "place": found.pixels[own] / self.stored.size,
            "radius": 2 * np.sqrt(found.scales[own, 0]) / self.stored.size[0],
        }
        results = {}
        for action, which in touched.items():
            scores, evidence = search.scan(
                found, words, self.model.classifiers[action], self.windows(action), which
            )
            results[action] = which, scores, drawn | {"evidence": evidence[own]}
        return results


_Block = dict[str, tuple[range, Array, Array]]


def blocks_of(covered: Interval) -> list[Interval]:
    starts = np.arange(covered[0] // _BLOCK_S * _BLOCK_S, covered[1], _BLOCK_S).tolist()
    return [(at, at + _BLOCK_S) for at in starts]


def scans(
    context: Context, points: Any, model: ModelFile, actions: tuple[str, ...]
) -> list[Delayed]:
    return tasks(
        _scan, [(context, points, model, span, actions) for span in blocks_of(context.covered)]
    )


@timed("actions")
def _scan(
    context: Context, points: Table, model: ModelFile, span: Interval, actions: tuple[str, ...]
) -> _Block:
    searcher = Searcher.of(context, points, model)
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


def whole(searcher: Searcher, blocks: list[_Block], action: str) -> tuple[Finding, Array]:
    """One action's finding, and its support for each tick from the start of the video."""
    windows, end = searcher.windows(action), searcher.stored.covered[1]
    scores = np.zeros(windows.count)
    for which, values, _ in (block[action] for block in blocks):
        scores[which.start : which.stop] = values
    before = np.zeros(round(blocks_of(searcher.stored.covered)[0][0] / TICK_S))
    over_time = np.concatenate([before, *(block[action][2] for block in blocks)])[
        : math.ceil(end / TICK_S)
    ]
    hits = search.hits(windows, scores, over_time, end)
    return Finding(
        action=action, score=round(float(scores.max()), 4), detected=bool(hits), hits=hits
    ), over_time


def stored_findings(
    context: Context, points: Table, models: Sequence[ModelFile], all_blocks: list[list[_Block]]
) -> Stored:
    found, curves = [], []
    for model, blocks in zip(models, all_blocks, strict=True):
        for action in model.actions:
            finding, over_time = whole(Searcher.of(context, points, model), blocks, action)
            hits = (
                replace(hit, id=fingerprint(model, action, hit.start_s)) for hit in finding.hits
            )
            found.append(replace(finding, hits=tuple(hits), model_fingerprint=model.fingerprint))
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
    finding, over_time = whole(searcher, blocks, action)
    smooth = np.convolve(over_time, np.hanning(9))[4:-4].clip(min=0)
    support = smooth[(times / TICK_S).astype(int).clip(max=len(smooth) - 1)]
    weights = np.full(len(times), 0.2 if finding.hits else 1.0)
    for hit in finding.hits:
        weights[slice(*np.searchsorted(times, (hit.start_s, hit.end_s)))] = 1
    return np.asarray(support * weights / ((support * weights).max() or 1))
