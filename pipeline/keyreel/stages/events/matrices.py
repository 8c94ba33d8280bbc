"""Events in any (frame, feature) matrix: the rows whose leverage against its usual rows is high."""

import numpy as np

from keyreel.core.arrays import Array, Rows, runs
from keyreel.stages.foreground.leverage import ridge_leverage
from keyreel.store.matrix import Matrix

_LARGEST_READING = 1e8  # a column that stays near something larger is a time or a serial number
_STEADY_COUNT = 0.95  # correlation of a counter with the row's number
_RIDGE_SHARE = 0.1  # of the usual rows' mean variance
_EDGE, _CORE = 4.0, 9.0  # times the median leverage
_CALM = 3.0  # the usual rows' spread, over that between neighbours
_STARK = 100.0  # times the median leverage, which stands out of any background


class Centred(Matrix):
    """A matrix about the middle of its first rows, without the columns that only count or tell the time."""

    def __init__(self, inner: Matrix) -> None:
        self._inner, self.shape, self.chunk_rows = inner, inner.shape, inner.chunk_rows
        first = inner.read(0, min(inner.shape[0], inner.block_rows))
        self._middle = np.median(first[:: -(-len(first) // 64)], axis=0).astype(
            np.result_type(first, np.float32)
        )
        is_clock = (np.abs(self._middle) > _LARGEST_READING) & (
            np.ptp(first, axis=0) < 0.01 * np.abs(self._middle)
        )
        rising = np.flatnonzero(
            (first[1:] >= first[:-1]).all(axis=0) & (first[-1] > first[0]) & (len(first) > 16)
        )
        for column in rising:
            is_clock[column] |= (
                np.corrcoef(first[:, column], np.arange(len(first)))[0, 1] > _STEADY_COUNT
            )
        self._clocks = np.flatnonzero(is_clock & (not is_clock.all()))

    def read(self, start: int, stop: int) -> Array:
        block = self._inner.read(start, stop) - self._middle
        block[:, self._clocks] = 0
        return np.asarray(block)

    def timeline(self) -> Rows:
        return self._inner.timeline()


def unusual_rows(place: Array, sensitivity: float) -> Array | None:
    """By row, its leverage in units of the usual, or 0 outside events. None if no usual state recurs."""
    rows = (place - np.median(place, axis=0))[None].astype(np.float64)
    leverage = np.vecdot(rows, rows)
    if len(place) < 2 * place.shape[1] or not leverage.any():
        return None
    inliers = leverage <= np.median(leverage)
    for _ in range(3):
        variance = max(np.square(rows[inliers]).mean(), 1e-6 * np.square(rows).mean())
        leverage = ridge_leverage(rows, inliers, _RIDGE_SHARE * variance * np.eye(place.shape[1]))
        leverage /= max(float(np.median(leverage)), 1.0)
        inliers = leverage <= _EDGE
    found, usual = np.zeros(len(place), np.float32), place[inliers[0]]
    for start, stop in runs(~inliers[0]):
        found[start:stop] = leverage[0, start:stop] * (
            leverage[0, start:stop].max() * sensitivity > _CORE
        )
    jitter = np.median(np.square(np.diff(usual, axis=0)).sum(axis=1))
    is_calm = 2 * usual.var(axis=0).sum() <= _CALM * jitter
    returns = len(runs(found == 0)) > 1
    return found if returns and (is_calm or np.median(found[found > 0]) > _STARK) else None
