"""How strongly a track speaks for a subject, as against weather, leaves or a clock."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keyreel.core.arrays import Array
from keyreel.core.grid import GRID, TEXT_BAND, TEXT_COLUMNS
from keyreel.core.quantiles import median
from keyreel.stages.events.tracks import AREA, BOTTOM, BOX, CENTRE, MASS, ROW, TOP, X

_STRONG_MASS = 40.0  # in one sighting
_TOTAL_MASS, _SPECK_MASS = 52.0, 3.0  # over all sightings, less so much for each
_STEADY_ROWS, _TRAVEL_CELLS = 10, 2.0
_STRAIGHT = 9.0  # distance covered, over the usual distance from the straight line
_SEEN_ONE_ROW_IN = 2
# Other faint tracks that start within so many seconds: the most for calm, and for a dart to count.
_COMPANY_S, _CALM_COMPANY, _DART_COMPANY = 15.0, 7, 1
_NOISE_MASS = 0.5  # a track that never has more may be the codec's, and is no company
_DART_CELLS, _DART_SHARE = 3.0, 0.8  # from its start to its end; as a share of its path
_INSECT_ROWS = 3
_DART_MASS = 1.5  # in one sighting
# In calm. Anything fainter may cost an encoder no bytes, so that skipping would miss it.
_CALM_MASS, _CALM_TOTAL_MASS = 7.0, 30.0
_SHARP_MASS = 1.5  # for each cell
_TEXT_CELLS = 3  # the height of a line of burned-in text
_TEXT_SHARE = 0.8

Look = Callable[[int], Array]
"""A row's mean luminance in each cell."""


def of_all(tracks: list[Array], times: Array, look: Look) -> list[float]:
    """For tracks in order of their first rows. Weather comes in numbers, so in calm less is enough."""
    found, is_busy = list(map(of, tracks)), np.zeros(len(times), bool)
    faint = {}
    for n, track in enumerate(tracks):
        if found[n] >= 1:
            is_busy[int(track[0, ROW]) : int(track[-1, ROW]) + 1] = True
        elif track[:, MASS].max() > _NOISE_MASS and not is_text(track):
            faint[n] = track
    for n, others in _with_company(faint, times, _CALM_COMPANY):
        may_be_reflection = is_busy[tracks[n][:, ROW].astype(int)].any()
        if not (may_be_reflection or _blinks(tracks[n], others) or _is_insect(tracks[n], look)):
            found[n] = max(found[n], min(1, _in_calm(tracks[n])))
    faint = {n: track for n, track in faint.items() if found[n] < 1}
    for n, _ in _with_company(faint, times, _DART_COMPANY):
        if _is_dart(tracks[n]) and not _is_insect(tracks[n], look):
            found[n] = 1.0
    return found


def _with_company(
    tracks: dict[int, Array], times: Array, most: int
) -> Iterator[tuple[int, list[Array]]]:
    """Each track near whose start at most so many others start, and those others."""
    each = list(tracks.values())
    starts = times[[int(track[0, ROW]) for track in each]]
    firsts, stops = (np.searchsorted(starts, starts + side * _COMPANY_S) for side in (-1, 1))
    for place, (n, first, stop) in enumerate(zip(tracks, firsts, stops, strict=True)):
        if stop - first <= most + 1:
            yield n, each[first:place] + each[place + 1 : stop]


def _blinks(track: Array, others: list[Array]) -> bool:
    """Whether it keeps to one cell and comes again there, as a lamp does."""
    first = track[0, CENTRE]
    is_fixed = math.dist(first, track[-1, CENTRE]) < 1
    return is_fixed and any(math.dist(first, each[0, CENTRE]) < 1 for each in others)


def _in_calm(track: Array) -> float:
    """1 or more for something small that stands out sharply."""
    # Leaves and webs give wide, weak blobs.
    mass = track[:, MASS] * (track[:, MASS] >= _SHARP_MASS * track[:, AREA])
    return float(max(mass.max() / _CALM_MASS, mass.sum() / _CALM_TOTAL_MASS))


def _is_insect(track: Array, look: Look) -> bool:
    """Brief, fast and lit, as by the camera's lamp. A short file has too few to show their numbers."""
    if len(track) == 1:
        return True
    first, last = track[[0, -1]]
    is_fast = math.dist(first[CENTRE], last[CENTRE]) >= _DART_CELLS * (len(track) - 1)
    if not is_fast or len(track) > _INSECT_ROWS:
        return False
    left, top, right, bottom = first[BOX].astype(int)
    there, gone = (look(int(each[ROW]))[top:bottom, left:right].mean() for each in (first, last))
    return bool(there > gone)


def _is_dart(track: Array) -> bool:
    steps = np.diff(track[:, CENTRE], axis=0)
    least = max(_DART_CELLS, _DART_SHARE * np.linalg.norm(steps, axis=1).sum())
    return bool(np.linalg.norm(steps.sum(axis=0)) >= least and track[:, MASS].max() >= _DART_MASS)


def is_text(track: Array) -> bool:
    middle = (track[:, TOP] + track[:, BOTTOM]) / 2 / GRID[0]
    is_thin = (track[:, BOTTOM] - track[:, TOP] <= _TEXT_CELLS) & (
        np.abs(middle - 0.5) > 0.5 - TEXT_BAND
    )
    return bool(is_thin.mean() > _TEXT_SHARE and np.ptp(track[:, X]) <= TEXT_COLUMNS)


def of(track: Array) -> float:
    """1 or more is enough: one strong sighting, much stirring in one place, or a steady path."""
    if is_text(track):  # digits change one after another, which is a little like a path
        return _steadiness(track) / 2
    mass = track[:, MASS]
    stirring = (mass - _SPECK_MASS).clip(min=0).sum() / _TOTAL_MASS
    return float(max(_steadiness(track), mass.max() / _STRONG_MASS, stirring))


def _steadiness(track: Array) -> float:
    """1 or more if, for some rows on end, it moves along a straight line and does not wander."""
    if len(track) < _STEADY_ROWS:
        return 0.0
    best, track = 0.0, track.copy()
    # A drop of rain that touches it moves its centre for one row.
    track[1:-1, CENTRE] = median(sliding_window_view(track[:, CENTRE], 3, axis=0), axis=2)
    for length in {min(len(track), times * _STEADY_ROWS) for times in (1, 2, 4)}:
        pieces = sliding_window_view(track, length, axis=0).transpose(0, 2, 1)[:: 1 + length // 8]
        rows, places = (
            each - each.mean(axis=1, keepdims=True)
            for each in (pieces[..., ROW], pieces[..., CENTRE])
        )
        velocity = np.einsum("pr,prd->pd", rows, places) / np.square(rows).sum(
            axis=1, keepdims=True
        )
        wander = np.linalg.norm(places - rows[..., None] * velocity[:, None], axis=2).mean(axis=1)
        span = np.ptp(rows, axis=1)
        covered = np.linalg.norm(velocity, axis=1) * span * (span < _SEEN_ONE_ROW_IN * length)
        best = max(best, float((covered / np.maximum(_TRAVEL_CELLS, _STRAIGHT * wander)).max()))
    return best
