"""Training and evaluating action classifiers as one graph.

A split's vocabulary, histograms and kernel are computed once, and shared by all its actions and
settings. Examples stay on the workers, in shards.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from dask.delayed import Delayed

from keyreel.core.arrays import Array, Rows, joined
from keyreel.core.records import Interval
from keyreel.core.settings import ActionSettings
from keyreel.core.steps import Step, Steps, fetch, keep, task, tasks
from keyreel.core.timing import timed
from keyreel.stages.actions import model_file, novelty, support, tokens, training, vocabulary
from keyreel.stages.actions.model import Choices, Classifier, Model, Quality
from keyreel.stages.actions.points import PointSet
from keyreel.stages.actions.search import NEAR_MISS
from keyreel.stages.actions.tokens import TokenSet, TokenSpace
from keyreel.stages.actions.training import TrainingSet
from keyreel.stages.actions.vocabulary import Vocabulary
from keyreel.stages.points.layout import DESCRIPTOR
from keyreel.stages.points.reading import StoredPoints
from keyreel.store.table import Table

Shard = Sequence[tuple[int, PointSet]]
"""Examples with their numbers."""
TokenShard = Sequence[tuple[int, TokenSet]]
_SHARD_EXAMPLES = 128
_READ_AT_ONCE_S = 600.0


@dataclass(frozen=True)
class Labels:
    """The labelled examples, without their points."""

    truth: Array
    """(example, action)."""
    groups: Array
    settings: ActionSettings
    token_shards: Sequence[object] = ()
    """With vision, their tokens, on the workers."""
    embedder: tuple[str, str] | None = None


@dataclass(frozen=True)
class HeldOutScores:
    """One classifier's scores for the examples that it did not learn from."""

    scores: Array
    choices: Choices


