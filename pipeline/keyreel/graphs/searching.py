"""Searching one video's stored points for a model's actions, with the evidence for each hit."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from keyreel import files
from keyreel.columns import Array, Column, Rows, joined
from keyreel.errors import PassingError
from keyreel.graphs import decoding, pictures
from keyreel.graphs.decoding import Described, Video
from keyreel.graphs.job import Job
from keyreel.graphs.plans import Plan, Task, fetch, fetch_all, keep
from keyreel.graphs.pointsets import POINTS as POINTS
from keyreel.graphs.pointsets import StoredPoints
from keyreel.graphs.summaries import Material
from keyreel.graphs.timing import timed
from keyreel.records import EXPLANATION_MARK, Finding, Hit, Interval, thumbnail_of
from keyreel.retrieval import search
from keyreel.retrieval.model import Model
from keyreel.retrieval.search import TICK_S, Windows
from keyreel.store import models, table
from keyreel.store.matrix import Matrix

_BLOCK_S = 300.0
_SHOWN_S = 0.5
"""Points this near a picture's moment are drawn on it."""


@functools.lru_cache(maxsize=4)
def _model(path: str, digest: str) -> Model:
    content = files.read(path) or b""
    if files.digest(content) != digest:
        raise PassingError(f"The model {path} is missing or has changed. Run again.")
    return models.parse(content, path)


