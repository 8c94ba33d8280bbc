"""The visual vocabulary: a randomized forest whose leaves are the words (Moosmann et al. 2006)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.core.arrays import Array, Rows
from keyreel.stages.actions import points
from keyreel.stages.actions.points import PointSet

SAMPLED_POINTS = 40_000
_BATCH = 8192


@dataclass(frozen=True)
class Vocabulary:
    """All trees' nodes in flat arrays. A leaf has a word, from 0, and is its own child."""

    roots: Array
    feature: Array
    threshold: Array
    children: Array
    word: Array

    @property
    def size(self) -> int:
        return int(self.word.max()) + 1

    def words(self, found: PointSet) -> Array:
        """(point, tree): the word that each tree gives each point."""
        batches = [
            self._descend(found[start : start + _BATCH].values())
            for start in range(0, len(found), _BATCH)
        ]
        return np.concatenate([np.zeros((0, len(self.roots)), np.int32), *batches], dtype=np.int32)

    def _descend(self, values: Array) -> Array:
        nodes = np.tile(self.roots, len(values))
        pending = np.arange(len(nodes))
        at, offsets = nodes, pending // len(self.roots) * values.shape[1]
        while len(pending):
            at = self.children.take(
                2 * at + (values.take(offsets + self.feature.take(at)) > self.threshold.take(at))
            )
            nodes[pending] = at
            inner = np.flatnonzero(self.word.take(at) < 0)
            pending, at, offsets = pending.take(inner), at.take(inner), offsets.take(inner)
        return np.asarray(self.word[nodes].reshape(len(values), -1))


def sample(examples: Sequence[tuple[int, PointSet]], each: int, seed: int) -> Rows:
    """Up to `each` points of every numbered example, the same however examples are grouped."""
    drawn = [
        (number, found[np.random.default_rng([seed, number]).permutation(len(found))[:each]])
        for number, found in examples
    ]
    return {
        "values": np.concatenate(
            [
                np.zeros((0, points.CONTEXT.stop), np.float32),
                *(found.values() for _, found in drawn),
            ]
        ),
        "reach": np.concatenate([np.zeros(0, np.uint8), *(found.reach for _, found in drawn)]),
        "example": np.repeat(
            np.array([number for number, _ in drawn], int), [len(found) for _, found in drawn]
        ),
    }


def fit(
    drawn: Rows, truth: Array, trees: int, leaves: int, seed: int, *, published: bool
) -> Vocabulary:
    """One vocabulary for all actions, each point taking its example's labels.

    The published one has `trees` trees on HOG and HOF. Ours has twice as many on those and the
    scale, and as many again on the context.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    values, labels = drawn["values"], truth[drawn["example"]].astype(float)
    if not len(values):
        values, labels = np.zeros((1, points.CONTEXT.stop), np.float32), np.zeros((1, 1))
    labels /= labels.std(axis=0) + 1e-3  # so that rare actions shape the trees too
    channels = (
        [np.arange(points.SCALE.start)]
        if published
        else [np.arange(points.SCALE.stop), points.usable_context(drawn["reach"])]
    )
    nodes: list[tuple[Array, Array, Array]] = []
    roots = [0]
    for columns in channels:
        forest = ExtraTreesRegressor(
            trees if published else 2 * trees,
            max_leaf_nodes=leaves,
            max_features="sqrt",
            min_samples_leaf=min(20, 1 + len(values) // 200),
            random_state=seed,
        ).fit(values[:, columns], labels if labels.shape[1] > 1 else labels[:, 0])
        for tree in (estimator.tree_ for estimator in forest.estimators_):
            children = np.c_[tree.children_left, tree.children_right]
            children = np.where(children < 0, np.arange(tree.node_count)[:, None], children)
            nodes.append((columns[tree.feature.clip(min=0)], tree.threshold, children + roots[-1]))
            roots.append(roots[-1] + tree.node_count)
    feature, threshold, children = (np.concatenate(each) for each in zip(*nodes, strict=True))
    is_leaf = children[:, 0] == np.arange(len(children))
    return Vocabulary(
        np.array(roots[:-1]),
        feature,
        threshold,
        children,
        np.where(is_leaf, np.cumsum(is_leaf) - 1, -1),
    )
