"""The stretches of rows in which something happens, among which a fixed count of frames is shared."""

import itertools

import numpy as np

from keyreel.core.arrays import Array, Rows, runs
from keyreel.core.linking import LONGEST_STAY_S

_PAUSE_S = 1.5  # motion that resumes within this is the same burst, unless the scene emptied
_FAINT_CELLS = 16  # something this small drops in and out of sight
_STEP_OUT_S = 2.0  # a subject that is out of view for no longer has not left
_CLEAR_CUT = 1.0
_SHORTEST_SHOT_S = 0.35


def _joined(spans: Array, bridged: Array) -> Array:
    """Neighbouring spans made one, where `bridged` holds for the gap between them."""
    return np.asarray(np.c_[spans[np.r_[True, ~bridged], 0], spans[np.r_[~bridged, True], 1]])


def bursts(signals: Rows, times: Array) -> Array:
    active = signals["active"]
    spans = runs(active)
    if len(spans) < 2:
        return spans
    pauses = times[spans[1:, 0]] - times[spans[:-1, 1] - 1]
    faint = np.array([signals["mass"][a:b].max() for a, b in spans]) < _FAINT_CELLS
    same_subject = _subject_stays(spans, signals, times) | faint[1:] | faint[:-1]
    return _joined(spans, (pauses <= _PAUSE_S) & same_subject)


def _subject_stays(spans: Array, signals: Rows, times: Array) -> Array:
    """For each gap between bursts, whether the subject of the earlier one is still in view."""
    subject = signals["subject"]
    return np.array(
        [
            times[resume] - times[pause] <= LONGEST_STAY_S
            and np.percentile(subject[pause - 1 : resume + 1], 10)
            > 0.25 * np.percentile(subject[start:pause], 75)
            for (start, pause), (resume, _) in itertools.pairwise(spans)
        ],
        bool,
    )


def stays(signals: Rows, times: Array) -> Array:
    """Bursts joined across the pauses in which their subject stays, since resting is an activity."""
    if not len(found := bursts(signals, times)):
        return np.array([[0, len(times)]])
    brief = times[found[1:, 0]] - times[found[:-1, 1] - 1] <= _STEP_OUT_S
    return _joined(found, brief | _subject_stays(found, signals, times))


def split_at_cuts(events: Array, jump: Array, times: Array) -> Array:
    pieces: list[tuple[int, int]] = []
    for start, stop in events:
        for cut in start + np.flatnonzero(jump[start:stop] > _CLEAR_CUT):
            # What precedes a cut has been shown already, unless it is the opening shot.
            if cut > start and (times[cut] - times[start] >= _SHORTEST_SHOT_S or not pieces):
                pieces.append((start, cut))
            start = cut
        pieces.append((start, stop))
    return np.array(pieces, int).reshape(-1, 2)
