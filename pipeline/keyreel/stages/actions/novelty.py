"""Keeping footage that is unlike the training examples from counting as a hit.

A vocabulary puts every point in some word, however strange it is, so an SVM will judge anything.
Two distances between raw descriptors tell when it should not be believed: to the nearest of all
examples' points, and how much nearer the action's absence is than the action (Boiman et al. 2008).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.core.arrays import Array

SAMPLED = 96
"""Points of an example or a window that are compared."""
_POOL_POINTS, _CALIBRATING_EXAMPLES, _FEWEST_EXAMPLES = 6144, 60, 5
_FREE_SPREADS = 1.5  # by which a window may be further off than the action's own held-out examples
_PENALTY = 0.5  # of score, for each further spread
_LEAST_SPREAD = 0.03


@dataclass(frozen=True)
class Guard:
    pool: Array
    """Descriptors of training points."""
    is_positive: Array
    usual: Array
    """Of the two distances, for the action's examples against other groups; then their spreads."""

    def applied(self, scores: Array, descriptors_of: Callable[[int], Array], above: float) -> Array:
        """The scores, with those `above` a floor lowered by how strange their points are."""
        scores = scores.copy()
        for place in np.flatnonzero(scores > above).tolist():
            if len(descriptors := thinned(descriptors_of(place))):
                spreads = (
                    _distances(descriptors, self.pool, self.is_positive) - self.usual[0]
                ) / self.usual[1]
                scores[place] -= _PENALTY * (spreads - _FREE_SPREADS).clip(min=0).sum()
        return scores


def thinned(descriptors: Array) -> Array:
    count = len(descriptors)
    return descriptors if count <= SAMPLED else descriptors[np.arange(SAMPLED) * count // SAMPLED]


def pool_of(samples: Sequence[Array]) -> tuple[Array, Array]:
    """Descriptors of these examples, and the example of each."""
    every = np.concatenate(samples)
    chosen = np.arange(count := min(len(every), _POOL_POINTS)) * len(every) // max(1, count)
    return every[chosen], np.repeat(np.arange(len(samples)), list(map(len, samples)))[chosen]


def fit(
    samples: Sequence[Array], pool: Array, owners: Array, truth: Array, groups: Array
) -> Guard | None:
    """None if too few examples can be set against other groups."""
    found, is_positive = [], truth[owners]
    positives = np.flatnonzero(truth)
    for example in positives[:: 1 + len(positives) // _CALIBRATING_EXAMPLES]:
        others = groups[owners] != groups[example]
        if len(samples[example]) and len(np.unique(is_positive[others])) == 2:
            found.append(_distances(samples[example], pool[others], is_positive[others]))
    if len(found) < _FEWEST_EXAMPLES:
        return None
    return Guard(
        pool,
        is_positive,
        np.stack([np.mean(found, axis=0), np.std(found, axis=0).clip(min=_LEAST_SPREAD)]),
    )


def _distances(descriptors: Array, pool: Array, is_positive: Array) -> Array:
    own, known = (each / np.float32(255) for each in (descriptors, pool))
    squares = np.vecdot(known, known)[:, None] - 2 * known @ own.T
    to_action, to_rest = (
        np.sqrt((squares[side].min(axis=0) + np.vecdot(own, own)).clip(min=0))
        for side in (is_positive, ~is_positive)
    )
    return np.array([np.minimum(to_action, to_rest).mean(), (to_action - to_rest).mean()])
