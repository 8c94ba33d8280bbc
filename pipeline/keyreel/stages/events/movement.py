"""Which cells of the activity grid really move, as against noise, light and burned-in clocks."""

import cv2
import numpy as np

from keyreel.core.arrays import Array, runs
from keyreel.core.columns import State
from keyreel.core.grid import CELLS

_FAINTEST = 4.0  # grey levels above twice the noise
_LOUDEST_NOISE = 10.0
_PULSE = 1.5
_MENDING, _MENDING_S = 16.0, 2.5
_TICK_S = 1.25  # a clock changes at least once in this long
_TEXT_ROWS, _TEXT_COLUMNS = 4, 14
_SLOW_S = 2.0
_SPECK_CELLS, _SPECK_MOTION, _SPECK_S = 4, 12.0, 2.2


def moving_cells(motion: Array, relit: Array, times: Array, sensitivity: float) -> Array:
    """Cells whose motion stands clear of their row's noise and of their own usual level."""
    flat = np.sort(motion.reshape(len(motion), CELLS), axis=1)
    usual = np.percentile(motion[:: max(1, len(motion) // 128)], 25, axis=0)
    # A cell that always moves much more than the rest holds a subject, not noise.
    usual = np.minimum(usual, 2 * np.percentile(usual, 75))
    # An I-frame, and the frames that refine it, stir the sharpest edges and little else.
    edges, peak = flat[:, CELLS * 49 // 50], flat[:, -1]
    # A starved encoder starts coarse, and mends its picture by a faint stir in many places.
    widespread = (flat[:, CELLS * 9 // 10] > 1) & (peak < np.minimum(4 * edges, _MENDING))
    pulse = np.where(widespread & (times < _MENDING_S), edges, edges.clip(max=_PULSE))
    pulse = np.maximum.reduce([np.pad(pulse, (late, 0))[: len(pulse)] for late in range(3)])
    noise = np.maximum(np.maximum(flat[:, CELLS // 2], pulse)[:, None, None], usual).clip(
        max=_LOUDEST_NOISE
    )
    glare = np.where(relit, 3 * flat[:, CELLS * 9 // 10], 0)[:, None, None]
    return np.asarray(motion > np.maximum(_FAINTEST / sensitivity**0.5 + 2 * noise, glare))


def joins(state: Array) -> Array:
    """Rows whose difference from the one before comes from damage, not from the scene."""
    broken = np.where(state >= State.DAMAGED, state, 0)
    return np.asarray(np.diff(broken, prepend=broken[:1]) != 0)


def overlay_cells(moving: Array, times: Array) -> Array:
    """Thin patches that change in place all the time, and the rest of their line of text."""
    step = max(_TICK_S, 1.01 * float(np.median(np.diff(times)))) if len(times) > 1 else _TICK_S
    starts = np.flatnonzero(np.diff(times // step, prepend=-1))
    overlay = np.zeros(moving.shape[1:], bool)
    if len(starts) < 3:
        return overlay
    ticking = np.logical_or.reduceat(moving, starts)[:-1].mean(axis=0) >= 0.85
    _, _, boxes, _ = cv2.connectedComponentsWithStats(ticking.astype(np.uint8))
    for left, top, width, height, _ in boxes[1:]:
        rows = slice(max(0, top - 1), top + height + 1)
        # The head of someone who stands talking ticks too, but then so do the cells around it.
        around = moving[:, max(0, top - 3) : top + height + 3, max(0, left - 1) : left + width + 1]
        if height <= _TEXT_ROWS and (around.mean(axis=0) > 0.1).any(axis=1).sum() <= _TEXT_ROWS:
            overlay[rows, max(0, left - _TEXT_COLUMNS) : left + width + 2] = True
    return overlay


def creeping_cells(look: Array, times: Array, moving: Array, sensitivity: float) -> Array:
    """Small patches that change over seconds, too slowly to show between neighbouring rows."""
    earlier = np.searchsorted(times, times - _SLOW_S)
    change = np.abs(look.astype(np.int16) - look[earlier])
    stirred = np.cumsum(moving.any(axis=(1, 2)))
    calm = (stirred == stirred[earlier]) & (
        np.count_nonzero(change > 3, axis=(1, 2)) < 0.04 * CELLS
    )
    return np.asarray((change > 10 / sensitivity**0.5) & calm[:, None, None])


def sweeping_rows(look: Array, motion: Array, changed: Array, times: Array) -> Array:
    """Rows in which the camera itself moves, so that every cell stirs and none stands out.

    Over fine texture that looks like noise, except that it keeps adding up over a second.
    Differences are capped, or one subject in a noisy picture would add up to as much.
    """
    sweeping = np.asarray(changed.mean(axis=(1, 2)) > 0.15)
    stirred = np.flatnonzero((np.count_nonzero(motion > 2, axis=(1, 2)) > CELLS // 2) & ~sweeping)
    detail = np.diff(look.astype(np.int16), axis=2) if len(stirred) else look
    lately, just_now = (
        np.abs(detail[stirred] - detail[earlier]).clip(max=12).mean(axis=(1, 2))
        for earlier in (np.searchsorted(times, times[stirred] - 1), stirred - 1)
    )
    sweeping[stirred] = (
        (lately > 3)
        & (lately > 1.25 * just_now)
        & (lately > 0.4 * motion[stirred].mean(axis=(1, 2)))
    )
    return sweeping


def changed_cells(look: Array) -> Array:
    """Cells whose brightness jumped since the previous row, beyond the picture's own shift."""
    step = np.diff(look.astype(np.int16), axis=0, prepend=look[:1])
    shift = np.sort(step.reshape(len(step), CELLS), axis=1)[:, CELLS // 2, None, None]
    return np.asarray(np.abs(step - shift) > 10)


def active_rows(
    moving: Array, motion: Array, changed: Array, relit: Array, times: Array, sensitivity: float
) -> Array:
    """Rows in which something happens.

    What moves shows in two rows running, as it comes and as it goes. A lone row is a compression
    pulse or a digit turning over, unless something appeared or vanished that is taller than text,
    or lies further from the top and bottom than a clock would.
    A faint speck that shows only briefly is an insect or a raindrop.
    """
    stirring = np.asarray(moving.any(axis=(1, 2)))
    neighbour = np.r_[False, stirring[:-1]] | np.r_[stirring[1:], False]
    replaced = np.asarray((moving & changed).any(axis=2))
    sudden = (replaced.sum(axis=1) > _TEXT_ROWS) | replaced[:, _TEXT_ROWS:-_TEXT_ROWS].any(axis=1)
    active = np.asarray(stirring & (neighbour | (sudden & ~relit)))
    if sensitivity <= 1:
        solid = replaced.any(axis=1) | (moving.sum(axis=(1, 2)) >= _SPECK_CELLS)
        for start, stop in runs(np.convolve(active, np.ones(3))[1:-1] > 0):
            lasts = times[stop - 1] - times[start] >= _SPECK_S
            travels = (
                moving[start:stop].any(axis=0).sum() >= _SPECK_CELLS
                and motion[start:stop][moving[start:stop]].max() > _SPECK_MOTION
            )
            active[start:stop] &= lasts or travels or solid[start:stop].any()
    return active
