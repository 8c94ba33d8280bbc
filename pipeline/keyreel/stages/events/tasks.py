"""From a video's stored motion to its events."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from dask.delayed import Delayed

from keyreel.core import grid
from keyreel.core.arrays import Rows, joined, sliced
from keyreel.core.records import Blackout, Event
from keyreel.core.steps import tasks
from keyreel.core.timing import timed
from keyreel.stages.context import Context
from keyreel.stages.events import health, signals, spans
from keyreel.stages.request import Request
from keyreel.store.table import Table
from keyreel.video import index

_BLOCK_ROWS = 1500


@dataclass(frozen=True)
class Detection:
    signals: Rows
    events: tuple[Event, ...] = ()
    blackouts: tuple[Blackout, ...] = ()


def observations(context: Context, motion: Any) -> list[Delayed]:
    """The signals of each block of rows."""
    rows = context.rows["motion"]
    edges = np.linspace(0, rows, 1 + max(1, round(rows / _BLOCK_ROWS))).astype(int).tolist()
    return tasks(observe, [(motion, range(a, b), context.request) for a, b in pairwise(edges)])


@timed("events")
def observe(motion: Table, rows: range, request: Request) -> Rows:
    assert request.summary is not None
    halo = int(signals.HALO_S * request.summary.rate) + 2
    start = max(0, rows.start - halo)
    block = motion.rows("features", "quality", "time", "state", start=start, stop=rows.stop + halo)
    watched = grid.watched_cells(*request.regions)
    found = signals.from_activity(block, watched, request.summary.sensitivity)
    found |= {name: block[name] for name in ("time", "state")}
    return sliced(found, slice(rows.start - start, rows.stop - start))


def detect(context: Context, motion: Table, blocks: list[Rows]) -> Detection:
    found, packets = joined(blocks), context.video.packets.read("packets")
    key_times = index.frame_times(packets[index.flagged(packets, index.Flag.KEY)])
    return Detection(
        found,
        spans.described(found, motion.read("frame"), context.covered[1]),
        health.blackouts(found, found["time"], found["state"], key_times),
    )
