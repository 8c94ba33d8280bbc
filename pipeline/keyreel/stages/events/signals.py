"""The few numbers per row that the default method works from, made one block of rows at a time.

active    something happens here           mass      how much of the summary the row deserves
subject   size of what is in view          view      0 to 1: the subject is whole and sharp
turnover  share of the subject renewed     steady    the view is that of a moment ago
jump      evidence of a cut before the row box       the moving region, in cells
place     where the row lies in the space in which stretches are compared
"""

import numpy as np

from keyreel.core import grid
from keyreel.core.arrays import Array, Rows
from keyreel.core.columns import State
from keyreel.core.quantiles import median, percentile
from keyreel.stages.events import health, matrices, overlay, views
from keyreel.stages.foreground.stacks import grown

HALO_S = 4.0
"""Rows this far outside a block inform it."""
_STIRRING_LEVELS, _CHANGED_LEVELS = 5.0, 10  # of grey, between rows
_PHASE_LAGS_S = (-3.2, -1.6, 1.6, 3.2)


def from_activity(rows: Rows, covered: Array) -> Rows:
    """`covered` has, by row, the cells of the detector's blobs."""
    look, motion = grid.split(rows["features"])
    times, sharpness = rows["time"], rows["quality"][:, 0]
    moving, changed = grown(covered) & (motion > _STIRRING_LEVELS), _changed(look)
    active = moving.any(axis=(1, 2))

    foreground = _foreground(look, moving, changed)
    flat = foreground.reshape(len(times), -1)
    area, size = moving.sum(axis=(1, 2)), flat.sum(axis=1)
    floor = 0.15 * percentile(size[active], 75) + 1e-3 if active.any() else 1.0

    def overlap(seconds: float) -> Array:
        shared = np.minimum(flat, flat[_shifted(times, seconds)]).sum(axis=1)
        return np.asarray(shared / (size + size[_shifted(times, seconds)] - shared + floor))

    # How much of the subject was, and will be, in the same place tells arriving, staying,
    # leaving and passing apart, wherever in the picture they happen.
    phase = np.sqrt(np.stack([overlap(lag) for lag in _PHASE_LAGS_S], axis=1))
    where = np.sqrt(motion * moving).reshape(len(times), 6, 4, 8, 4).mean(axis=(2, 4))
    # What moves both into a row and out of it is there in that row.
    passing = np.minimum(area, np.r_[area[1:], area[-1]])
    step = np.diff(times, prepend=times[0]).clip(max=1.0)
    steady = views.is_steady(look, times)
    fresh = (rows["state"] != State.SKIPPED) | motion.any(axis=(1, 2))  # no mere repeats
    cut = changed.mean(axis=(1, 2)) * ~steady
    return {
        **health.observe(
            look, motion, ~overlay.overlay_cells(motion[fresh] > _STIRRING_LEVELS, times[fresh])
        ),
        "steady": steady,
        "sharpness": sharpness,
        "active": active,
        "mass": area.astype(np.float32),
        "subject": np.maximum(size, 0.25 * passing).astype(np.float32),
        "view": _view(foreground, size, sharpness, rows["state"]),
        "turnover": (step * active * np.maximum(size / (size + floor) - overlap(-1.0), 2 * cut))
        .clip(0, 1)
        .astype(np.float32),
        "jump": jumps(cut + 0.02) * (cut > 0.3),
        "box": _boxes(covered),
        "place": np.hstack([phase, 0.08 * where.reshape(len(times), -1)]).astype(np.float16),
    }


