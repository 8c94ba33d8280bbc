"""The default method: a frame for every event, further ones for those that vary, or exactly as many as asked."""

import functools
import heapq
import itertools
import math
from collections.abc import Sequence

import numpy as np

from keyreel.core.arrays import Array, Rows, runs, sliced
from keyreel.core.quantiles import percentile
from keyreel.stages.events import spans
from keyreel.stages.keyframes import stretches
from keyreel.stages.keyframes.choice import Choice

_TOO_SHORT_TO_BE_QUIET_S = 2.0
_TURNOVER_PER_FRAME = 4.5  # renewals of the subject's place in the picture
_GOOD_ENOUGH = (0.6, 0.3)
"""The worth of a frame in which an event may be shown beside another: the second if the first exceeds the cap."""
_SAME_POSE_S = 0.7
_FAVOURED = 0.25  # of the best support, for an event to share in a fixed count
_ALIKE = 5.0  # two rows are alike if another is this many times as far from all that are chosen
_MOST_COMPARED = 256  # chosen rows
_PRESENT_SIZE = 0.3  # of the subject's usual size, from which it is in view
_WORTH = np.array(
    [0.5, 0.4, 0.1]
)  # of any row; for the subject being in view; for its being whole and sharp
_RESTING_MASS, _EMPTY_MASS = 0.3, 0.02  # of a row's share of the frames, against 1 for a busy one

Sightings = Sequence[tuple[Array, Array]]


def cap(duration_s: float, sensitivity: float) -> int:
    """It limits further frames of events, never their first."""
    return math.ceil((12 + duration_s / 30) * max(1.0, sensitivity))


def choose(
    signals: Rows,
    sightings: Sightings | None,
    count: int | None,
    sensitivity: float,
    favour: Array | None = None,
    rests: Sequence[int] = (),
) -> Choice:
    """`count` rows, or as many as the content calls for. `favour` is an action's support, 0 to 1.

    `sightings` has the rows of each tracked event with their worth; a matrix has none.
    `rests` are the rows in which one comes to rest.
    """
    times = signals["time"]
    most = cap(times[-1] - times[0], sensitivity)
    if (
        count is None
        and not signals["active"].any()
        and times[-1] - times[0] < _TOO_SHORT_TO_BE_QUIET_S
    ):
        count = 1
    if count is not None:
        events = spans.stays(signals, times)
        chosen = _exactly(count, signals, events, favour)
        if sightings is None and favour is None:
            chosen = _without_repeats(chosen, signals["place"])
    elif sightings is None:
        events = spans.split_at_cuts(spans.bursts(signals, times), signals["jump"], times)
        chosen = _with_further(np.zeros(0, int), events, signals, sensitivity, most, favour)
    else:
        shown = np.zeros(len(times), bool)
        for rows, _ in sightings:
            shown[rows[0] : rows[-1] + 1] = True
        events = runs(shown)
        first = _one_for_each(sightings, most, favour)
        chosen = _with_further(first, events, signals, sensitivity, most, favour)
        chosen = _with_rests(chosen, rests, times, most)
    limits = np.c_[chosen, chosen]
    owner = np.searchsorted(events[:, 0], chosen, "right") - 1
    is_inside = (owner >= 0) & (chosen < events[owner, 1])
    limits[is_inside] = events[owner[is_inside]] - [0, 1]
    return Choice(
        chosen, _saliency(signals) if favour is None else favour, limits, signals["box"][chosen]
    )


def _one_for_each(sightings: Sightings, most: int, favour: Array | None) -> Array:
    """The fewest rows that show every event well. In a crowd, they need show each less well."""
    if favour is not None:
        sightings = [(rows, worth * (0.05 + favour[rows])) for rows, worth in sightings]
    sightings = [(rows, worth / worth.max()) for rows, worth in sightings]
    length = max((rows[-1] + 1 for rows, _ in sightings), default=0)
    for least in _GOOD_ENOUGH:
        good = [(rows[worth >= least], 1 + worth[worth >= least]) for rows, worth in sightings]
        gain, is_chosen = np.zeros(length), np.zeros(length, bool)
        for rows, values in good:
            gain[rows] += values
        ends = np.array([rows[[0, -1]] for rows, _ in good]).reshape(-1, 2)
        is_shown = np.zeros(len(good), bool)
        for event in np.argsort(ends[:, 1], kind="stable"):
            if not is_shown[event]:
                is_chosen[row := good[event][0][gain[good[event][0]].argmax()]] = True
                for other in np.flatnonzero(~is_shown & (ends[:, 0] <= row) & (ends[:, 1] >= row)):
                    if row in good[other][0]:
                        is_shown[other] = True
                        gain[good[other][0]] -= good[other][1]
        if is_chosen.sum() <= most:
            break
    return np.flatnonzero(is_chosen)


