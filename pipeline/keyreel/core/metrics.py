"""The two papers' measures of quality."""

from collections.abc import Sequence

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.records import Interval


def independence_ratio(times: Array, segments: Sequence[Interval]) -> float:
    """The share of segments that hold a key-frame. A segment includes its start, not its end."""
    starts, ends = np.array(segments).T - 1e-6
    ordered = np.sort(times)
    return float(np.mean(np.searchsorted(ordered, ends) > np.searchsorted(ordered, starts)))


def correlation(true_hits: Array, hits: Array, positives: float, total: float) -> Array:
    """Matthews correlation from counts; 0 where it is undefined."""
    spread = np.sqrt(hits * (total - hits) * float(positives) * (total - positives))
    return np.asarray((true_hits * total - hits * positives) / np.where(spread > 0, spread, np.inf))


def matthews(truth: Array, detected: Array) -> float:
    true_hits = np.asarray((truth & detected).sum())
    return float(correlation(true_hits, detected.sum(), truth.sum(), len(truth)))


def average_precision(truth: Array, scores: Array) -> float:
    order = np.argsort(-scores, kind="stable")
    last_of_ties = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    found = np.cumsum(truth[order])[last_of_ties]
    return float(
        (np.diff(found, prepend=0) * found / (last_of_ties + 1)).sum() / max(1, truth.sum())
    )
