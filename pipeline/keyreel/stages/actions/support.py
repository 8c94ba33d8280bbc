"""An SVM's decision shared out among bins and points.

Burghouts, van den Broek and ten Hove, "Spatio-temporal saliency for action similarity".
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from keyreel.core.arrays import Array
from keyreel.stages.actions.points import FRAME_RATE, PointSet

type Regime = Literal["uniform", "prevalence", "histogram"]
REGIMES: tuple[Regime, ...] = ("uniform", "prevalence", "histogram")
SIGMAS = (1.0, 5.0, 10.0)


def normalised(counts: Array) -> Array:
    """Rows that sum to one; a row with no points stays zero."""
    totals = counts.sum(axis=-1, keepdims=True, dtype=np.float64)
    return np.asarray(counts / np.where(totals > 0, totals, 1))


class Vectors:
    """Training histograms with each bin sorted, shared by every SVM that was fitted on them.

    A bin's kernel sum is piecewise linear in its value, so two running sums give it exactly
    without visiting the support vectors (Maji, Berg and Malik 2008).
    """

    def __init__(self, histograms: Array) -> None:
        self.histograms = histograms

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        order = np.argsort(self.histograms.T, axis=1, kind="stable")
        return order, np.take_along_axis(self.histograms.T, order, axis=1)

    @cached_property
    def prevalence(self) -> Array:
        """Each bin's mean over the examples that have points."""
        return normalised(self.histograms.sum(axis=0) + 1e-300)

    def bin_sums(self, histograms: Array, coefficients: Array) -> Array:
        """(row, bin): Σ_j α_j min(p_i, z_ji)."""
        used, sums = np.flatnonzero(histograms.any(axis=0)), np.zeros(histograms.shape)
        order, values = (each[used] for each in self._sorted)
        alphas, heights, bins = coefficients[order], histograms[:, used], np.arange(len(used))
        below, passed = (
            np.pad(each.cumsum(axis=1), ((0, 0), (1, 0))) for each in (alphas * values, alphas)
        )
        places = np.empty(heights.shape, int)
        for line, column, found in zip(values, heights.T, places.T, strict=True):
            found[:] = line.searchsorted(column)
        sums[:, used] = below[bins, places] + heights * (passed[:, -1] - passed[bins, places])
        return sums


def bias_shares(histograms: Array, regime: Regime, prevalence: Array) -> Array:
    """The share of the bias that each bin carries (equations 6 to 8); even where there are no points."""
    even = np.full(histograms.shape, 1 / histograms.shape[1])
    shares = {"uniform": even, "prevalence": prevalence, "histogram": histograms}[regime]
    return np.where(histograms.any(axis=1, keepdims=True), shares, even)


def closeness(
    found: PointSet, words: Array, spatial: Sequence[float], temporal: Sequence[float]
) -> Array:
    """(point, tree, σ in space, σ in time): how many points of its word stand near each point."""
    from keyreel.stages.actions.kernels import window_sums

    pixels = np.ascontiguousarray(found.pixels, np.float64)
    return window_sums(
        pixels,
        found.time * FRAME_RATE,
        np.ascontiguousarray(words),
        np.array(spatial, float),
        np.array(temporal, float),
    )


def crowding(
    found: PointSet, words: Array, bins: int, spatial: Sequence[float], temporal: Sequence[float]
) -> Array:
    """(σ in space, σ in time, bin): the mean closeness of each bin's points. No action changes it."""
    near = closeness(found, words, spatial, temporal).reshape(
        words.size, len(spatial) * len(temporal)
    )
    sums = np.stack([np.bincount(words.ravel(), column, bins) for column in near.T])
    return np.asarray(sums / np.bincount(words.ravel(), minlength=bins).clip(min=1)).reshape(
        len(spatial), len(temporal), bins
    )


def boosted(histograms: Array, support: Array, crowded: Array) -> Array:
    """Equations 9 to 12, scaled to sum to one. A bin's point weights sum to its support times its crowding."""
    return normalised(histograms * np.abs(support * crowded))
