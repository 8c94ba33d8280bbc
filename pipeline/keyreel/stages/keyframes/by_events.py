"""The default method: find the events, share the frames out among them, and choose within each."""

import heapq
import math

import numpy as np

from keyreel.core.arrays import Array, Rows, sliced
from keyreel.stages.events import spans
from keyreel.stages.keyframes import stretches
from keyreel.stages.keyframes.choice import Choice

_TOO_SHORT_TO_BE_QUIET_S = 2.0
_TURNOVER_PER_FRAME = 4.5
_FAVOURED = 0.25  # of the best support, for an event to share in a fixed count


def cap(duration_s: float, sensitivity: float) -> int:
    return math.ceil((12 + duration_s / 30) * max(1.0, sensitivity))


def choose(
    signals: Rows, times: Array, count: int | None, sensitivity: float, favour: Array | None = None
) -> Choice:
    """`count` rows, or as many as the content calls for. `favour` is an action's support, 0 to 1."""
    left_out = 0
    if (
        count is None
        and not signals["active"].any()
        and times[-1] - times[0] < _TOO_SHORT_TO_BE_QUIET_S
    ):
        count = 1
    if count is None:
        events = spans.events(signals, times)
        turnover = np.array([signals["turnover"][a:b].sum() for a, b in events])
        wanted = 1 + np.floor(turnover * sensitivity / _TURNOVER_PER_FRAME)
        count = min(int(wanted.sum()), cap(times[-1] - times[0], sensitivity))
        left_out = max(0, len(events) - count)
    else:
        events = spans.stays(signals, times)
        wanted = None
        if favour is not None and favour.any():
            peaks = np.array([favour[a:b].max() for a, b in events])
            events = events[peaks >= _FAVOURED * peaks.max()]

    parts = [
        _weighed(sliced(signals, slice(a, b)), None if favour is None else favour[a:b])
        for a, b in events
    ]
    claims = np.array([part["mass"].sum() for part in parts]) if wanted is None else wanted
    strength = np.array([np.sqrt(signals["mass"][a:b]).sum() for a, b in events])
    if favour is not None:
        peaks = np.array([favour[a:b].max() for a, b in events])
        strength = peaks + 1e-3 * strength / (strength.max(initial=0) + 1e-9)
    shares = _share_out(count, claims, strength, events[:, 1] - events[:, 0])
    rows = [
        a + stretches.choose(part, share)
        for (a, _), part, share in zip(events, parts, shares, strict=True)
        if share
    ]
    chosen = np.concatenate([np.zeros(0, int), *rows])
    limits = np.repeat(events - [0, 1], shares, axis=0)
    saliency = _saliency(signals) if favour is None else favour
    return Choice(chosen, saliency, limits, signals["box"][chosen], events_left_out=left_out)


def _saliency(signals: Rows) -> Array:
    """On one scale for all videos: 1 where a quarter of the picture moves, or all is renewed."""
    if signals["box"].any() or not signals["active"].any():
        return np.asarray(np.sqrt(signals["mass"] * signals["active"] / 192).clip(max=1))
    return np.asarray(signals["turnover"] / (signals["turnover"].max() + 1e-9))


def _weighed(event: Rows, favour: Array | None) -> Rows:
    """Each row's worth as a key-frame and its mass, relative to the event's own subject."""
    size = event["subject"] / (np.percentile(event["subject"], 75) + 1e-6)
    busy = event["mass"] / (np.percentile(event["mass"], 90) + 1)
    present = (size / 0.3).clip(max=1)
    worth = 0.5 + 0.4 * present + 0.1 * size.clip(max=1) * event["view"]
    mass = 0.3 * present + busy.clip(max=2) + 0.02
    if favour is not None:
        worth, mass = worth * (0.4 + 0.6 * favour), mass * (0.1 + favour)
    return {"worth": worth, "mass": mass, "jump": event["jump"], "place": event["place"]}


def _share_out(count: int, claims: Array, strength: Array, room: Array) -> Array:
    """One frame to each event, strongest first, and then the rest in proportion to their claims."""
    shares = np.zeros(len(claims), int)
    shares[np.argsort(-strength, kind="stable")[:count]] = 1
    queue = [(-claim / 1.5, event) for event, claim in enumerate(claims)]
    heapq.heapify(queue)
    left = count - shares.sum()
    while left and queue:
        _, event = heapq.heappop(queue)
        if shares[event] < room[event]:
            shares[event] += 1
            left -= 1
            heapq.heappush(queue, (-claims[event] / (shares[event] + 0.5), event))
    return shares
