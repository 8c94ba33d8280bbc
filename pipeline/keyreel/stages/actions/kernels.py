"""The two inner loops of the action paper, compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from keyreel.core.arrays import Array

_REACH = 11.0  # σ, past which the window is below 1e-13


def _compiled[F: Callable[..., Any]](function: F) -> F:
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "nnan", "nsz", "contract"}}
    try:
        return numba.njit(function, cache=True, **options)  # type: ignore[no-any-return]
    except RuntimeError:  # no folder to cache in
        return numba.njit(function, **options)  # type: ignore[no-any-return]


@_compiled
def intersections(histograms: Array) -> Array:
    """The histogram intersection kernel between all pairs of rows (equation 1)."""
    count, bins = histograms.shape
    kernel = np.empty((count, count))
    zero = histograms.dtype.type(0)
    # Four rows at a time use each value that is loaded four times.
    for top in range(0, count, 4):
        i, j, k, m = top, min(top + 1, count - 1), min(top + 2, count - 1), min(top + 3, count - 1)
        first, second, third, fourth = histograms[i], histograms[j], histograms[k], histograms[m]
        for other in range(m + 1):
            row = histograms[other]
            a = b = c = d = zero
            for place in range(bins):
                value = row[place]
                a += value if value < first[place] else first[place]
                b += value if value < second[place] else second[place]
                c += value if value < third[place] else third[place]
                d += value if value < fourth[place] else fourth[place]
            kernel[i, other] = kernel[other, i] = a
            kernel[j, other] = kernel[other, j] = b
            kernel[k, other] = kernel[other, k] = c
            kernel[m, other] = kernel[other, m] = d
    return kernel


@_compiled
def window_sums(
    pixels: Array, frames: Array, words: Array, spatial: Array, temporal: Array
) -> Array:
    """(point, tree, σ in space, σ in time): the sum in equation 10, over points of the same word.

    Points are in order of time and only near ones are visited, so the cost is linear in length.
    """
    count, trees = words.shape
    sums = np.ones((count, trees, len(spatial), len(temporal)))
    in_space, in_time = np.empty(len(spatial)), np.empty(len(temporal))
    horizon = _REACH * temporal.max()
    for this in range(count):
        for other in range(this + 1, count):
            lag = frames[other] - frames[this]
            if lag > horizon:
                break
            weighed = False
            for tree in range(trees):
                if words[this, tree] != words[other, tree]:
                    continue
                if not weighed:
                    distance = (pixels[this, 0] - pixels[other, 0]) ** 2 + (
                        pixels[this, 1] - pixels[other, 1]
                    ) ** 2
                    for s in range(len(spatial)):
                        in_space[s] = np.exp(-min(distance / (2 * spatial[s]) ** 2, 50.0))
                    for t in range(len(temporal)):
                        in_time[t] = np.exp(-min((lag / (2 * temporal[t])) ** 2, 50.0))
                    weighed = True
                for s in range(len(spatial)):
                    for t in range(len(temporal)):
                        sums[this, tree, s, t] += in_space[s] * in_time[t]
                        sums[other, tree, s, t] += in_space[s] * in_time[t]
    return sums
