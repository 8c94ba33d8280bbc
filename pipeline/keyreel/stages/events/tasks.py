"""From a video's foreground to its events."""

import functools
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from dask.delayed import Delayed

from keyreel.core import grid
from keyreel.core.arrays import Array, Rows, joined, sliced
from keyreel.core.quantiles import percentile
from keyreel.core.records import Blackout, Event
from keyreel.core.steps import tasks
from keyreel.core.timing import timed
from keyreel.stages.context import Context
from keyreel.stages.events import health, signals, tracks, views
from keyreel.stages.events.evidence import Look
from keyreel.stages.events.pieces import subjects
from keyreel.stages.events.subjects import Subject
from keyreel.stages.events.tracks import AREA, BOX, MASS, ROW
from keyreel.stages.foreground.tasks import read_scores
from keyreel.stages.request import Request
from keyreel.store.table import Table
from keyreel.video import index

_BLOCK_ROWS = 1500
_TRACK_STEP_S, _MOST_TRACK_POINTS = 1.0, 120
_CUT_OFF = 0.4  # the worth of a view of a subject at the picture's edge
_PAUSE_S, _STOPPED_S = 10.0, 0.5  # without motion: within an event, and before the video ends
_VIEW_EVIDENCE = 1.0
_SENSITIVITY_POWER = 0.7  # below 1, because it also lowers the evidence that a subject needs


@dataclass(frozen=True)
class Detection:
    signals: Rows
    events: tuple[Event, ...] = ()
    sightings: tuple[tuple[Array, Array], ...] | None = None
    """For each event, the rows that show it, and how well: 1 at best."""
    blackouts: tuple[Blackout, ...] = ()
    ends: tuple[str, str] = ("", "")
    rests: tuple[int, ...] = ()
    """The rows in which a subject comes to rest."""


def observations(context: Context, motion: Any, foreground: Any) -> list[Delayed]:
    rows = context.rows["motion"]
    edges = np.linspace(0, rows, 1 + max(1, round(rows / _BLOCK_ROWS))).astype(int).tolist()
    return tasks(
        observe, [(motion, foreground, range(a, b), context.request) for a, b in pairwise(edges)]
    )


@timed("events")
def observe(motion: Table, foreground: Table, rows: range, request: Request) -> tuple[Rows, Array]:
    """The signals and the blobs of a block of rows."""
    assert request.summary is not None
    halo = int(signals.HALO_S * request.summary.rate) + 2
    start, stop = max(0, rows.start - halo), rows.stop + halo
    block = motion.rows("features", "quality", "time", "state", start=start, stop=stop)
    scores = read_scores(foreground, start, stop) * grid.watched_cells(*request.regions)
    table, mask = tracks.blobs(scores, request.summary.sensitivity**_SENSITIVITY_POWER)
    found = signals.from_activity(block, mask) | {name: block[name] for name in ("time", "state")}
    table[:, ROW] += start
    is_own = (table[:, ROW] >= rows.start) & (table[:, ROW] < rows.stop)
    return sliced(found, slice(rows.start - start, rows.stop - start)), table[is_own]


def detect(context: Context, motion: Table, blocks: list[tuple[Rows, Array]]) -> Detection:
    assert context.request.summary is not None
    found, table = (
        joined([rows for rows, _ in blocks]),
        np.concatenate([blobs for _, blobs in blocks]),
    )
    times, look = found["time"], _look_of(motion)
    turns, is_turning = views.turns(found["steady"], times, look), np.zeros(len(times), bool)
    turns = [each for each in turns if not found["blank"][[each.before[-1], each.after[0]]].any()]
    for turn in turns:
        is_turning[turn.before[-1] : turn.after[0]] = True
    table = table[~is_turning[table[:, ROW].astype(int)]]
    seen = subjects(
        tracks.follow(table, times), times, look, 1 / context.request.summary.sensitivity
    )
    seen = sorted([*seen, *_views_to_show(turns, seen, found)], key=lambda each: each.rows[0])
    found["active"] = np.zeros(len(times), bool)
    for subject in seen:
        found["active"][subject.rows] = True
    sightings = tuple((each.rows, _worth(each, found["sharpness"])) for each in seen)
    frames, edges = motion.read("frame"), np.r_[times, context.covered[1]].round(6)
    packets = context.video.packets.read("packets")
    key_times = index.frame_times(packets[index.flagged(packets, index.Flag.KEY)])
    turned = (
        Blackout("turned", *times[[t.before[-1], t.after[0]]].round(3).tolist()) for t in turns
    )
    return Detection(
        found,
        tuple(
            _event(each, worth, frames, edges)
            for each, (_, worth) in zip(seen, sightings, strict=True)
        ),
        sightings,
        (*health.blackouts(found, times, found["state"], key_times), *turned),
        (_thumbprint(look(0)), _thumbprint(look(len(times) - 1))),
        tuple(row for each in seen for row in _rests(each, times)),
    )


