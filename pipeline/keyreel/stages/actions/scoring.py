"""A saved model against labelled footage that it did not learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.records import Interval, merged
from keyreel.core.steps import Steps
from keyreel.sources.labels import Example
from keyreel.stages.actions import tasks
from keyreel.stages.actions.stage import needs_of
from keyreel.stages.base import Inputs, Stage
from keyreel.stages.context import Context
from keyreel.stages.request import ModelFile

THRESHOLDS = (-0.4, -0.2, 0.0, 0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class Scoring(Stage):
    """Its result has, by action and for each threshold: spans, those found, hits, and false alarms."""

    name = "scoring"
    version = 1
    model: ModelFile
    thresholds: tuple[float, ...]
    examples: Mapping[str, list[Example]] = field(compare=False)
    """By the path of their video."""

    @property
    def needs(self) -> Sequence[str]:
        return needs_of([self.model])

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        for example in self.examples[context.path]:
            example.check_within(context.duration_s)
        yield from ()
        return {"scans": tasks.scans(context, inputs, self.model, self.model.actions)}

    def compute(self, context: Context, inputs: Inputs) -> dict[str, Array]:
        searcher, counts = tasks.Searcher.of(context, inputs, self.model), {}
        for action in self.model.actions:
            spans = merged(
                each.span for each in self.examples[context.path] if action in each.labels
            )
            found = (
                tasks.whole(searcher, inputs["scans"], action, each)[0] for each in self.thresholds
            )
            counts[action] = np.array(
                [_counts(spans, [(h.start_s, h.end_s) for h in f.hits]) for f in found]
            )
        return counts


def _counts(spans: Sequence[Interval], hits: Sequence[Interval]) -> tuple[int, ...]:
    truth, found = np.reshape(spans, (-1, 1, 2)), np.reshape(hits, (1, -1, 2))
    meets = (truth[..., 0] < found[..., 1]) & (found[..., 0] < truth[..., 1])
    return len(spans), int(meets.any(axis=1).sum()), len(hits), int((~meets.any(axis=0)).sum())


def row(threshold: float, counts: Sequence[int], hours: float) -> dict[str, Any]:
    spans, found, hits, false = counts
    return {
        "threshold": threshold,
        "spans": spans,
        "found": found,
        "hits": hits,
        "false_alarms": false,
        "precision": round(1 - false / hits, 3) if hits else None,
        "recall": round(found / spans, 3) if spans else None,
        "false_alarms_per_hour": round(false / hours, 2),
    }
