"""`rpca`: robust PCA on raw pixels.

Dang and Radha, "RPCA-KFE: key frame extraction for video using robust principal component
analysis", IEEE Transactions on Image Processing 2015. The video is split into a low-rank and a
sparse part, and frames are chosen by an L1 problem over both. Inferred: the split is principal
component pursuit by the inexact augmented Lagrangian method (Lin, Chen and Ma 2010); a frame
scores the mean of how well its low-rank part stands for the others and how large its sparse part
is, both in L1; and a frame next to a chosen one is passed over. Pixels are 32 x 24 luminance.
"""

import numpy as np

from keyreel.core.arrays import Array
from keyreel.linalg import exact

_MOST_STEPS = 60


def separate(matrix: Array) -> tuple[Array, Array]:
    """The low-rank and the sparse part."""
    matrix = matrix.astype(np.float64)
    low, sparse = np.zeros((2, *matrix.shape))
    if not matrix.any():
        return low, sparse
    weight, largest = 1 / np.sqrt(max(matrix.shape)), exact.svd(matrix)[0][0]
    dual, step = matrix / max(largest, np.abs(matrix).max() / weight), largest / 1.25
    for _ in range(_MOST_STEPS):
        rest = matrix - low + step * dual
        sparse = np.sign(rest) * (np.abs(rest) - weight * step).clip(min=0)
        rest = matrix - sparse + step * dual
        values, vectors = exact.svd(rest)
        kept = values > step
        low = rest @ vectors[:, kept] * (1 - step / values[kept]) @ vectors[:, kept].T
        gap = matrix - low - sparse
        dual, step = dual + gap / step, step / 1.5
        if np.linalg.norm(gap) < 1e-5 * np.linalg.norm(matrix):
            break
    return low, sparse


def choose(features: Array, count: int, seed: int) -> Array:
    low, sparse = separate(features)
    typical = -np.abs(low - np.median(low, axis=0)).sum(axis=1)
    distinct = np.abs(sparse).sum(axis=1)
    score = (typical + distinct) / 2
    chosen: list[int] = []
    reach = len(features) // (4 * count)
    while len(chosen) < count and np.isfinite(score).any():
        chosen.append(int(score.argmax()))
        score[max(0, chosen[-1] - reach) : chosen[-1] + reach + 1] = -np.inf
    return np.sort(chosen)
