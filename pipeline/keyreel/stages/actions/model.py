"""A trained model: a vocabulary, the training histograms, and a classifier for each action."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct

from keyreel.core.arrays import Array
from keyreel.stages.actions import support
from keyreel.stages.actions.novelty import Guard
from keyreel.stages.actions.support import Regime, Vectors
from keyreel.stages.actions.tokens import TokenSpace
from keyreel.stages.actions.vocabulary import Vocabulary


class Saliency(Struct, frozen=True):
    regime: Regime
    sigma_xy: float
    sigma_t: float


class Choices(Struct, frozen=True, kw_only=True):
    """What cross-validation chose."""

    C: float
    threshold: float
    saliency: Saliency | None = None
    fewest_points: int = 0
    """Fewer points than this are too little evidence for the action."""


@dataclass(frozen=True)
class Svm:
    vectors: Vectors
    coefficients: Array
    """Signed, one for each vector, and zero for those that are not support vectors."""
    bias: float

    def support(self, histograms: Array, regime: Regime) -> Array:
        """Equation 4. Each row sums to the decision value."""
        shares = support.bias_shares(histograms, regime, self.vectors.prevalence)
        return np.asarray(self.vectors.bin_sums(histograms, self.coefficients) + self.bias * shares)

    def decide(self, histograms: Array) -> Array:
        return np.asarray(
            self.vectors.bin_sums(histograms, self.coefficients).sum(axis=1) + self.bias
        )


@dataclass(frozen=True)
class Classifier:
    choices: Choices
    first: Svm
    second: Svm | None = None
    guard: Guard | None = None
    token_weights: Array | None = None
    """(channel, landmark). Their product with a span's embedding adds to its score."""

    def judge(
        self,
        histograms: Array,
        points: Array,
        crowded: Array | None = None,
        from_tokens: Array | float = 0.0,
    ) -> tuple[Array, Array]:
        """Each row's score, which is positive where the action is detected, and its bins' support.

        `points` counts each row's points; `crowded` is needed where there is a second SVM.
        """
        saliency, threshold = self.choices.saliency, self.choices.threshold
        if self.second is None or saliency is None or crowded is None:
            # With the threshold counted as bias, the points' evidence sums to the score.
            evidence = Svm(
                self.first.vectors, self.first.coefficients, self.first.bias - threshold
            ).support(histograms, "histogram")
            scores = evidence.sum(axis=1) + from_tokens
        else:
            evidence = self.first.support(histograms, saliency.regime)
            scores = self.second.decide(support.boosted(histograms, evidence, crowded)) - threshold
        return np.where(
            points < self.choices.fewest_points, np.minimum(scores, 0) - 1, scores
        ), evidence


class Quality(Struct, frozen=True, kw_only=True):
    """What training can say of one action."""

    positives: int
    negatives: int
    window_s: float
    """The usual length of its examples, and so of the windows that are searched."""
    mcc: float | None = None
    """Expected on new groups, from cross-validation; None if the examples do not allow it."""
    mcc_range: tuple[float, float] | None = None
    """Where it lies nine times in ten, when the groups are drawn again."""
    groups: int = 0
    average_precision: float | None = None
    advice: str = ""


@dataclass(frozen=True)
class Model:
    variant: str
    vocabulary: Vocabulary
    counts: Array
    """(example, word) counts of the training examples."""
    classifiers: dict[str, Classifier]
    quality: dict[str, Quality]
    path: str = ""
    tokens: TokenSpace | None = None
    embedder: tuple[str, str] | None = None
    """The name and the revision of the network that those are from."""

    @cached_property
    def actions(self) -> list[str]:
        return list(self.classifiers)

    def __repr__(self) -> str:
        return f"<Keyreel model ({self.variant}) of {', '.join(self.actions)}>"
