"""Fitting one action's classifiers, with every setting chosen inside the training examples."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
import sklearn
from scipy.ndimage import gaussian_filter1d
from sklearn.svm import SVC

from keyreel.core import metrics
from keyreel.core.arrays import Array
from keyreel.stages.actions import novelty, splits, support
from keyreel.stages.actions.kernels import intersections
from keyreel.stages.actions.model import Choices, Classifier, Saliency, Svm
from keyreel.stages.actions.support import REGIMES, SIGMAS, Vectors

_COSTS = (2.0, 0.7, 8.0)  # the first stands unless another is clearly better
_CLEARLY = 0.02
_MIXES = (((0.05, 0.0, 0.45), 2.0), ((0.02, 0.48, 0.0), 8.0), ((0.2, 0.05, 0.25), 2.0))
"""With vision: the variance that the kernels of points, look and change are given, and the cost."""
_PLENTY = 50  # examples on each side, from which an SVM's own threshold beats an estimated one
_FOLDS = 5
_ENOUGH_HELD_OUT = 300


@dataclass(frozen=True)
class TrainingSet:
    """The training examples under one vocabulary: all that actions and settings have in common."""

    counts: Array
    vectors: Vectors
    kernel: Array
    points: Array
    groups: Array
    crowded: Array | None
    """(example, σ in space, σ in time, bin), where the saliency variant is wanted."""
    samples: Sequence[Array] = ()
    """Some descriptors of each, where the default variant is wanted."""
    embeddings: Array | None = None
    """(example, channel, landmark), with vision."""

    @cached_property
    def pool(self) -> tuple[Array, Array]:
        return novelty.pool_of(self.samples)

    @classmethod
    def of(
        cls,
        counts: Array,
        points: Array,
        groups: Array,
        crowded: Array | None,
        samples: Sequence[Array] = (),
        embeddings: Array | None = None,
    ) -> "TrainingSet":
        histograms = support.normalised(counts)
        return cls(
            counts,
            Vectors(histograms),
            intersections(histograms),
            points,
            groups,
            crowded,
            samples,
            embeddings,
        )


def _fit(
    kernel: Array, truth: Array, inside: Array, cost: float, balanced: bool = True
) -> tuple[Array, float]:
    """Signed coefficients over all examples, zero outside `inside`, and the bias."""
    coefficients, labels = np.zeros(len(truth)), truth[inside]
    if labels.all() or not labels.any():
        return coefficients, 1.0 if labels.any() else -1.0
    weights = {0: 0.5 / (1 - labels.mean()), 1: 0.5 / labels.mean()} if balanced else None
    block = kernel if inside.all() else kernel[inside][:, inside]
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        # The kernel is all there already, and libsvm never shrinks to advantage at this size.
        machine = SVC(kernel="precomputed", C=cost, class_weight=weights, shrinking=False).fit(
            block, labels.astype(int)
        )
    coefficients[np.flatnonzero(inside)[machine.support_]] = machine.dual_coef_[0]
    return coefficients, float(machine.intercept_[0])


def _held_out(training_set: TrainingSet, truth: Array, seed: int) -> list[Array]:
    """Validation folds that leave both classes to learn from; with many examples, few will do."""
    fold = splits.folds(
        training_set.groups,
        truth[:, None],
        _FOLDS if len(truth) < 3 * _ENOUGH_HELD_OUT else 3,
        seed,
    )
    chosen: list[Array] = []
    for held in (fold == number for number in range(fold.max() + 1)):
        so_far = np.any(chosen, axis=0) if chosen else np.zeros(len(truth), bool)
        enough = (
            so_far.sum() >= _ENOUGH_HELD_OUT
            and min(truth[so_far].sum(), (~truth[so_far]).sum()) >= 20
        )
        if not enough and len(np.unique(truth[~held])) == 2:
            chosen.append(held)
    return chosen


def _validate(kernel: Array, truth: Array, held: Array, cost: float) -> Array:
    coefficients, bias = _fit(kernel, truth, ~held, cost)
    return np.asarray((kernel @ coefficients)[held] + bias)


def _threshold(truth: Array, decisions: Array, prevalence: float) -> float:
    """Midway between two noisy estimates: the best smoothed MCC, and the right number of detections."""
    if truth.all() or not truth.any():
        return 0.0
    order = np.argsort(-decisions, kind="stable")
    ranked = decisions[order]
    cuts = (ranked[1:] + ranked[:-1]) / 2
    curve = metrics.correlation(
        np.cumsum(truth[order])[:-1], np.arange(1, len(truth)), truth.sum(), len(truth)
    )
    best = cuts[gaussian_filter1d(curve, 0.02 * len(truth)).argmax()]
    return float(best + cuts[np.clip(round(prevalence * len(truth)) - 1, 0, len(cuts) - 1)]) / 2


def _best(
    truth: Array, held: Sequence[Array], decisions: Sequence[Array], margin: float
) -> tuple[int, float]:
    """The candidate with the best average precision, the first within `margin`, and its threshold."""
    if not held:
        return 0, 0.0
    known = np.concatenate([truth[fold] for fold in held])
    merit = np.array([metrics.average_precision(known, each) for each in decisions])
    merit[0] += margin
    return int(merit.argmax()), _threshold(
        known, decisions[int(merit.argmax())], float(truth.mean())
    )


def classifiers(
    training_set: TrainingSet, truth: Array, variants: Sequence[str], seed: int
) -> dict[str, Classifier]:
    """A classifier for each variant. `default` is `tuned` on our vocabulary, and needs some points."""
    everything, found = np.ones(len(truth), bool), {}
    if "plain" in variants:
        found["plain"] = Classifier(
            Choices(C=1.0, threshold=0.0),
            Svm(training_set.vectors, *_fit(training_set.kernel, truth, everything, 1.0, False)),
        )
    if set(variants) == {"plain"}:
        return found
    held = _held_out(training_set, truth, seed)
    decisions = [
        np.concatenate(
            [np.zeros(0), *(_validate(training_set.kernel, truth, fold, cost) for fold in held)]
        )
        for cost in _COSTS
    ]
    best, threshold = _best(truth, held, decisions, _CLEARLY)
    cost = _COSTS[best]
    first = Svm(training_set.vectors, *_fit(training_set.kernel, truth, everything, cost))
    fewest = (
        int(np.clip(np.percentile(training_set.points[truth], 10) / 2, 1, 30)) if truth.any() else 1
    )
    found["tuned"] = Classifier(Choices(C=cost, threshold=threshold), first)
    if "default" in variants:
        ours = (
            found["tuned"]
            if training_set.embeddings is None
            else _with_tokens(training_set, truth, held)
        )
        guard = novelty.fit(training_set.samples, *training_set.pool, truth, training_set.groups)
        choices = msgspec.structs.replace(ours.choices, fewest_points=fewest)
        found["default"] = replace(ours, choices=choices, guard=guard)
    if "saliency" in variants:
        found["saliency"] = _with_saliency(training_set, truth, held, first, cost)
    return {variant: found[variant] for variant in variants}


def _with_tokens(training_set: TrainingSet, truth: Array, held: Sequence[Array]) -> Classifier:
    """One SVM on a sum of kernels. Where they are folded into its weights, points and tokens score apart."""
    embeddings = training_set.embeddings
    assert embeddings is not None
    kernels = [training_set.kernel, *(each @ each.T for each in np.moveaxis(embeddings, 1, 0))]
    variances = np.array([max(np.diag(each).mean() - each.mean(), 1e-6) for each in kernels])

    def mixed(shares: Sequence[float]) -> Array:
        return np.asarray(
            sum(weight * each for weight, each in zip(shares / variances, kernels, strict=True))
        )

    decisions = []
    for shares, cost in _MIXES:
        kernel = mixed(shares)
        decisions.append(
            np.concatenate([np.zeros(0), *(_validate(kernel, truth, fold, cost) for fold in held)])
        )
    best, threshold = _best(truth, held, decisions, 0.0)
    shares, cost = _MIXES[best]
    coefficients, bias = _fit(mixed(shares), truth, np.ones(len(truth), bool), cost)
    weights = shares / variances
    return Classifier(
        Choices(C=cost, threshold=threshold * bool(min(truth.sum(), (~truth).sum()) < _PLENTY)),
        Svm(training_set.vectors, weights[0] * coefficients, bias),
        token_weights=weights[1:, None] * np.tensordot(coefficients, embeddings, 1),
    )


SALIENCIES = [Saliency(*setting) for setting in itertools.product(REGIMES, SIGMAS, SIGMAS)]


def crowded_at(crowded: Array, saliency: Saliency) -> Array:
    return crowded[:, SIGMAS.index(saliency.sigma_xy), SIGMAS.index(saliency.sigma_t)]


def _boostings(
    training_set: TrainingSet, first: Svm, settings: Sequence[Saliency]
) -> Iterator[Array]:
    assert training_set.crowded is not None
    histograms = training_set.vectors.histograms
    for regime, group in itertools.groupby(settings, lambda setting: setting.regime):
        supports = first.support(histograms, regime)
        for setting in group:
            yield support.boosted(histograms, supports, crowded_at(training_set.crowded, setting))


def _with_saliency(
    training_set: TrainingSet, truth: Array, held: Sequence[Array], first: Svm, cost: float
) -> Classifier:
    """The paper's 27 settings. The first SVM is refitted in each fold, so it never sees what is held out."""
    decisions: list[list[Array]] = [[np.zeros(0)] for _ in SALIENCIES]
    for fold in held:
        inner = Svm(training_set.vectors, *_fit(training_set.kernel, truth, ~fold, cost))
        for found, boosted in zip(
            decisions, _boostings(training_set, inner, SALIENCIES), strict=True
        ):
            found.append(_validate(intersections(boosted.astype(np.float32)), truth, fold, cost))
    best, threshold = _best(truth, held, [np.concatenate(each) for each in decisions], 0.0)
    (boosted,) = _boostings(training_set, first, [SALIENCIES[best]])
    coefficients, bias = _fit(intersections(boosted), truth, np.ones(len(truth), bool), cost)
    kept = (coefficients != 0) | (np.arange(len(truth)) == 0)
    second = Svm(Vectors(boosted[kept]), coefficients[kept], bias)
    return Classifier(
        Choices(C=cost, threshold=threshold, saliency=SALIENCIES[best]), first, second
    )
