"""Saliency from a frame's distances to its neighbours in time: the first half of `salient-local`.

Mademlis, Tefas and Pitas, "Summarization of human activity videos using a salient dictionary",
ICIP 2017. It is built from the account in the key-frame paper: a dense matrix of distances between
frames, weighted by how near they are in time, after Duan et al. 2015. Inferred: the distance is
Euclidean, and the weight is Duan's 1 / (1 + separation), normalised so that the ends lose nothing.
"""

import numpy as np

from keyreel.core.arrays import Array

_BLOCK = 256


def saliency(features: Array) -> Array:
    """0 to 1 for each frame."""
    centred = features - features.mean(axis=0)
    squares, place = np.square(centred).sum(axis=1), np.arange(len(features))
    raw = np.empty(len(features))
    for start in range(0, len(features), _BLOCK):
        rows = slice(start, start + _BLOCK)
        distances = np.sqrt(
            (squares[rows, None] + squares - 2 * centred[rows] @ centred.T).clip(min=0)
        )
        weights = 1 / (1 + np.abs(place[rows, None] - place).astype(np.float32))
        raw[rows] = (distances * weights).sum(axis=1) / weights.sum(axis=1)
    return np.asarray((raw - raw.min()) / (np.ptp(raw) or 1))
