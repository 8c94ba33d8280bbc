"""Whether a subject that has stopped moving is still in the picture."""

import cv2
import numpy as np

from keyreel.core import linking
from keyreel.core.arrays import Array
from keyreel.core.quantiles import median
from keyreel.stages.events.evidence import Look
from keyreel.stages.events.subjects import BODY_SHARE, TOGETHER_CELLS, Subject, gaps
from keyreel.stages.events.tracks import AREA, BOX

_STILL_THERE_LEVELS, _STILL_THERE_SHARE = 10.0, 0.2  # grey levels, in this share of its cells
_OUTGROWN = 3.0  # times the subject's largest area, past which a patch is a change of light
_SETTLED_S, _PASSING_S, _LOOKS_AT_REST = 1.0, 4.0, 3


def resting_box(subject: Subject, times: Array, look: Look) -> Array | None:
    """The patch at its last place that, after its last motion, still differs from before it came."""
    rows, last = subject.rows, subject.blobs[-1, BOX].astype(int)
    ending = subject.blobs[times[rows] >= times[rows[-1]] - _SETTLED_S]
    is_leaving = linking.is_leaving(Subject(subject.blobs[-8:], 0).path(times, slice(None)))
    if is_leaving and ending[:, AREA].max() >= BODY_SHARE * subject.blobs[:, AREA].max():
        return None
    if not (empty := _empty_looks(subject, times, look)):
        return last
    later = np.searchsorted(times, times[rows[-1]] + _SETTLED_S * np.array([1, 2]))
    differs = np.all([_differs(empty, look(row)) for row in later.clip(max=len(times) - 1)], axis=0)
    _, patches, boxes, _ = cv2.connectedComponentsWithStats(differs.view(np.uint8))
    for place in (last, ending[ending[:, AREA].argmax(), BOX].astype(int)):
        touched = patches[place[1] : place[3], place[0] : place[2]]
        if (touched > 0).mean() >= _STILL_THERE_SHARE:
            break
    else:
        return None
    left, top, width, height, area = boxes[np.bincount(touched[touched > 0].astype(int)).argmax()]
    is_light = area > _OUTGROWN * subject.blobs[:, AREA].max()
    return None if is_light else np.array([left, top, left + width, top + height])


def has_gone(subject: Subject, until: int, times: Array, look: Look) -> bool:
    """Whether its resting place has since been as before it came. Then what seemed to rest was light."""
    if subject.resting_box is None or times[until] - times[subject.rows[-1]] <= linking.HIDDEN_S:
        return False
    if not (empty := _empty_looks(subject, times, look)):
        return False
    left, top, right, bottom = subject.resting_box
    rows = np.linspace(until - 1, subject.rows[-1], _LOOKS_AT_REST, endpoint=False).astype(int)
    return not all(_differs(empty, look(row))[top:bottom, left:right].any() for row in rows)


def _empty_looks(subject: Subject, times: Array, look: Look) -> list[Array]:
    """Its last place without it: before it came, or else while it was elsewhere."""
    if first := subject.rows[0]:  # twice, since light may have been passing
        earlier = max(subject.calm_from, np.searchsorted(times, times[first - 1] - _PASSING_S))
        return [look(first - 1), look(min(first - 1, int(earlier)))]
    apart = np.array(list(gaps(subject.blobs[:, BOX], subject.blobs[-1, BOX])))
    return [look(row) for row in subject.rows[apart > TOGETHER_CELLS][:1]]


def _differs(empty: list[Array], now: Array) -> Array:
    """The cells that are unlike each of the empty looks, apart from the whole picture's brightness."""
    before, after = np.array(empty, np.float32), now.astype(np.float32)
    gains = median(((after + 1) / (before + 1)).reshape(len(empty), -1), axis=1)
    return np.asarray(
        (np.abs(after - before * gains[:, None, None]) > _STILL_THERE_LEVELS).all(axis=0)
    )
