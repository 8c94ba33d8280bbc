"""Turning held-out scores into the paper's table, and into what a user may expect of a model."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from keyreel.core import metrics
from keyreel.core.arrays import Array
from keyreel.stages.actions.model import Choices, Quality

VARIANTS = ("plain", "tuned", "saliency", "default")
_FEW_EXAMPLES = 10
_FEW_GROUPS = 3
_WEAK = 0.2
_DRAWS = 1000


def variant_row(trials: Sequence[tuple[Array, Array, Choices]]) -> dict[str, Any]:
    """One action and variant, from each split's truth, scores and choices."""
    mcc = [metrics.matthews(truth, found > 0) for truth, found, _ in trials]
    precision = [
        metrics.average_precision(truth, found) for truth, found, _ in trials if truth.any()
    ]
    usual_cost, usual_saliency = (
        Counter(getattr(each[2], name) for each in trials).most_common(1)[0][0]
        for name in ("C", "saliency")
    )
    return {
        "mcc": round(float(np.mean(mcc)), 4),
        "mcc_std": round(float(np.std(mcc)), 4),
        "average_precision": round(float(np.mean(precision)), 4) if precision else 0.0,
        "chosen": {"C": usual_cost}
        | (msgspec.structs.asdict(usual_saliency) if usual_saliency else {}),
    }


def table(actions: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The rows with each action's gain from saliency, and the means over actions."""
    for row in actions.values():
        row["gain"] = round(row["saliency"]["mcc"] - row["plain"]["mcc"], 4)
    means = {
        variant: {
            name: round(float(np.mean([row[variant][name] for row in actions.values()])), 4)
            for name in ("mcc", "average_precision")
        }
        for variant in VARIANTS
    }
    return {"actions": actions, "mean": means}


def quality(truth: Array, groups: Array, lengths: Array, held_out: Array | None) -> Quality:
    """`held_out` has each example's score from a model that learnt from other groups."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    spread = min(len(np.unique(groups[side])) for side in (truth, ~truth))
    mcc = (
        None if held_out is None or spread < 2 else round(metrics.matthews(truth, held_out > 0), 3)
    )
    advice = ""
    if min(positives, negatives) < _FEW_EXAMPLES:
        advice = (
            f"Too few examples: label at least {_FEW_EXAMPLES} with it and {_FEW_EXAMPLES} without."
        )
    elif spread < _FEW_GROUPS:
        advice = f"Too few videos or groups to judge by: label it, and its absence, in at least {_FEW_GROUPS}."
    elif mcc is not None and mcc < _WEAK:
        advice = "Weak: label more examples, and keep their spans tight around the action."
    return Quality(
        positives=positives,
        negatives=negatives,
        window_s=round(float(np.clip(np.median(lengths[truth]), 1, 120)), 2),
        mcc=mcc,
        mcc_range=None if mcc is None or held_out is None else _range(truth, held_out > 0, groups),
        groups=len(np.unique(groups)),
        average_precision=None
        if mcc is None or held_out is None
        else round(metrics.average_precision(truth, held_out), 3),
        advice=advice,
    )


def _range(truth: Array, detected: Array, groups: Array) -> tuple[float, float]:
    """A bootstrap of groups, and of the examples in each: a few groups that agree prove little."""
    random, member = np.random.default_rng(0), np.unique(groups, return_inverse=True)[1]
    draws = random.poisson(1, (_DRAWS, member.max() + 1))[:, member]
    cells = [truth & detected, detected & ~truth, truth & ~detected, ~truth & ~detected]
    # Half an example in each cell keeps a flawless few from promising to stay so.
    right, false, missed, rest = random.gamma(np.stack([draws @ each for each in cells]) + 0.5)
    product = (right + false) * (right + missed) * (rest + false) * (rest + missed)
    low, high = (
        np.percentile((right * rest - false * missed) / np.sqrt(product), (5, 95)).round(2).tolist()
    )
    return low, high
