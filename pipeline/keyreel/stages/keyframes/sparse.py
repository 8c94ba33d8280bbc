"""`sparse`: minimum sparse reconstruction.

Mei, Guan, Wang, Wan, He and Feng, "Video summarization via minimum sparse reconstruction", Pattern
Recognition 2015, in its off-line form: keep adding the frame of which the key-frames so far
reconstruct the smallest percentage. Inferred: the first key-frame is the one farthest from the
mean, and the search stops at the count, not at a percentage.
"""

import numpy as np

from keyreel.core.arrays import Array


def choose(features: Array, count: int, seed: int) -> Array:
    energy = np.square(features).sum(axis=1, dtype=np.float64)
    chosen = [int((energy - 2 * features @ features.mean(axis=0)).argmax())]
    left, basis = energy.copy(), np.zeros((0, features.shape[1]))
    while len(chosen) < count:
        direction = features[chosen[-1]].astype(np.float64)
        for _ in range(2):
            direction -= basis.T @ (basis @ direction)
        basis = np.vstack([basis, direction / (np.linalg.norm(direction) or 1)])
        left -= np.square(features @ basis[-1].astype(features.dtype), dtype=np.float64)
        unexplained = left / np.where(energy > 0, energy, np.inf)
        unexplained[chosen] = 0
        if unexplained.max() < 1e-6:
            break
        chosen.append(int(unexplained.argmax()))
    return np.sort(chosen)