def from_coordinates(coordinates: Array, times: Array, sensitivity: float) -> Rows:
    """Signals for any descriptor, from its rows in the leading singular subspace."""
    place = (coordinates - coordinates.mean(axis=0)).astype(np.float32)
    spread = 2 * float(np.square(place).sum(axis=1).mean())
    steps = np.linalg.norm(np.diff(place, axis=0, prepend=place[:1]), axis=1)
    jitter = float(median(steps)) ** 2
    later = np.square(place - place[_shifted(times, -1.0)]).sum(axis=1)
    jump = jumps(steps)
    # In pure noise, neighbours are as far apart as any two rows.
    alive = spread > 1e-10 * float(np.square(coordinates).sum(axis=1).mean()) and (
        spread > (1 + 0.5 / sensitivity) * jitter or bool(jump.max() > 1)
    )
    renewed = ((later - 1.5 * jitter) / max(spread, 1e-30)).clip(0, 1)
    ones, active = np.ones(len(times), np.float32), np.full(len(times), alive)
    size = ones
    if (unusual := matrices.unusual_rows(place, sensitivity)) is not None:
        active, size, jump = (
            unusual > 0,
            np.sqrt(unusual),
            jump * (unusual > 0) * np.roll(unusual > 0, 1),
        )
    return {
        "active": active,
        "mass": ones,
        "subject": size,
        "view": ones,
        "turnover": np.diff(times, prepend=times[0]).clip(max=1.0) * renewed * active,
        "jump": jump,
        "box": np.zeros((len(times), 4), np.uint8),
        "place": place / max(spread, 1e-30) ** 0.5,
    }


def jumps(steps: Array) -> Array:
    """By how much, as a logarithm, each step exceeds those around it."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 4, mode="symmetric"), 9)
    usual = median(around, axis=1) + 0.1 * steps.mean() + 1e-30
    return np.asarray(np.log(np.maximum(steps / usual, 1)).astype(np.float32))


def _changed(look: Array) -> Array:
    """Cells whose brightness jumped since the previous row, beyond the picture's own shift."""
    step = np.diff(look.astype(np.int16), axis=0, prepend=look[:1])
    shift = np.sort(step.reshape(len(step), grid.CELLS), axis=1)[:, grid.CELLS // 2, None, None]
    return np.asarray(np.abs(step - shift) > _CHANGED_LEVELS)


def _shifted(times: Array, seconds: float) -> Array:
    return np.searchsorted(times, times + seconds - 1e-3).clip(max=len(times) - 1)


def _foreground(look: Array, moving: Array, changed: Array) -> Array:
    """0 to 1 per cell: how far it is from the empty scene.

    The empty scene is the median over equal steps of change, not of time, so that someone who
    stands in one place for most of the video does not become part of it.
    """
    if not moving.any():
        return np.zeros(look.shape, np.float32)
    weight = (changed & moving).sum(axis=(1, 2)) + 0.1 * moving.any(axis=(1, 2))
    weight = weight + np.r_[weight[1:], 0]
    total = np.cumsum(weight + 0.1 * weight.mean())
    chosen = np.searchsorted(total, (np.arange(57) + 0.5) / 57 * total[-1])
    lifted = (look - np.float32(12)).clip(
        min=4
    )  # black is 16, and light multiplies what is above it
    empty = median(lifted[[*chosen, *[0, -1] * 3]], axis=0)
    gain = np.sort((lifted / empty).reshape(len(look), -1), axis=1)[:, grid.CELLS // 2, None, None]
    distance = np.abs(lifted / gain - empty) / max(6.0, 0.3 * float(empty.std()))
    return np.asarray(
        (distance - 0.5).clip(0, 1) * grown(np.asarray(moving.any(axis=0))[None]), np.float32
    )


def _view(foreground: Array, size: Array, sharpness: Array, state: Array) -> Array:
    rim = size - foreground[:, 1:-1, 1:-1].sum(axis=(1, 2))
    whole = 1 / (1 + 1.5 * rim.clip(min=0) / np.sqrt(size + 1))
    sharp = (sharpness / (percentile(sharpness, 90) + 1e-6)).clip(max=1.1) / 1.1
    return np.asarray(whole * sharp * np.where(state >= State.DAMAGED, 0.2, 1), np.float32)


def _boxes(moving: Array) -> Array:
    """Left, top, right and bottom of all but the outermost twentieth, which may be strays."""
    near, far = [], []
    for axis in (1, 2):
        reached = moving.sum(axis=axis).cumsum(axis=1)
        total = reached[:, -1:]
        near.append((reached > total // 20).argmax(axis=1))
        far.append((reached >= total - total // 20).argmax(axis=1) + 1)
    return np.asarray(np.stack(near + far, axis=1) * (total > 0), np.uint8)
