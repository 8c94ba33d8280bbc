"""The stretches of rows in which something happens."""

import itertools

import numpy as np

from keyreel.core import grid
from keyreel.core.arrays import Array, Rows, runs
from keyreel.core.records import Event

_PAUSE_S = 1.5  # motion that resumes within this is the same burst, unless the scene emptied
_FAINT_CELLS = 16  # something this small drops in and out of sight
_STEP_OUT_S = 2.0  # a subject that is out of view for no longer has not left
_LONGEST_STAY_S = 300.0
_CLEAR_CUT = 1.0
_SHORTEST_SHOT_S = 0.35


def events(signals: Rows, times: Array) -> Array:
    """Each event's first row and the one past its last."""
    bursts = _bursts(signals, times)
    return _split_at_cuts(_without_fidgets(bursts, signals, times), signals["jump"], times)


def described(signals: Rows, frames: Array, end_s: float) -> tuple[Event, ...]:
    times, found = np.r_[signals["time"], end_s].round(6).tolist(), []
    for start, stop in events(signals, signals["time"]).tolist():
        best = start + int((signals["subject"] * signals["view"])[start:stop].argmax())
        boxes = {row: grid.as_shares(signals["box"][row]) for row in (best, *range(start, stop, 5))}
        found.append(
            Event(
                id=str(frames[start]),
                start_s=times[start],
                end_s=times[stop],
                frame=int(frames[best]),
                time_s=times[best],
                box=boxes[best],
                track=tuple((times[row], *box) for row, box in sorted(boxes.items()) if box),
            )
        )
    return tuple(found)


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


def stays(signals: Rows, times: Array) -> Array:
    """Bursts joined across the pauses in which their subject stays, since resting is an activity."""
    if not len(bursts := _bursts(signals, times)):
        return np.array([[0, len(times)]])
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
