"""Splits that never part a group."""

import numpy as np

from keyreel.core.arrays import Array

_TRIES = 20


def folds(groups: Array, truth: Array, count: int, seed: int) -> Array:
    """A fold number for each example. Of a few random deals, the one that spreads labels best.

    `truth` is (example, action). There are fewer than `count` folds if there are fewer groups.
    """
    names, member = np.unique(groups, return_inverse=True)
    count, random = min(count, len(names)), np.random.default_rng(seed)
    both = np.c_[truth, ~truth]
    deals = [(random.permutation(len(names)) % count)[member] for _ in range(_TRIES)]
    return min(
        deals,
        key=lambda deal: sum(int((~both[deal == fold].any(axis=0)).sum()) for fold in range(count)),
    )


def halves(groups: Array, truth: Array, repeats: int, seed: int) -> list[Array]:
    """The paper's protocol: for each repeat, which examples are in the training half."""
    return [
        folds(groups, truth, 2, seed * 1000 + repeat) == repeat % 2 for repeat in range(repeats)
    ]
