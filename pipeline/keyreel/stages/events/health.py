"""Telling a dead camera from a quiet one: footage that is black, covered or frozen."""

import numpy as np
import xxhash

from keyreel.core.arrays import Array, Rows, runs
from keyreel.core.columns import State
from keyreel.core.records import Blackout

_FLAT = 4.0  # grey levels of spread in a picture that shows nothing
_DARK = 30
_FLAT_EDGES, _UNEVEN_EDGES = 0.02, 0.01  # shares of the cells, in a blank picture
_BLANK_S, _FROZEN_S, _SHORTEST_S = 10.0, 60.0, 2.0
_LIVE, _BLACK, _COVERED = range(3)


def observe(look: Array, motion: Array, watched: Array) -> Rows:
    """Per row: whether the picture is blank, and a hash of it, both without any burned-in clock."""
    cells = watched if watched.any() else ~watched
    seen = look[:, cells]
    low, high = np.sort(seen, axis=1)[:, [seen.shape[1] // 20, -1 - seen.shape[1] // 20]].T
    grid = look.astype(np.int16)
    edges = (np.abs(np.diff(grid, 2, axis=2)) > 2 * _FLAT)[:, cells[:, 1:-1]].sum(axis=1)
    # Cloth may be lit as unevenly as a scene, but has no edges at all.
    blank = edges < np.where(high - low < 10 * _FLAT, _FLAT_EDGES, _UNEVEN_EDGES) * cells.sum()
    pictures = np.ascontiguousarray(np.hstack([seen, motion[:, cells]]))
    return {
        "blank": np.where(blank, np.where(high < _DARK, _BLACK, _COVERED), _LIVE).astype(np.uint8),
        "hash": np.array([xxhash.xxh3_64_intdigest(row.data) for row in pictures], np.uint64),
    }


def blackouts(rows: Rows, times: Array, state: Array, key_times: Array) -> tuple[Blackout, ...]:
    """`rows` is what `observe` gave, with "active"; `key_times` are those of the I-frames."""
    ends = np.r_[times[1:], 2 * times[-1] - times[max(0, len(times) - 2)]]
    whole, still = ends[-1] - times[0], (state < State.DAMAGED) & ~rows["active"]

    def lasting(mask: Array, usual_s: float) -> list[tuple[float, float]]:
        spans = [(round(float(times[a]), 3), round(float(ends[b - 1]), 3)) for a, b in runs(mask)]
        return [(a, b) for a, b in spans if b - a >= max(_SHORTEST_S, min(usual_s, whole / 3))]

    found = [
        Blackout("black", *span) for span in lasting(still & (rows["blank"] == _BLACK), _BLANK_S)
    ]
    found += [
        Blackout("covered", *span)
        for span in lasting(still & (rows["blank"] == _COVERED), _BLANK_S)
    ]
    # An encoder repeats a still scene exactly, but a live sensor's noise renews every I-frame.
    repeated = np.ones(len(times), bool)
    repeated[np.unique(rows["hash"], return_index=True)[1]] = False
    found += [
        Blackout("frozen", start, end)
        for start, end in lasting(still & repeated & (rows["blank"] == _LIVE), _FROZEN_S)
        if np.count_nonzero((key_times > start) & (key_times < end)) >= 3
    ]
    return tuple(sorted(found, key=lambda blackout: blackout.start_s))