def load_examples(
    examples: Sequence[tuple[StoredPoints, Interval]],
) -> Steps[tuple[list[object], Array]]:
    """Keep the examples' points in shards. Also gives each example's number of points."""
    order = sorted(
        range(len(examples)),
        key=lambda number: (examples[number][0].table.path, examples[number][1]),
    )
    size = min(_SHARD_EXAMPLES, len(order) // 4 + 1)
    loads = [
        task(_load, tuple((number, *examples[number]) for number in order[at : at + size]))
        for at in range(0, len(order), size)
    ]
    sizes, shards = yield Step([task(_sizes, load) for load in loads], loads)
    return shards, np.array([count for _, count in sorted(pair for each in sizes for pair in each)])


def load_tokens(examples: Sequence[tuple[Table, Interval]]) -> Steps[list[object]]:
    numbered = [(number, *each) for number, each in enumerate(examples)]
    size = min(_SHARD_EXAMPLES, len(examples) // 4 + 1)
    loads = tasks(
        _load_tokens, [(tuple(numbered[at : at + size]),) for at in range(0, len(numbered), size)]
    )
    _, shards = yield Step([task(len, each) for each in loads], loads)
    return shards


def _load_tokens(examples: Sequence[tuple[int, Table, Interval]]) -> TokenShard:
    loaded = ((number, tokens.read(table, span)) for number, table, span in examples)
    return tuple((number, found[np.arange(len(found))]) for number, found in loaded)


def _load(examples: Sequence[tuple[int, StoredPoints, Interval]]) -> Shard:
    loaded, held = [], None
    for number, stored, span in examples:
        if held is None or held[0] != stored.table.path or span[1] > held[1]:
            ends = [
                end
                for _, other, (_, end) in examples
                if other.table.path == stored.table.path and end <= span[0] + _READ_AT_ONCE_S
            ]
            end = max([span[1], *ends])
            held = stored.table.path, end, stored.read((span[0], end))
        found = held[2].within(span)
        loaded.append((number, found[np.arange(len(found))]))  # a copy, which frees the rest
    return tuple(loaded)


def _sizes(shard: Shard) -> list[tuple[int, int]]:
    return [(number, len(found)) for number, found in shard]


@dataclass(frozen=True)
class _SplitTasks:
    """The tasks that one split's actions share under one vocabulary."""

    vocabulary: Delayed
    histograms: Delayed
    training_set: Delayed
    space: Delayed | None


def _split_tasks(
    shards: Sequence[object], labelled: Labels, inside: Array, variants: Sequence[str]
) -> _SplitTasks:
    each = max(20, vocabulary.SAMPLED_POINTS // int(inside.sum()))
    samples = [task(_sample, shard, inside, each, labelled.settings.seed) for shard in shards]
    words = task(
        _fit_vocabulary, samples, replace(labelled, token_shards=()), "default" not in variants
    )
    calls = [(shard, words, "saliency" in variants, "default" in variants) for shard in shards]
    histograms, space = task(_in_order, tasks(_quantize, calls)), None
    if labelled.token_shards and "default" in variants:
        each = 1 + 2 * tokens.LANDMARKS // int(inside.sum())
        space = task(
            _fit_space, tasks(_landmarks, [(s, inside, each) for s in labelled.token_shards])
        )
        embedded = task(
            _in_order, tasks(_embed, [(shard, space) for shard in labelled.token_shards])
        )
        histograms = task(operator.or_, histograms, embedded)
    return _SplitTasks(
        words, histograms, task(_training_set, histograms, labelled.groups, inside), space
    )


def _landmarks(shard: TokenShard, inside: Array, each: int) -> Array:
    chosen = (
        found.values[:: 1 + len(found) // (each + 1)] for number, found in shard if inside[number]
    )
    return np.concatenate([shard[0][1].values[:0], *chosen])


@timed("learn")
def _fit_space(samples: list[Array]) -> TokenSpace:
    return TokenSpace.fit(np.concatenate(samples))


@timed("learn")
def _embed(shard: TokenShard, space: TokenSpace) -> Rows:
    return {
        "example": np.array([n for n, _ in shard]),
        "embedding": space.embed([found for _, found in shard]),
    }


def _sample(shard: Shard, inside: Array, each: int, seed: int) -> Rows:
    return vocabulary.sample(
        [(number, found) for number, found in shard if inside[number]], each, seed
    )


def _in_order(parts: list[Rows]) -> Rows:
    rows = joined(parts)
    order = np.argsort(rows["example"], kind="stable")
    return {name: values[order] for name, values in rows.items()}


@timed("learn")
def _fit_vocabulary(samples: list[Rows], labelled: Labels, published: bool) -> Vocabulary:
    settings = labelled.settings
    return vocabulary.fit(
        _in_order(samples),
        labelled.truth,
        settings.trees,
        settings.leaves,
        settings.seed,
        published=published,
    )


@timed("learn")
def _quantize(shard: Shard, words: Vocabulary, with_crowding: bool, with_samples: bool) -> Rows:
    assigned = [words.words(found) for _, found in shard]
    rows = {
        "example": np.array([number for number, _ in shard]),
        "points": np.array([len(found) for _, found in shard]),
        "counts": np.array(
            [np.bincount(each.ravel(), minlength=words.size) for each in assigned], np.int32
        ),
    }
    if with_samples:
        rows["sample"] = np.zeros((len(shard), novelty.SAMPLED, DESCRIPTOR), np.uint8)
        for row, (_, found) in zip(rows["sample"], shard, strict=True):
            row[: len(found)] = novelty.thinned(found.descriptors)
    if with_crowding:
        pairs = zip(shard, assigned, strict=True)
        rows["crowded"] = np.array(
            [
                support.crowding(found, each, words.size, support.SIGMAS, support.SIGMAS)
                for (_, found), each in pairs
            ],
            np.float32,
        )
    return rows


def _training_set(rows: Rows, groups: Array, inside: Array) -> TrainingSet:
    return TrainingSet.of(
        rows["counts"][inside],
        rows["points"][inside],
        groups[inside],
        rows["crowded"][inside] if "crowded" in rows else None,
        _samples(rows, inside) if "sample" in rows else (),
        rows["embedding"][inside] if "embedding" in rows else None,
    )


def _samples(rows: Rows, which: Array) -> list[Array]:
    return [rows["sample"][at, : rows["points"][at]] for at in np.flatnonzero(which)]


@timed("learn")
def _cross_validate(
    training_set: TrainingSet,
    rows: Rows,
    truth: Array,
    inside: Array,
    variants: tuple[str, ...],
    seed: int,
) -> dict[str, HeldOutScores]:
    histograms, held_out_scores = support.normalised(rows["counts"][~inside]), {}
    for variant, classifier in training.classifiers(
        training_set, truth[inside], variants, seed
    ).items():
        saliency = classifier.choices.saliency
        crowded = training.crowded_at(rows["crowded"], saliency)[~inside] if saliency else None
        weights = classifier.token_weights
        from_tokens = (
            0.0 if weights is None else np.tensordot(rows["embedding"][~inside], weights, 2)
        )
        scores, _ = classifier.judge(histograms, rows["points"][~inside], crowded, from_tokens)
        if classifier.guard is not None:
            scores = classifier.guard.applied(
                scores, _samples(rows, ~inside).__getitem__, -NEAR_MISS
            )
        held_out_scores[variant] = HeldOutScores(scores, classifier.choices)
    return held_out_scores


def cross_validate(
    shards: Sequence[object], labelled: Labels, inside: Array, variants: Sequence[str]
) -> Steps[list[dict[str, HeldOutScores]]]:
    """Learn from the examples `inside` and judge the rest: for each action, each variant's scores."""
    families = [
        family
        for family in (
            tuple(v for v in variants if v != "default"),
            tuple(v for v in variants if v == "default"),
        )
        if family
    ]
    judged = []
    for family in families:
        shared = _split_tasks(shards, labelled, inside, family)
        common = shared.training_set, shared.histograms
        judged += tasks(
            _cross_validate,
            [
                (*common, truth, inside, family, labelled.settings.seed)
                for truth in labelled.truth.T
            ],
        )
    results, _ = yield Step(judged, watch=judged, progress=1.0)
    actions = labelled.truth.shape[1]
    return [
        {variant: each for found in results[action::actions] for variant, each in found.items()}
        for action in range(actions)
    ]


def train(shards: Sequence[object], labelled: Labels, quality: dict[str, Quality]) -> Steps[bytes]:
    """The content of a model file, learnt from every example."""
    variant = labelled.settings.variant
    shared = _split_tasks(shards, labelled, np.ones(len(labelled.truth), bool), [variant])
    kept = [
        shared.vocabulary,
        shared.training_set,
        *([] if shared.space is None else [shared.space]),
    ]
    words, training_set, *space = yield from keep(kept)
    fitted = tasks(
        _fit_action,
        [(training_set, truth, variant, labelled.settings.seed) for truth in labelled.truth.T],
    )
    content: bytes = yield from fetch(
        task(_model_file, variant, words, training_set, fitted, quality, space, labelled.embedder),
        fitted,
        1.0,
    )
    return content


@timed("learn")
def _fit_action(training_set: TrainingSet, truth: Array, variant: str, seed: int) -> Classifier:
    return training.classifiers(training_set, truth, [variant], seed)[variant]


def _model_file(
    variant: str,
    words: Vocabulary,
    training_set: TrainingSet,
    fitted: list[Classifier],
    quality: dict[str, Quality],
    space: list[TokenSpace],
    embedder: tuple[str, str] | None,
) -> bytes:
    classifiers = dict(zip(quality, fitted, strict=True))
    model = Model(variant, words, training_set.counts, classifiers, quality)
    return model_file.serialize(
        replace(model, tokens=space[0], embedder=embedder) if space else model
    )
