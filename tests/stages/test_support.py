"""The action paper's mathematics against scikit-learn and brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, matthews_corrcoef
from sklearn.svm import SVC

from keyreel.core import metrics as scores
from keyreel.stages.actions import kernels, points, splits, support, training, vocabulary

seeds = st.integers(0, 10**6)


def kernel(first, second):
    return np.minimum(first[:, None], second).sum(axis=2)


def point_set(random, count, seconds):
    time, pixels = np.sort(random.random(count)) * seconds, random.random((count, 2)) * 30
    descriptors = random.integers(256, size=(count, 162), dtype=np.uint8)
    return points.with_context(
        time, pixels, np.ones((count, 2), np.float32), descriptors, (0, seconds)
    )


@given(seeds, st.sampled_from(support.REGIMES))
def test_supports_sum_to_scikit_learns_decision(seed, regime):
    random = np.random.default_rng(seed)
    counts, truth = random.poisson(1.0, (45, 16)), np.arange(30) % 3 == 0
    counts[[4, 40]] = 0  # clips with no points
    histograms = support.normalised(counts)
    lesson = training.TrainingSet.of(counts[:30], counts[:30].sum(axis=1), np.arange(30), None)
    ours = training.classifiers(lesson, truth, ["plain"], 0)["plain"].first
    theirs = SVC(kernel=kernel, C=1, shrinking=False).fit(histograms[:30], truth)
    supports = ours.support(histograms, regime)
    np.testing.assert_allclose(
        supports.sum(axis=1), theirs.decision_function(histograms), atol=1e-6
    )
    bias = supports - np.einsum(
        "j,ijb->ib", ours.coefficients, np.minimum(histograms[:, None], histograms[:30])
    )
    shares = {
        "uniform": np.full(16, 1 / 16),
        "prevalence": np.delete(histograms[:30], 4, 0).mean(axis=0),
        "histogram": histograms[35],
    }
    np.testing.assert_allclose(
        bias[[35, 40]], ours.bias * np.array([shares[regime], shares["uniform"]]), atol=1e-9
    )


@given(seeds, st.integers(1, 9))
def test_the_kernel_equals_a_brute_force_sum(seed, count):
    histograms = np.random.default_rng(seed).random((count, 37))
    np.testing.assert_allclose(kernels.intersections(histograms), kernel(histograms, histograms))


@given(seeds, st.sampled_from([1.0, 5.0, 10.0]), st.sampled_from([1.0, 5.0, 10.0]))
def test_the_window_and_the_boosted_histogram_follow_equations_9_to_12(seed, spatial, temporal):
    random = np.random.default_rng(seed)
    found, words = point_set(random, 60, 12), random.integers(4, size=(60, 2)) + np.array([0, 4])
    places = np.c_[found.pixels / (2 * spatial), 25 * found.time / (2 * temporal)]
    envelope = np.exp(-np.square(places[:, None] - places).sum(axis=2))
    brute = np.stack([(envelope * (tree[:, None] == tree)).sum(axis=1) for tree in words.T], axis=1)
    np.testing.assert_allclose(
        support.closeness(found, words, [spatial], [temporal])[:, :, 0, 0], brute, rtol=1e-9
    )

    supports, counts = random.normal(size=9), np.bincount(words.ravel(), minlength=9)
    weights = np.array(
        [(supports[word] / max(1, counts[word]) * brute[words == word]).sum() for word in range(9)]
    )
    expected = counts * np.abs(weights) / (counts * np.abs(weights)).sum()
    crowded = support.crowding(found, words, 9, [spatial], [temporal])[0, 0]
    np.testing.assert_allclose(
        support.boosted(support.normalised(counts), supports, crowded), expected, rtol=1e-9
    )


def test_the_window_visits_only_near_points():
    class Counting:
        def __init__(self, values):
            self.values, self.reads = values, 0

        def __getitem__(self, place):
            self.reads += 1
            return self.values[place]

    reads = []
    for count in (100, 1000):
        frames = Counting(np.arange(count) * 5.0)
        kernels.window_sums.py_func(
            np.zeros((count, 2)), frames, np.zeros((count, 1), int), np.ones(1), np.ones(1)
        )
        reads.append(frames.reads)
    assert reads[1] < 11 * reads[0]


def test_words_are_the_leaves_that_scikit_learn_gives():
    from sklearn.ensemble import ExtraTreesRegressor

    random = np.random.default_rng(0)
    sets, truth = [point_set(random, 500, 8) for _ in range(8)], np.arange(8)[:, None] % 2 == 0
    drawn = vocabulary.sample(list(enumerate(sets)), 500, 0)
    labels = truth[drawn["example"], 0] / (0.5 + 1e-3)
    forest = ExtraTreesRegressor(
        3, max_leaf_nodes=8, max_features="sqrt", min_samples_leaf=20, random_state=0
    ).fit(drawn["values"][:, :162], labels)
    unseen = point_set(random, 300, 8)
    ours = vocabulary.fit(drawn, truth, 3, 8, 0, published=True).words(unseen)
    pairs = set(
        zip(
            ours.ravel().tolist(),
            (forest.apply(unseen.values()[:, :162]) + np.array([0, 100, 200])).ravel().tolist(),
            strict=True,
        )
    )
    assert len(pairs) == len({word for word, _ in pairs}) == len({leaf for _, leaf in pairs}) > 20


@given(seeds)
def test_scores_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth = np.r_[True, False, random.random(28) < 0.3]
    found = random.integers(6, size=30).astype(float)
    assert scores.matthews(truth, found > 2) == pytest.approx(matthews_corrcoef(truth, found > 2))
    assert scores.average_precision(truth, found) == pytest.approx(
        average_precision_score(truth, found)
    )


def test_a_frame_outside_every_segment_earns_nothing_and_a_boundary_counts_once():
    assert scores.independence_ratio(
        np.array([1.0, 1.5, 9.0]), [(0, 1), (1, 2), (4, 5)]
    ) == pytest.approx(1 / 3)


@given(seeds, st.integers(2, 9))
def test_halves_never_part_a_group(seed, count):
    random = np.random.default_rng(seed)
    groups = np.r_[np.arange(count), random.integers(count, size=40)]
    for half in splits.halves(groups, random.random((len(groups), 2)) < 0.3, 5, seed):
        assert not set(groups[half]) & set(groups[~half])
        assert abs(len(set(groups[half])) - count / 2) <= 0.5
