"""How strongly a track speaks for a subject, as against weather, leaves or a clock."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keyreel.core.arrays import Array
from keyreel.core.grid import GRID, TEXT_BAND, TEXT_COLUMNS
from keyreel.core.quantiles import median
from keyreel.stages.events.tracks import BOTTOM, CENTRE, MASS, ROW, TOP, X

_STRONG_MASS = 40.0  # in one sighting
_TOTAL_MASS, _SPECK_MASS = 52.0, 3.0  # over all sightings, less so much for each
_STEADY_ROWS, _TRAVEL_CELLS = 10, 2.0
_STRAIGHT = 9.0  # distance covered, over the usual distance from the straight line
_SEEN_ONE_ROW_IN = 2
_DART_CELLS, _ALONE_S, _ALONE_TRACKS = 3.0, 15.0, 2
_TEXT_CELLS = 3  # the height of a line of burned-in text
_TEXT_SHARE = 0.8


def of_all(tracks: list[Array], times: Array) -> list[float]:
    """For tracks in order of their first rows. Weather comes in numbers, so a lone dart counts too."""
    found = list(map(of, tracks))
    faint = [n for n, track in enumerate(tracks) if found[n] < 1 and not is_text(track)]
    starts = times[[int(tracks[n][0, ROW]) for n in faint]]
    company = np.searchsorted(starts, starts + _ALONE_S) - np.searchsorted(
        starts, starts - _ALONE_S
    )
    for n in np.array(faint, int)[company <= _ALONE_TRACKS]:
        if np.hypot(*(tracks[n][-1, CENTRE] - tracks[n][0, CENTRE])) >= _DART_CELLS:
            found[n] = 1.0
    return found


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
    for length in (_STEADY_ROWS, 2 * _STEADY_ROWS, 4 * _STEADY_ROWS):
        if len(track) < length:
            break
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