def _rests(subject: Subject, times: Array) -> list[int]:
    """Its last rows of motion before a long pause, and before it stays for good."""
    rows = subject.rows
    stays = subject.stays and times[rows[-1]] + _STOPPED_S < times[-1]
    return list(rows[np.r_[np.diff(times[rows]) >= _PAUSE_S, stays]].tolist())


def _look_of(motion: Table) -> Look:
    step = motion.array("features").chunk_rows

    @functools.lru_cache(maxsize=6)  # a resting subject is looked at in five rows
    def chunk(number: int) -> Array:
        return motion.read("features", number * step, (number + 1) * step)

    return lambda row: chunk(row // step)[row % step, : grid.CELLS].reshape(grid.GRID)


def _views_to_show(turns: list[views.Turn], seen: list[Subject], found: Rows) -> list[Subject]:
    """The picture before and after a turn, and one from a moving camera, unless a subject shows it already."""
    stretches = [each for turn in turns for each in (turn.before, turn.after)]
    stretches += views.moving(found["steady"], found["time"])
    shown = np.zeros(len(found["time"]), bool)
    for subject in seen:
        shown[subject.rows] = True
    whole = (0, 0, *grid.GRID[::-1], grid.CELLS, 1, 0, 0)
    return [
        Subject(np.array([(rows[len(rows) // 2], *whole)], float), _VIEW_EVIDENCE)
        for rows in dict.fromkeys(stretches)
        if not shown[rows.start : rows.stop].any()
    ]


def _worth(subject: Subject, sharpness: Array) -> Array:
    """For each of its rows, how whole, sharp and large it is there."""
    blobs, sharp = subject.blobs, sharpness[subject.rows] + 1e-6
    is_whole = (blobs[:, BOX] > 0)[:, :2].all(axis=1) & (
        blobs[:, BOX][:, 2:] < grid.GRID[::-1]
    ).all(axis=1)
    size = np.sqrt(blobs[:, AREA] * blobs[:, MASS])
    size = np.minimum(
        size, np.convolve(np.pad(size, 1, "edge"), np.ones(3) / 3, "valid")
    )  # not a lone burst
    worth = size * np.where(is_whole, 1, _CUT_OFF) * (sharp / percentile(sharp, 75)).clip(max=1)
    return np.asarray(worth / worth.max())


def _event(subject: Subject, worth: Array, frames: Array, edges: Array) -> Event:
    rows, best = subject.rows, int(worth.argmax())
    start_s, end_s = edges[rows[0]].item(), edges[rows[-1] + 1].item()
    step_s = max(_TRACK_STEP_S, (end_s - start_s) / _MOST_TRACK_POINTS)
    marks = np.flatnonzero(np.diff(edges[rows] // step_s, prepend=-1))
    return Event(
        id=f"{frames[rows[0]]} {subject.blobs[0, BOX]}",
        start_s=start_s,
        end_s=end_s,
        frame=int(frames[rows[best]]),
        time_s=edges[rows[best]].item(),
        confidence=round(subject.evidence / (subject.evidence + 2), 2),
        box=grid.as_shares(subject.blobs[best, BOX]),
        track=tuple(subject.path(edges, np.unique([*marks, best, len(rows) - 1]))),
        stays=subject.stays,
    )


def _thumbprint(look: Array) -> str:
    return bytes(look.reshape(6, 4, 8, 4).mean(axis=(1, 3)).astype(np.uint8)).hex()
