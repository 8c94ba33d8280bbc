"""From tracks to subjects: pieces of one subject are joined, and what is no subject is dropped."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from keyreel.core import linking
from keyreel.core.arrays import Array
from keyreel.core.grid import GRID
from keyreel.core.quantiles import median
from keyreel.stages.events import evidence
from keyreel.stages.events.evidence import Look
from keyreel.stages.events.tracks import AREA, BOX, LEFT, MASS, RIGHT, ROW

_WORTH_JOINING = 0.2  # of the evidence that a subject needs
_TOGETHER_CELLS, _TOGETHER_SHARE = 2.0, 0.7
_STILL_THERE_LEVELS, _STILL_THERE_SHARE = 10.0, 0.2  # grey levels, in this share of its cells
_CROSSING_CELLS, _FRAGMENT_CELLS = 10.0, 4.0  # of travel
_SHADOW_SHARE = 0.33  # of its subject's evidence
_OUTGROWN = 3.0  # times the subject's largest area, past which a patch is a change of light
_BODY_SHARE = 0.25  # of its largest area; less that moves at the picture's edge is a hand or a head
_SETTLED_S, _LOOKS_AT_REST = 1.0, 3
_UPRIGHT = np.array([1, 0.4] * 2)  # the parts of one body lie further apart upwards than sideways
_CELL = 1 / np.tile(GRID[::-1], 2)


@dataclass(eq=False)
class Subject:
    blobs: Array
    """One for each row in which it was seen."""
    evidence: float
    resting_box: Array | None = None
    """Where it still was after its last motion, if it had not left."""

    @property
    def rows(self) -> Array:
        return self.blobs[:, ROW].astype(int)

    @property
    def stays(self) -> bool:
        return self.resting_box is not None

    @property
    def wait_s(self) -> float:
        return linking.LONGEST_STAY_S if self.stays else linking.HIDDEN_S

    def path(self, times: Array, which: Array | slice) -> list[linking.Point]:
        """It ends with the whole of a resting subject, not with the hand that moved last."""
        boxes = self.blobs[which, BOX].copy()
        if self.resting_box is not None:
            boxes[self.rows[which] == self.rows[-1]] = self.resting_box
        points = np.column_stack([times[self.rows[which]], boxes * _CELL]).round(3)
        return list(map(tuple, points.tolist()))


def subjects(tracks: list[Array], times: Array, look: Look, needed: float) -> list[Subject]:
    """In order of their first rows. `needed` is the evidence that makes a subject."""
    pieces = list(map(Subject, tracks, evidence.of_all(tracks, times, look), strict=True))
    # A clock's digits must not become the head or the shadow of someone who passes below them.
    pieces = [
        each
        for each in pieces
        if each.evidence >= _WORTH_JOINING * needed
        and (each.evidence >= needed or not evidence.is_text(each.blobs))
    ]
    # Twice, because a head and feet may only prove to be one body when each has all its pieces.
    for _ in range(2):
        pieces = [each for each in _joined(pieces, times, look, needed) if each.evidence >= needed]
    return pieces


def _joined(pieces: list[Subject], times: Array, look: Look, needed: float) -> list[Subject]:
    found: list[Subject] = []
    recent: list[Subject] = []
    for piece in pieces:
        start = times[piece.rows[0]]
        recent = [each for each in recent if start - times[each.rows[-1]] <= each.wait_s]
        distances = {each: _distance(each, piece, times) for each in recent}
        near = {
            each: distance
            for each, distance in distances.items()
            if distance is not None and not _has_gone(each, piece.rows[0], times, look)
        }
        if near:
            subject = min(near, key=lambda each: (each.evidence < needed, near[each]))
            subject.blobs, subject.evidence = (
                _united(subject.blobs, piece.blobs),
                max(subject.evidence, piece.evidence),
            )
        else:
            found.append(subject := piece)
            recent.append(piece)
        subject.resting_box = (
            _resting_box(subject, times, look) if subject.evidence >= needed else None
        )
    return found


def _distance(earlier: Subject, piece: Subject, times: Array) -> float | None:
    """None if the piece is another subject."""
    ending, start = earlier.path(times, slice(-8, None)), piece.path(times, slice(8))
    if piece.rows[0] > earlier.rows[-1]:
        return linking.distance(ending, earlier.stays, start[0])
    if earlier.resting_box is not None and not any(_gaps(piece.blobs[:, BOX], earlier.resting_box)):
        return 0.0  # a part of a resting subject stirs
    crosses = (
        min(_travel(earlier.blobs), _travel(piece.blobs)) >= _CROSSING_CELLS
        and piece.rows[-1] > earlier.rows[-1] + 1
    )
    backwards = [
        (-time, left, top, right, bottom) for time, left, top, right, bottom in start[::-1]
    ]
    if crosses and linking.is_leaving(ending) and linking.is_leaving(backwards):
        return None  # one comes in as the other goes out
    if piece.rows[0] == earlier.rows[-1] and not all(
        _gaps(earlier.blobs[-2:, BOX], piece.blobs[0, BOX])
    ):
        return 0.0  # its blob broke in two, and the track went with the part that ended
    shared = piece.blobs[piece.rows <= earlier.rows[-1]]
    boxes = np.stack(
        [np.interp(shared[:, ROW], earlier.rows, side) for side in earlier.blobs[:, BOX].T], axis=1
    )
    reach = np.full(len(boxes), _TOGETHER_CELLS)
    if (
        piece.evidence < _SHADOW_SHARE * earlier.evidence
    ):  # a shadow or a reflection lies further off
        reach += (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / 2
    is_near = list(_gaps(boxes * _UPRIGHT, shared[:, BOX] * _UPRIGHT)) <= reach
    is_left_behind = (
        is_near[0]
        and min(_travel(piece.blobs), _travel(earlier.blobs[earlier.rows >= piece.rows[0]]))
        < _FRAGMENT_CELLS
    )
    return 0.0 if is_near.mean() >= _TOGETHER_SHARE or is_left_behind else None


def _gaps(boxes: Array, others: Array) -> Iterator[float]:
    others = np.broadcast_to(others, boxes.shape)
    return map(linking.gap, boxes.tolist(), others.tolist(), strict=True)


def _travel(blobs: Array) -> float:
    """Cells by which both sides of its box have moved, which growing and shrinking do not do."""
    left, top, right, bottom = np.ptp(blobs[:, BOX], axis=0)
    return float(max(min(left, right), min(top, bottom)))


def _united(first: Array, second: Array) -> Array:
    both = np.concatenate([first, second])
    both = both[np.argsort(both[:, ROW], kind="stable")]
    starts = np.flatnonzero(np.diff(both[:, ROW], prepend=-1))
    united = np.maximum.reduceat(both, starts)
    united[:, LEFT:RIGHT] = np.minimum.reduceat(both[:, LEFT:RIGHT], starts)
    united[:, AREA : MASS + 1] = np.add.reduceat(both[:, AREA : MASS + 1], starts)
    return united


def _resting_box(subject: Subject, times: Array, look: Look) -> Array | None:
    """The patch at its last place that, after its last motion, still differs from before it came."""
    rows, last = subject.rows, subject.blobs[-1, BOX].astype(int)
    ending = subject.blobs[times[rows] >= times[rows[-1]] - _SETTLED_S]
    is_leaving = linking.is_leaving(Subject(subject.blobs[-8:], 0).path(times, slice(None)))
    if is_leaving and ending[:, AREA].max() >= _BODY_SHARE * subject.blobs[:, AREA].max():
        return None
    if (empty := _empty_row(subject)) is None:
        return last
    later = np.searchsorted(times, times[rows[-1]] + _SETTLED_S * np.array([1, 2]))
    differs = np.all(
        [_differs(look(empty), look(row)) for row in later.clip(max=len(times) - 1)], axis=0
    )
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


def _has_gone(subject: Subject, until: int, times: Array, look: Look) -> bool:
    """Whether its resting place has since been as before it came. Then what seemed to rest was light."""
    if subject.resting_box is None or times[until] - times[subject.rows[-1]] <= linking.HIDDEN_S:
        return False
    if (empty := _empty_row(subject)) is None:
        return False
    (left, top, right, bottom), before = subject.resting_box, look(empty)
    rows = np.linspace(until - 1, subject.rows[-1], _LOOKS_AT_REST, endpoint=False).astype(int)
    return not all(_differs(before, look(row))[top:bottom, left:right].any() for row in rows)


def _empty_row(subject: Subject) -> int | None:
    """A row in which its last place was empty: before it came, or else while it was elsewhere."""
    if subject.rows[0]:
        return int(subject.rows[0] - 1)
    gaps = _gaps(subject.blobs[:, BOX], subject.blobs[-1, BOX])
    return next(
        (row for row, gap in zip(subject.rows, gaps, strict=True) if gap > _TOGETHER_CELLS), None
    )


def _differs(before: Array, after: Array) -> Array:
    """The cells that have changed, apart from the whole picture's brightness."""
    before, after = before.astype(np.float32), after.astype(np.float32)
    gain = median(((after + 1) / (before + 1)).ravel())
    return np.asarray(np.abs(after - before * gain) > _STILL_THERE_LEVELS)
