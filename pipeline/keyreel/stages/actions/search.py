"""Sliding windows over a video's points, and the hits that they merge into."""

import math
from dataclasses import dataclass

import numpy as np

from keyreel.core.arrays import Array, runs
from keyreel.core.records import Hit, Interval
from keyreel.stages.actions import support
from keyreel.stages.actions.model import Classifier
from keyreel.stages.actions.points import PointSet
from keyreel.stages.actions.tokens import TokenSet, TokenSpace

TICK_S = 0.2
"""Support over time is summed in steps this long."""
NEAR_MISS = 0.3
"""A score this little below the threshold is listed for a person to judge."""
_NEAR_MISSES = 3  # for an action in a video, and as many more for each hour
_OVERLAP = 4
_TRIMMED = 0.05  # of a hit's support, from each end


@dataclass(frozen=True)
class Windows:
    """Window i covers `cells` strides from stride i. A short video is a single window."""

    start_s: float
    stride_s: float
    cells: int
    count: int

    @classmethod
    def over(cls, covered: Interval, window_s: float) -> "Windows":
        length = covered[1] - covered[0]
        if length <= 1.5 * window_s:
            return cls(covered[0], length + 1e-6, 1, 1)
        strides = round(length / window_s * _OVERLAP)
        return cls(covered[0], (length + 1e-6) / strides, _OVERLAP, strides - _OVERLAP + 1)

    def span(self, first: int, last: int) -> Interval:
        return self.start_s + first * self.stride_s, self.start_s + (
            last + self.cells
        ) * self.stride_s

    def touching(self, span: Interval, more: int = 0) -> range:
        first, last = (math.floor((edge - self.start_s) / self.stride_s) for edge in span)
        return range(max(0, first - self.cells + 1 - more), min(self.count, last + 1 + more))


def _shared_downhill(penalties: Array, scores: Array) -> Array:
    """The end of a movement has too few points to look strange, so it shares its middle's penalty."""
    beside = np.pad(penalties, 1), np.pad(scores, 1, constant_values=-np.inf)
    for side in (slice(None, -2), slice(2, None)):
        theirs = beside[0][side] * (beside[1][side] > scores)
        penalties = np.maximum(penalties, (beside[0][1:-1] + theirs) / 2)
    return penalties


def scan(
    found: PointSet,
    words: Array,
    classifier: Classifier,
    windows: Windows,
    which: range,
    from_tokens: Array | float = 0.0,
    floor: float = -NEAR_MISS,
) -> tuple[Array, Array]:
    """These windows' scores, and each point's evidence: its mean over the windows that hold it.

    Scores below `floor` are of no interest, and are not checked for strange footage.
    """
    bins, trees = classifier.first.vectors.histograms.shape[1], words.shape[1]
    cells = len(which) + windows.cells - 1
    cell = np.floor((found.time - windows.start_s) / windows.stride_s).astype(int) - which.start
    edges = np.searchsorted(cell, np.arange(cells + 1))
    inside = slice(edges[0], edges[-1])
    per_cell = np.bincount(
        (cell[inside, None] * bins + words[inside]).ravel(), minlength=cells * bins
    ).reshape(cells, bins)
    counts = sum(per_cell[shift : shift + len(which)] for shift in range(windows.cells))
    assert isinstance(counts, np.ndarray)

    parts = [slice(edges[at], edges[at + windows.cells]) for at in range(len(which))]
    saliency, crowded, near = classifier.choices.saliency, None, np.ones(1)
    if saliency is not None:
        sigmas = [saliency.sigma_xy], [saliency.sigma_t]
        crowded = np.stack(
            [support.crowding(found[part], words[part], bins, *sigmas)[0, 0] for part in parts]
        )
        near = support.closeness(found[inside], words[inside], *sigmas)[:, :, 0, 0]
    points = counts.sum(axis=1) // trees
    window_scores, supports = classifier.judge(
        support.normalised(counts), points, crowded, from_tokens
    )
    if classifier.guard is not None:
        guarded = classifier.guard.applied(
            window_scores, lambda at: found.descriptors[parts[at]], floor
        )
        window_scores = window_scores - _shared_downhill(window_scores - guarded, window_scores)
    # No variant finds an action where nothing moves.
    window_scores = np.where(points > 0, window_scores, np.minimum(window_scores, -1))

    shares, holders = np.zeros((cells, bins)), np.zeros((cells, 1))
    for shift in range(windows.cells):
        shares[shift : shift + len(which)] += supports / counts.clip(min=1)
        holders[shift : shift + len(which)] += 1
    evidence = np.zeros(len(found))
    evidence[inside] = ((shares / holders)[cell[inside, None], words[inside]] * near).sum(axis=1)
    return window_scores, evidence


def scan_tokens(
    samples: TokenSet,
    space: TokenSpace,
    features: Array,
    weights: Array,
    windows: Windows,
    which: range,
) -> tuple[Array, Array]:
    """What tokens add to these windows' scores, and each sample's evidence."""
    shares, times = np.einsum("csl,cl->cs", features, weights), samples.time
    scores, evidence, holders = np.zeros(len(which)), np.zeros(len(times)), np.zeros(len(times))
    for place, window in enumerate(which):
        part = slice(*np.searchsorted(times, windows.span(window, window)))
        own = (shares[:, part] / space.length(samples[part])[:, None]).sum(axis=0)
        scores[place] = own.sum()
        evidence[part] += own
        holders[part] += 1
    return scores, evidence / holders.clip(min=1)


def near_misses(
    windows: Windows, window_scores: Array, support_over_time: Array, end_s: float, threshold: float
) -> tuple[Hit, ...]:
    """The best stretches that fell just short, in order of time."""
    found = hits(windows, window_scores, support_over_time, end_s, threshold - NEAR_MISS)
    short = sorted(
        (each for each in found if each.score <= threshold), key=lambda each: -each.score
    )
    return tuple(
        sorted(short[: _NEAR_MISSES * (1 + int(end_s // 3600))], key=lambda each: each.start_s)
    )


def hits(
    windows: Windows,
    window_scores: Array,
    support_over_time: Array,
    end_s: float,
    threshold: float = 0.0,
) -> tuple[Hit, ...]:
    """Runs of detected windows, each tightened to where its points speak for the action."""
    detected = np.convolve(window_scores > threshold, np.ones(windows.cells)) > 0
    found = []
    for first, stop in runs(detected):
        last = stop - windows.cells
        start, end = windows.span(first, last)
        ticks = np.arange(
            round(start / TICK_S),
            min(len(support_over_time), max(round(end / TICK_S), round(start / TICK_S) + 1)),
        )
        weights = support_over_time[ticks].clip(min=0) + 1e-9
        share = np.cumsum(weights) / weights.sum()
        early, late = ticks[np.searchsorted(share, (_TRIMMED, 1 - _TRIMMED))]
        smoothed = np.convolve(weights, (1, 2, 1))[1:-1] * ((ticks >= early) & (ticks <= late))
        found.append(
            Hit(
                start_s=round(float(max(start, early * TICK_S)), 3),
                end_s=round(float(min(end, end_s, (late + 1) * TICK_S)), 3),
                score=round(float(window_scores[first : last + 1].max()), 4),
                peak_s=round(float(min(end_s, (ticks[smoothed.argmax()] + 0.5) * TICK_S)), 3),
            )
        )
    return tuple(found)
