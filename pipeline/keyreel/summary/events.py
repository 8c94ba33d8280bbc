"""The default method: find the events, share the frames out among them, and choose within each."""

import heapq
import itertools
import math

import numpy as np

from keyreel.columns import Array, Rows, runs, sliced
from keyreel.summary import stretches
from keyreel.summary.choice import Choice

_PAUSE_S = 1.5  # motion that resumes within this is the same burst, unless the scene emptied
_FAINT_CELLS = 16  # something this small drops in and out of sight
_STEP_OUT_S = 2.0  # a subject that is out of view for no longer has not left
_TOO_SHORT_TO_BE_QUIET_S = 2.0
_LONGEST_STAY_S = 300.0
_TURNOVER_PER_FRAME = 4.5
_CLEAR_CUT = 1.0
_SHORTEST_SHOT_S = 0.35
_FAVOURED = 0.25  # of the best support, for an event to share in a fixed count


def cap(duration_s: float, sensitivity: float) -> int:
    return math.ceil((12 + duration_s / 30) * max(1.0, sensitivity))


def choose(
    signals: Rows, times: Array, count: int | None, sensitivity: float, favour: Array | None = None
) -> Choice:
    """`count` rows, or as many as the content calls for. `favour` is an action's support, 0 to 1."""
    bursts = _bursts(signals, times)
    left_out = 0
    if count is None and not len(bursts) and times[-1] - times[0] < _TOO_SHORT_TO_BE_QUIET_S:
        count = 1
    if count is None:
        events = _split_at_cuts(_without_fidgets(bursts, signals, times), signals["jump"], times)
        turnover = np.array([signals["turnover"][a:b].sum() for a, b in events])
        wanted = 1 + np.floor(turnover * sensitivity / _TURNOVER_PER_FRAME)
        count = min(int(wanted.sum()), cap(times[-1] - times[0], sensitivity))
        left_out = max(0, len(events) - count)
    else:
        events = _stays(bursts, signals, times) if len(bursts) else np.array([[0, len(times)]])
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


def _joined(spans: Array, bridged: Array) -> Array:
    """Neighbouring spans made one, where `bridged` holds for the gap between them."""
    return np.asarray(np.c_[spans[np.r_[True, ~bridged], 0], spans[np.r_[~bridged, True], 1]])


def _bursts(signals: Rows, times: Array) -> Array:
    active = signals["active"]
    # A row is active for differing from the one before, so that one belongs to the burst too.
    spans = runs(active | np.r_[active[1:], False])
    if len(spans) < 2:
        return spans
    pauses = times[spans[1:, 0]] - times[spans[:-1, 1] - 1]
    faint = np.array([signals["mass"][a:b].max() for a, b in spans]) < _FAINT_CELLS
    same_subject = _subject_stays(spans, signals, times) | faint[1:] | faint[:-1]
    return _joined(spans, (pauses <= _PAUSE_S) & same_subject)


def _subject_stays(bursts: Array, signals: Rows, times: Array) -> Array:
    """For each gap between bursts, whether the subject of the earlier one is still in view."""
    subject = signals["subject"]
    return np.array(
        [
            times[resume] - times[pause] <= _LONGEST_STAY_S
            and np.percentile(subject[pause - 1 : resume + 1], 10)
            > 0.25 * np.percentile(subject[start:pause], 75)
            for (start, pause), (resume, _) in itertools.pairwise(bursts)
        ],
        bool,
    )


def _without_fidgets(bursts: Array, signals: Rows, times: Array) -> Array:
    """A subject that was shown arriving earns no new frame by stirring in place."""
    if len(bursts) < 2:
        return bursts
    stays, kept, place = _subject_stays(bursts, signals, times), [], np.zeros(4)
    for number, (start, stop) in enumerate(bursts):
        box = _enclosing(signals["box"][start:stop])
        in_place = (box[:2] >= place[:2] - 3).all() and (box[2:] <= place[2:] + 3).all()
        if not (
            number and stays[number - 1] and in_place and not signals["travel"][start:stop].any()
        ):
            kept.append(number)
            settling = start + np.flatnonzero(signals["travel"][start:stop])[-5:]
            place = _enclosing(
                signals["box"][settling[0] if len(settling) else max(start, stop - 5) : stop]
            )
    return np.asarray(bursts[kept])


def _enclosing(boxes: Array) -> Array:
    boxes = boxes[boxes.any(axis=1)].astype(int)
    return np.asarray(
        np.r_[boxes[:, :2].min(axis=0, initial=99), boxes[:, 2:].max(axis=0, initial=-99)]
    )


def _stays(bursts: Array, signals: Rows, times: Array) -> Array:
    """Bursts joined across the pauses in which their subject stays, since resting is an activity."""
    brief = times[bursts[1:, 0]] - times[bursts[:-1, 1] - 1] <= _STEP_OUT_S
    return _joined(bursts, brief | _subject_stays(bursts, signals, times))


def _split_at_cuts(events: Array, jump: Array, times: Array) -> Array:
    pieces: list[tuple[int, int]] = []
    for start, stop in events:
        for cut in start + np.flatnonzero(jump[start:stop] > _CLEAR_CUT):
            # What precedes a cut has been shown already, unless it is the opening shot.
            if cut > start and (times[cut] - times[start] >= _SHORTEST_SHOT_S or not pieces):
                pieces.append((start, cut))
            start = cut
        pieces.append((start, stop))
    return np.array(pieces, int).reshape(-1, 2)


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