def _with_further(
    first: Array, events: Array, signals: Rows, sensitivity: float, most: int, favour: Array | None
) -> Array:
    """Each stretch of events gets a frame if it has none, and more as its subjects move on."""
    has = np.diff(np.searchsorted(first, events), axis=1).ravel()
    turnover = np.array([signals["turnover"][a:b].sum() for a, b in events])
    further = (1 + np.floor(turnover * sensitivity / _TURNOVER_PER_FRAME) - has.clip(min=1)).clip(
        min=0
    )
    room = most - has.clip(min=1).sum()
    shares = _share_out(int(min(further.sum(), max(0, room))), further, further.astype(int)) + (
        has == 0
    )
    chosen = [first]
    for (start, stop), own, share in zip(events, has, shares, strict=True):
        if share:
            part = _weighed(signals, start, stop, favour)
            rows = list(start + stretches.choose(part, own + share))
            for row in first[
                (first >= start) & (first < stop)
            ]:  # each stands for the stretch nearest to it
                rows.remove(min(rows, key=lambda each: abs(each - row)))
            # Where nothing moves, it is not certain that anything is there.
            active = start + np.flatnonzero(signals["active"][start:stop])
            chosen.append(
                active[np.searchsorted(active, rows).clip(max=len(active) - 1)]
                if len(active)
                else np.array(rows)
            )
    return np.unique(np.concatenate(chosen))


def _with_rests(chosen: Array, rests: Sequence[int], times: Array, most: int) -> Array:
    """How a movement ends is what happened: the car is parked, or someone lies on the floor."""
    unshown = (row for row in rests if np.abs(times[chosen] - times[row]).min() > _SAME_POSE_S)
    return np.union1d(
        chosen, np.fromiter(itertools.islice(unshown, max(0, most - len(chosen))), int)
    )


def _exactly(count: int, signals: Rows, events: Array, favour: Array | None) -> Array:
    """One frame to each event, strongest first, and the rest in proportion to what happens in each."""
    strength = np.array([np.sqrt(signals["mass"][a:b]).sum() for a, b in events])
    if favour is not None:
        peaks = np.array([favour[a:b].max() for a, b in events])
        strength = peaks + 1e-3 * strength / (strength.max() + 1e-9)
        events, strength = (each[peaks >= _FAVOURED * peaks.max()] for each in (events, strength))
    parts = [_weighed(signals, start, stop, favour) for start, stop in events]
    shares = np.zeros(len(events), int)
    shares[np.argsort(-strength, kind="stable")[:count]] = 1
    claims = np.array([part["mass"].sum() for part in parts])
    shares += _share_out(count - shares.sum(), claims, events[:, 1] - events[:, 0] - 1)
    found = zip(events[:, 0], parts, shares, strict=True)
    return np.concatenate(
        [start + stretches.choose(part, share) for start, part, share in found if share]
    )


def _without_repeats(chosen: Array, place: Array) -> Array:
    """While two chosen rows are alike and some row is unlike them all, take that in place of one."""
    if len(chosen) > _MOST_COMPARED:
        return chosen
    chosen, place = chosen.copy(), place.astype(np.float32)

    def distances_to(row: int) -> Array:
        return np.asarray(np.linalg.norm(place - place[row], axis=1))

    nearest = functools.reduce(np.minimum, map(distances_to, chosen))
    for _ in range(len(chosen) - 1):
        apart = np.linalg.norm(place[chosen, None] - place[chosen], axis=2) + np.diag(
            np.full(len(chosen), np.inf)
        )
        if nearest.max() <= _ALIKE * apart.min():
            break
        chosen[apart.min(axis=1).argmin()] = farthest = int(nearest.argmax())
        nearest = np.minimum(nearest, distances_to(farthest))
    return np.sort(chosen)


def _saliency(signals: Rows) -> Array:
    """On one scale for all videos: 1 where a quarter of the picture moves, or all is renewed."""
    if signals["box"].any() or not signals["active"].any():
        return np.asarray(np.sqrt(signals["mass"] * signals["active"] / 192).clip(max=1))
    return np.asarray(signals["turnover"] / (signals["turnover"].max() + 1e-9))


def _weighed(signals: Rows, start: int, stop: int, favour: Array | None) -> Rows:
    """Each row's worth as a key-frame and its mass, relative to the event's own subject."""
    event = sliced(signals, slice(start, stop))
    size = event["subject"] / (percentile(event["subject"], 75) + 1e-6)
    busy = event["mass"] / (percentile(event["mass"], 90) + 1)
    present = (size / _PRESENT_SIZE).clip(max=1)
    worth = _WORTH @ [np.ones(len(size)), present, size.clip(max=1) * event["view"]]
    mass = _RESTING_MASS * present + busy.clip(max=2) + _EMPTY_MASS
    if favour is not None:
        worth, mass = worth * (0.4 + 0.6 * favour[start:stop]), mass * (0.1 + favour[start:stop])
    return {"worth": worth, "mass": mass, "jump": event["jump"], "place": event["place"]}


def _share_out(count: int, claims: Array, room: Array) -> Array:
    """Further frames in proportion to claims (Sainte-Laguë's method), for events that have one already."""
    shares = np.zeros(len(claims), int)
    queue = [(-claim / 1.5, event) for event, claim in enumerate(claims)]
    heapq.heapify(queue)
    while count and queue:
        _, event = heapq.heappop(queue)
        if shares[event] < room[event]:
            shares[event] += 1
            count -= 1
            heapq.heappush(queue, (-claims[event] / (shares[event] + 1.5), event))
    return shares
