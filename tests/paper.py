"""The key-frame paper in plain dense NumPy: the oracle for the out-of-core method."""

import numpy as np


def jenks_band(values):
    """The middle of the three classes with the least variance within, by trying every pair of breaks."""
    sums, squares = np.r_[0, np.cumsum(values)], np.r_[0, np.cumsum(values**2)]

    def scatter(start, stop):
        return squares[stop] - squares[start] - (sums[stop] - sums[start]) ** 2 / (stop - start)

    first, stop = np.triu_indices(len(values), 1)
    first, stop = first[first > 0], stop[first > 0]
    best = (scatter(0, first) + scatter(first, stop) + scatter(stop, len(values))).argmin()
    return int(first[best]), int(stop[best])


def saliency(matrix, band, half_window):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    middle = slice(*band)
    raw = np.abs(left[:, middle] * values[middle] @ right[middle]).sum(axis=1)
    average = [raw[max(0, i - half_window) : i + half_window + 1].mean() for i in range(len(raw))]
    above = np.maximum(0, raw - average)
    return above / above.max()


def leverage(matrix, rank):
    return (np.linalg.svd(matrix, full_matrices=False)[0][:, :rank] ** 2).sum(axis=1)


def with_spectrum(values, rows, width, seed=0):
    random = np.random.default_rng(seed)
    left, right = (
        np.linalg.qr(random.standard_normal((side, len(values))))[0] for side in (rows, width)
    )
    return left * values @ right.T
