"""The steps of `salient-svd` that follow the factorization.

Mademlis, Tefas and Pitas, "Regularized SVD-based video frame saliency for unsupervised activity
video summarization". Matrices here are (frame, feature), the transpose of the paper's.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from keyreel.core.arrays import Array, Rows, joined, sliced


def raw_saliency(blocks: Iterable[Array], band_vectors: Array) -> Array:
    """The L1 norm of each frame's part within the band (equations 4 and 5)."""
    vectors = band_vectors.astype(np.float32, copy=False)
    return np.concatenate(
        [
            np.abs(block.astype(np.float32, copy=False) @ vectors @ vectors.T).sum(axis=1)
            for block in blocks
        ]
    )


def enhance(raw: Array, times: Array, half_window_s: float) -> Array:
    """What stands above the moving average, scaled to [0, 1]. The window shrinks at the ends."""
    low = np.searchsorted(times, times - half_window_s - 1e-6)
    high = np.searchsorted(times, times + half_window_s + 1e-6)
    sums = np.concatenate([[0], np.cumsum(raw, dtype=np.float64)])
    above = (raw - (sums[high] - sums[low]) / (high - low)).clip(min=0)
    return np.asarray(above / above.max()) if above.max() > 1e-5 * raw.max() else np.zeros(len(raw))


def frame_weights(saliency: Array, alpha: float) -> Array:
    """Equation 3. With no saliency anywhere, frames weigh the same whatever α is."""
    return np.asarray(
        1 - alpha + alpha * saliency if saliency.any() else np.ones(len(saliency)), np.float32
    )


def draw_size(count: int) -> int:
    """Of the order of C log C, and enough that a small draw rarely misses a direction."""
    return math.ceil(2 * count * (1 + math.log(count)))


def draw(
    blocks: Iterable[Array], first_row: int, to_left: Array, count: int, seed: int
) -> tuple[Rows, Array]:
    """Stage one for these rows: candidates drawn by leverage, and every row's leverage.

    Each row has its own random number, and the rows with the highest leverage for that number are
    drawn (priority sampling), so the draw does not depend on how rows are grouped.
    """
    random = np.random.Generator(np.random.PCG64(seed).advance(first_row))
    drawn: list[Rows] = []
    leverages = []
    for block in blocks:
        left = block.astype(to_left.dtype, copy=False) @ to_left
        leverages.append(np.square(left).sum(axis=1))
        priority = leverages[-1] / (1 - random.random(len(block)))
        rows = {"row": first_row + np.arange(len(block)), "priority": priority, "left": left}
        drawn = [best_drawn([*drawn, rows], count)]
        first_row += len(block)
    return drawn[0], np.concatenate(leverages)


def best_drawn(draws: Sequence[Rows], count: int) -> Rows:
    rows = joined(draws)
    return sliced(rows, np.argsort(-rows["priority"], kind="stable")[: draw_size(count)])


def keep(drawn: Rows, count: int) -> Array:
    """Stage two: pivoted QR on the rescaled draw. Gives fewer than `count` if the rank is lower."""
    from scipy.linalg import qr

    drawn = sliced(drawn, drawn["priority"] > 1e-12)
    left, rank = drawn["left"].astype(np.float64), drawn["left"].shape[1]
    if not left.size:
        return np.zeros(0, int)
    leverage = np.square(left).sum(axis=1)
    chance = np.minimum(1, draw_size(count) * leverage / rank)
    # Rescaling makes most rows equally long. The small power lets leverage, not rounding, decide.
    triangle, pivots = qr(left.T * leverage**0.01 / np.sqrt(chance), mode="r", pivoting=True)
    lengths = np.abs(np.diag(triangle))
    chosen: Array = drawn["row"][pivots[: (lengths > 1e-4 * lengths[0]).sum()]]
    return np.sort(chosen)
