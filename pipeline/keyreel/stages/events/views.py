"""Noticing that the camera was turned, or is not fixed at all."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from keyreel.core.arrays import Array, runs
from keyreel.stages.events.evidence import Look

_EDGE = 0.06  # step of log luminance between neighbouring cells
_EDGE_LEVELS = 6.0  # of grey, which is an edge too, however bright the picture
_FEWEST_EDGES = 60
_KEPT = 0.5  # of an edge's own strength, by which it may differ
_STEADY_SHARE, _OTHER_VIEW_SHARE = 0.5, 0.33  # of the edges, that are kept
_STEADY_S, _SHORTEST_VIEW_S, _MOVING_S = 0.5, 1.0, 4.0


@dataclass(frozen=True)
class Turn:
    """From the last row of one view to the first of the next."""

    before: range
    after: range


def kept_edges(before: Array, after: Array) -> Array:
    """The share of edges that pictures have in common; NaN where one of them has too few to tell."""
    first, second = _edges(before), _edges(after)
    shares, usual = [], np.minimum(*(each.mean(axis=(-2, -1)) for each in (before, after)))
    faintest = np.minimum(_EDGE, _EDGE_LEVELS / (usual + 16))[..., None]
    for own, other in ((first, second), (second, first)):
        is_edge = np.abs(own) > faintest
        count = is_edge.sum(axis=-1)
        kept = (
            is_edge & (own * other > _KEPT * own * own) & (np.abs(other) < np.abs(own) / _KEPT)
        ).sum(axis=-1)
        shares.append(np.where(count >= _FEWEST_EDGES, kept / count.clip(min=1), np.nan))
    return np.asarray(np.maximum(*shares))


def _edges(look: Array) -> Array:
    level = np.log(look + np.float32(16))
    steps = (np.diff(level, axis=axis).reshape(*look.shape[:-2], -1) for axis in (-1, -2))
    return np.concatenate(list(steps), axis=-1)


def is_steady(look: Array, times: Array) -> Array:
    """By row, whether the view is that of half a second before."""
    earlier = (np.searchsorted(times, times - _STEADY_S, "right") - 1).clip(min=0)
    changed = cv2.absdiff(*(each.reshape(len(look), -1) for each in (look[earlier], look))) > 1
    rows, steady = (
        np.flatnonzero(changed.sum(axis=1) >= _FEWEST_EDGES / 8),
        np.ones(len(look), bool),
    )
    if len(rows):  # a few cells cannot hold half the edges
        steady[rows] = ~(kept_edges(look[earlier[rows]], look[rows]) < _STEADY_SHARE)
    return steady


def turns(steady: Array, times: Array, look: Look) -> list[Turn]:
    views = [
        range(a, b) for a, b in runs(steady).tolist() if times[b - 1] - times[a] >= _SHORTEST_VIEW_S
    ]
    return [
        Turn(a, b)
        for a, b in pairwise(views)
        if kept_edges(look(a[-1]), look(b[0])) < _OTHER_VIEW_SHARE
    ]


def moving(steady: Array, times: Array) -> list[range]:
    """The stretches in which the view hardly rests, as when the camera is carried."""
    resting = np.zeros(len(steady), bool)
    for start, stop in runs(steady):
        resting[start:stop] = times[stop - 1] - times[start] >= _SHORTEST_VIEW_S
    return [range(a, b) for a, b in runs(~resting).tolist() if times[b - 1] - times[a] >= _MOVING_S]