@dataclass(frozen=True)
class Searcher:
    """One model on one video's points."""

    stored: StoredPoints
    path: str
    digest: str

    @property
    def model(self) -> Model:
        return _model(self.path, self.digest)

    def windows(self, action: str) -> Windows:
        return Windows.over(self.stored.covered, self.model.quality[action].window_s)

    def blocks(self) -> list[Interval]:
        start, end = self.stored.covered
        return [
            (at, at + _BLOCK_S)
            for at in np.arange(start // _BLOCK_S * _BLOCK_S, end, _BLOCK_S).tolist()
        ]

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


@timed("search")
def _scan_block(searcher: Searcher, span: Interval, actions: tuple[str, ...]) -> _Block:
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


def _whole(searcher: Searcher, blocks: list[_Block], action: str) -> tuple[Finding, Array]:
    """One action's finding, and its support for each tick from the start of the video."""
    windows, end = searcher.windows(action), searcher.stored.covered[1]
    scores = np.zeros(windows.count)
    for which, values, _ in (block[action] for block in blocks):
        scores[which.start : which.stop] = values
    before = np.zeros(round(searcher.blocks()[0][0] / TICK_S))
    over_time = np.concatenate([before, *(block[action][2] for block in blocks)])[
        : math.ceil(end / TICK_S)
    ]
    hits = search.hits(windows, scores, over_time, end)
    return Finding(
        action=action, score=round(float(scores.max()), 4), detected=bool(hits), hits=hits
    ), over_time


def _scans(searcher: Searcher, actions: Sequence[str]) -> list[Task]:
    return [Task(_scan_block, searcher, span, tuple(actions)) for span in searcher.blocks()]


def findings(job: Job, seen: Described) -> Plan[tuple[Finding, ...]]:
    order, stored = job.order, StoredPoints.of(seen, job.order.camera)
    searchers = [
        (Searcher(stored, each.copy_in(order.out), each.digest), each.actions)
        for each in order.models or ()
    ]
    fingerprint = files.digest(stored.table.fingerprint, order.action_recipe())
    saved = yield from fetch(Task(table.find, f"{job.group}/actions", (), fingerprint))
    if saved is None:
        scans = [_scans(searcher, actions) for searcher, actions in searchers]
        saving = Task(_save, job, fingerprint, tuple(searchers), scans)
        saved = yield from fetch(saving, [task for each in scans for task in each], 0.03)
    found = msgspec.convert(saved.notes, tuple[Finding, ...])
    by_action = {action: searcher for searcher, actions in searchers for action in actions}
    present = set((yield from fetch(Task(files.names_in, f"{order.out}/stills/{job.slug}"))))
    missing = [
        Task(_write_evidence, seen.video, by_action[finding.action], finding.action, hit, order.out)
        for finding in found
        for hit in finding.hits
        if not {path.rpartition("/")[2] for path in (hit.image, thumbnail_of(hit.image))} <= present
    ]
    yield from fetch_all(missing, 0.02)
    return found


def _save(
    job: Job,
    fingerprint: str,
    searchers: Sequence[tuple[Searcher, Sequence[str]]],
    scans: list[list[_Block]],
) -> table.Table:
    found, curves = [], []
    for (searcher, actions), blocks in zip(searchers, scans, strict=True):
        for action in actions:
            finding, over_time = _whole(searcher, blocks, action)
            names = (
                files.digest(job.source.size, searcher.digest, action, hit) for hit in finding.hits
            )
            hits = (
                replace(hit, image=f"stills/{job.slug}/hit-{name}.jpg")
                for hit, name in zip(finding.hits, names, strict=True)
            )
            found.append(replace(finding, hits=tuple(hits)))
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
    return table.Layout(f"{job.group}/actions", columns, len(curves[0]), "step").save(
        fingerprint, rows, found
    )


def _near(searcher: Searcher, action: str, moment: float) -> Rows:
    moment = min(moment, searcher.stored.covered[1])
    return searcher.scan((moment - _SHOWN_S, moment + _SHOWN_S), [action])[action][2]


@timed("stills")
def _write_evidence(video: Video, searcher: Searcher, action: str, hit: Hit, out: str) -> None:
    run, frames = video.frames_in((hit.peak_s, hit.peak_s))
    (pair,) = video.in_helper(
        "overlay:evidence", run, frames[0], _near(searcher, action, hit.peak_s)
    )
    pictures.save_picture(f"{out}/{hit.image}", *pair)


def explain(path: str, digest: str, action: str, target: str, job: Job) -> Plan[Finding]:
    """Write a video, or a still of the strongest moment, with the evidence drawn on it."""
    seen = yield from decoding.described(job, [POINTS])
    searcher = Searcher(StoredPoints.of(seen, job.order.camera), path, digest)
    scans = _scans(searcher, [action])
    finding: Finding = yield from fetch(
        Task(_write_explanation, seen.video, searcher, scans, action, target), scans
    )
    return finding


def _write_explanation(
    video: Video, searcher: Searcher, blocks: list[_Block], action: str, target: str
) -> Finding:
    finding, over_time = _whole(searcher, blocks, action)
    covered = searcher.stored.covered
    shown = over_time[int(covered[0] / TICK_S) :], covered
    if target.lower().endswith(".mp4"):
        found = joined([searcher.scan(span, [action])[action][2] for span in searcher.blocks()])
        content = video.in_helper(
            "overlay:video", *video.frames_in(covered), video.footage.size, found, *shown
        )
    else:
        best = max(finding.hits, key=lambda hit: hit.score, default=None)
        moment = best.peak_s if best else max(covered[0], float(over_time.argmax() + 0.5) * TICK_S)
        run, frames = video.frames_in((moment, moment))
        content = video.in_helper(
            "overlay:still",
            run,
            frames[0],
            _near(searcher, action, moment),
            *shown,
            target[target.rindex(".") :],
        )
    with files.replacing(target) as file:
        file.writelines(content)
        file.write(EXPLANATION_MARK)
    return finding


def favour(job: Job, material: Material) -> Plan[Any]:
    """Keep the support of the summary's action for each row of its features, 0 to 1."""
    order = job.order
    assert order.favoured and order.summary and order.summary.action and material.seen
    searcher = Searcher(
        StoredPoints.of(material.seen, order.camera),
        order.favoured.copy_in(order.out),
        order.favoured.digest,
    )
    scans = _scans(searcher, [order.summary.action])
    (kept,) = yield from keep(
        [Task(_favour, searcher, scans, order.summary.action, material.matrix)], scans
    )
    return kept


def _favour(searcher: Searcher, blocks: list[_Block], action: str, matrix: Matrix) -> Array:
    finding, over_time = _whole(searcher, blocks, action)
    smooth = np.convolve(over_time, np.hanning(9))[4:-4].clip(min=0)
    times = matrix.timeline()["time"]
    support = smooth[(times / TICK_S).astype(int).clip(max=len(smooth) - 1)]
    weights = np.full(len(times), 0.2 if finding.hits else 1.0)
    for hit in finding.hits:
        weights[slice(*np.searchsorted(times, (hit.start_s, hit.end_s)))] = 1
    return np.asarray(support * weights / ((support * weights).max() or 1))
