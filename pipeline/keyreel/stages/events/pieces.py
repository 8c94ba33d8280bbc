"""From tracks to subjects: pieces of one subject are joined, and what is no subject is dropped."""

import numpy as np

from keyreel.core import linking
from keyreel.core.arrays import Array
from keyreel.stages.events import evidence
from keyreel.stages.events.evidence import Look
from keyreel.stages.events.resting import has_gone, resting_box
from keyreel.stages.events.subjects import BODY_SHARE, TOGETHER_CELLS, Subject, gaps
from keyreel.stages.events.tracks import AREA, BOX, LEFT, MASS, RIGHT, ROW

_WORTH_JOINING = 0.2  # of the evidence that a subject needs
_TOGETHER_SHARE = 0.7
_CROSSING_CELLS, _FRAGMENT_CELLS = 10.0, 4.0  # of travel
_BODY_ROWS = 15
_SHADOW_SHARE = 0.33  # of its subject's evidence
_UPRIGHT = np.array([1, 0.4] * 2)  # the parts of one body lie further apart upwards than sideways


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
    calm_from = 0
    for piece in pieces:
        start = times[piece.rows[0]]
        recent = [each for each in recent if start - times[each.rows[-1]] <= each.wait_s]
        distances = {each: _distance(each, piece, times) for each in recent}
        near = {
            each: distance
            for each, distance in distances.items()
            if distance is not None and not has_gone(each, piece.rows[0], times, look)
        }
        if near:
            subject = min(near, key=lambda each: (each.evidence < needed, near[each]))
            subject.set_aside(piece.rows[0])
            subject.blobs, subject.evidence = (
                _united(subject.blobs, piece.blobs),
                max(subject.evidence, piece.evidence),
            )
        else:
            piece.calm_from = calm_from
            found.append(subject := piece)
            recent.append(piece)
        calm_from = max(calm_from, int(piece.rows[-1]) + 1)
        subject.resting_box = (
            resting_box(subject, times, look) if subject.evidence >= needed else None
        )
    for subject in found:
        subject.restore()
    return found


def _distance(earlier: Subject, piece: Subject, times: Array) -> float | None:
    """None if the piece is another subject."""
    ending, start = earlier.path(times, slice(-8, None)), piece.path(times, slice(8))
    if piece.rows[0] > earlier.rows[-1]:
        distance = linking.distance(ending, earlier.stays, start[0])
        if distance is None and start[0][0] - ending[-1][0] <= linking.HIDDEN_S:
            # While it stands, only a head or a foot may stir.
            bodies = _body(earlier.blobs[::-1]), _body(piece.blobs)
            return None if linking.is_leaving(ending) or linking.gap(*bodies) else 0.0
        return distance
    if earlier.resting_box is not None and not any(gaps(piece.blobs[:, BOX], earlier.resting_box)):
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
        gaps(earlier.blobs[-2:, BOX], piece.blobs[0, BOX])
    ):
        return 0.0  # its blob broke in two, and the track went with the part that ended
    shared = piece.blobs[piece.rows <= earlier.rows[-1]]
    boxes = np.stack(
        [np.interp(shared[:, ROW], earlier.rows, side) for side in earlier.blobs[:, BOX].T], axis=1
    )
    reach = np.full(len(boxes), TOGETHER_CELLS)
    if (
        piece.evidence < _SHADOW_SHARE * earlier.evidence
    ):  # a shadow or a reflection lies further off
        reach += (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / 2
    is_near = list(gaps(boxes * _UPRIGHT, shared[:, BOX] * _UPRIGHT)) <= reach
    is_left_behind = (
        is_near[0]
        and min(_travel(piece.blobs), _travel(earlier.blobs[earlier.rows >= piece.rows[0]]))
        < _FRAGMENT_CELLS
    )
    return 0.0 if is_near.mean() >= _TOGETHER_SHARE or is_left_behind else None


def _body(blobs: Array) -> list[float]:
    """The box of the first blob that is no small part of those that follow."""
    areas = blobs[:_BODY_ROWS, AREA]
    return list(blobs[(areas >= BODY_SHARE * areas.max()).argmax(), BOX].tolist())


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
