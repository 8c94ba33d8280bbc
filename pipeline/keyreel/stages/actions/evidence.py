"""Pictures of the points that speak for and against an action: for each hit, and for `explain`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
from dask.delayed import Delayed

from keyreel.core import files, own_files
from keyreel.core.arrays import Rows, joined
from keyreel.core.records import Finding, unmarked_of
from keyreel.core.steps import Steps, fetch, task, tasks
from keyreel.core.timing import timed
from keyreel.stages.actions.search import TICK_S
from keyreel.stages.actions.stage import evidence_of, needs_of
from keyreel.stages.actions.tasks import Searcher, blocks_of, scans, whole
from keyreel.stages.base import Inputs, Stage
from keyreel.stages.context import Context
from keyreel.stages.request import ModelFile
from keyreel.stages.stills.tasks import missing_pictures, save_picture
from keyreel.store.table import Table
from keyreel.video import index

_SHOWN_S = 0.5
"""Points this near a picture's moment are drawn on it."""


@dataclass(frozen=True)
class _Wanted:
    image: str
    frame: int
    peak_s: float
    searcher: Searcher
    action: str


def writers(context: Context, inputs: Inputs, models: Sequence[ModelFile]) -> Steps[list[Delayed]]:
    missing = yield from fetch(
        task(
            _missing_evidence,
            context,
            inputs["points"],
            inputs.get("tokens"),
            inputs["actions"],
            models,
        )
    )
    return tasks(_write_evidence, [(context, *each) for each in missing])


def _missing_evidence(
    context: Context,
    points: Table,
    tokens: Table | None,
    actions: Table,
    models: Sequence[ModelFile],
) -> list[tuple[range, tuple[_Wanted, ...]]]:
    """By the packets that they need, since actions often peak within one group of pictures."""
    searchers = {
        each.fingerprint: Searcher.of(context, {"points": points, "tokens": tokens}, each)
        for each in models
    }
    hits = {
        evidence_of(context.folder, hit): (finding, hit.peak_s)
        for finding in msgspec.convert(actions.notes, list[Finding])
        for hit in (*finding.hits, *finding.near_misses)
    }
    times, wanted = context.video.frame_times(), defaultdict[int, list[_Wanted]](list)
    for image in missing_pictures(context, hits):
        finding, peak_s = hits[image]
        frame = index.frame_at(times, peak_s)
        searcher = searchers[finding.model_fingerprint]
        wanted[frame].append(_Wanted(image, frame, peak_s, searcher, finding.action))
    return [
        (places, tuple(each for frame in frames for each in wanted[frame]))
        for places, frames in context.video.groups_of(wanted)
    ]


def _near(searcher: Searcher, action: str, moment: float) -> Rows:
    moment = min(moment, searcher.stored.covered[1])
    searcher = replace(searcher, floor=math.inf)  # no score is wanted, so none is checked
    return searcher.scan((moment - _SHOWN_S, moment + _SHOWN_S), [action])[action][2]


@timed("evidence")
def _write_evidence(context: Context, places: range, wanted: Sequence[_Wanted]) -> None:
    shown = [(each.frame, _near(each.searcher, each.action, each.peak_s)) for each in wanted]
    drawn = context.video.in_helper("overlay:evidence", context.video.run(places), shown)
    for each, (marked, thumbnail, plain) in zip(wanted, drawn, strict=True):
        files.write(f"{context.request.out}/{unmarked_of(each.image)}", plain, durable=True)
        save_picture(context, each.image, marked, thumbnail)


@dataclass(frozen=True)
class Explanation(Stage):
    """Writes a video, or a still of the strongest moment, with the evidence drawn on it."""

    name = "explanation"
    version = 1
    model: ModelFile
    action: str
    target: str

    @property
    def needs(self) -> Sequence[str]:
        return needs_of([self.model])

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        yield from ()
        return {"scans": scans(context, inputs, self.model, (self.action,))}

    def compute(self, context: Context, inputs: Inputs) -> Finding:
        video, covered, action = context.video, context.covered, self.action
        searcher = Searcher.of(context, inputs, self.model)
        finding, over_time = whole(searcher, inputs["scans"], action, context.request.threshold)
        shown = over_time[int(covered[0] / TICK_S) :], covered
        if self.target.lower().endswith(".mp4"):
            found = joined(
                [searcher.scan(span, [action])[action][2] for span in blocks_of(covered)]
            )
            content = video.in_helper(
                "overlay:video", *video.frames_in(covered), video.footage.size, found, *shown
            )
        else:
            best = max(finding.hits, key=lambda hit: hit.score, default=None)
            moment = (
                best.peak_s if best else max(covered[0], float(over_time.argmax() + 0.5) * TICK_S)
            )
            run, frames = video.frames_in((moment, moment))
            suffix = self.target[self.target.rindex(".") :]
            content = video.in_helper(
                "overlay:still", run, frames[0], _near(searcher, action, moment), *shown, suffix
            )
        own_files.write(self.target, "explanation", content)
        return finding
