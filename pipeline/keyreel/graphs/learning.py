"""Training and evaluating action classifiers as one graph.

A split's vocabulary, histograms and kernel are computed once, and shared by all its actions and
settings. Examples stay on the workers, in shards.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.columns import Array, Rows, joined
from keyreel.graphs import decoding
from keyreel.graphs.job import Job
from keyreel.graphs.plans import Plan, Step, Task, fetch, keep
from keyreel.graphs.pointsets import POINTS, StoredPoints
from keyreel.graphs.timing import timed
from keyreel.records import Interval
from keyreel.retrieval import support, training, vocabulary
from keyreel.retrieval.model import Choices, Classifier, Model, Quality
from keyreel.retrieval.points import PointSet
from keyreel.retrieval.training import Lesson
from keyreel.retrieval.vocabulary import Vocabulary
from keyreel.settings import ActionSettings
from keyreel.store import models

Shard = Sequence[tuple[int, PointSet]]
"""Examples with their numbers."""
_SHARD_EXAMPLES = 128
_READ_AT_ONCE_S = 600.0


@dataclass(frozen=True)
class Syllabus:
    """The labelled examples, without their points."""

    truth: Array
    """(example, action)."""
    groups: Array
    settings: ActionSettings


@dataclass(frozen=True)
class Verdicts:
    """One classifier's scores for the examples that it did not learn from."""

    scores: Array
    choices: Choices


def stored_points(job: Job) -> Plan[StoredPoints]:
    seen = yield from decoding.described(job, [POINTS])
    return StoredPoints.of(seen, job.order.camera)


def load_examples(
    examples: Sequence[tuple[StoredPoints, Interval]],
) -> Plan[tuple[list[object], Array]]:
    """Keep the examples' points in shards. Also gives each example's number of points."""
    order = sorted(
        range(len(examples)),
        key=lambda number: (examples[number][0].table.layout.path, examples[number][1]),
    )
    size = min(_SHARD_EXAMPLES, len(order) // 4 + 1)
    loads = [
        Task(_load, tuple((number, *examples[number]) for number in order[at : at + size]))
        for at in range(0, len(order), size)
    ]
    sizes, shards = yield Step([Task(_sizes, load) for load in loads], loads, loads)
    return shards, np.array([count for _, count in sorted(pair for each in sizes for pair in each)])


def _load(examples: Sequence[tuple[int, StoredPoints, Interval]]) -> Shard:
    loaded, held = [], None
    for number, stored, span in examples:
        if held is None or held[0] != stored.table.layout.path or span[1] > held[1]:
            ends = [
                end
                for _, other, (_, end) in examples
                if other.table.layout.path == stored.table.layout.path
                and end <= span[0] + _READ_AT_ONCE_S
            ]
            end = max([span[1], *ends])
            held = stored.table.layout.path, end, stored.read((span[0], end))
        found = held[2].within(span)
        loaded.append((number, found[np.arange(len(found))]))  # a copy, which frees the rest
    return tuple(loaded)


def _sizes(shard: Shard) -> list[tuple[int, int]]:
    return [(number, len(found)) for number, found in shard]


@dataclass(frozen=True)
class _Course:
    """The tasks that one split's actions share under one vocabulary."""

    vocabulary: Task
    histograms: Task
    lesson: Task


def _course(
    shards: Sequence[object], syllabus: Syllabus, inside: Array, variants: Sequence[str]
) -> _Course:
    each = max(20, vocabulary.SAMPLED_POINTS // int(inside.sum()))
    samples = [Task(_sample, shard, inside, each, syllabus.settings.seed) for shard in shards]
    words = Task(_fit_vocabulary, samples, syllabus, "default" not in variants)
    histograms = Task(
        _in_order, [Task(_quantize, shard, words, "saliency" in variants) for shard in shards]
    )
    return _Course(words, histograms, Task(_lesson, histograms, syllabus.groups, inside))


def _sample(shard: Shard, inside: Array, each: int, seed: int) -> Rows:
    return vocabulary.sample(
        [(number, found) for number, found in shard if inside[number]], each, seed
    )


def _in_order(parts: list[Rows]) -> Rows:
    rows = joined(parts)
    order = np.argsort(rows["example"], kind="stable")
    return {name: values[order] for name, values in rows.items()}


@timed("learn")
def _fit_vocabulary(samples: list[Rows], syllabus: Syllabus, published: bool) -> Vocabulary:
    settings = syllabus.settings
    return vocabulary.fit(
        _in_order(samples),
        syllabus.truth,
        settings.trees,
        settings.leaves,
        settings.seed,
        published=published,
    )


@timed("learn")
def _quantize(shard: Shard, words: Vocabulary, with_crowding: bool) -> Rows:
    assigned = [words.words(found) for _, found in shard]
    rows = {
        "example": np.array([number for number, _ in shard]),
        "points": np.array([len(found) for _, found in shard]),
        "counts": np.array(
            [np.bincount(each.ravel(), minlength=words.size) for each in assigned], np.int32
        ),
    }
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


def _lesson(rows: Rows, groups: Array, inside: Array) -> Lesson:
    return Lesson.of(
        rows["counts"][inside],
        rows["points"][inside],
        groups[inside],
        rows["crowded"][inside] if "crowded" in rows else None,
    )


@timed("learn")
def _examine(
    lesson: Lesson, rows: Rows, truth: Array, inside: Array, variants: tuple[str, ...], seed: int
) -> dict[str, Verdicts]:
    histograms, verdicts = support.normalised(rows["counts"][~inside]), {}
    for variant, classifier in training.classifiers(lesson, truth[inside], variants, seed).items():
        saliency = classifier.choices.saliency
        crowded = training.crowded_at(rows["crowded"], saliency)[~inside] if saliency else None
        verdicts[variant] = Verdicts(
            classifier.judge(histograms, rows["points"][~inside], crowded)[0], classifier.choices
        )
    return verdicts


def examine(
    shards: Sequence[object], syllabus: Syllabus, inside: Array, variants: Sequence[str]
) -> Plan[list[dict[str, Verdicts]]]:
    """Learn from the examples `inside` and judge the rest: for each action, each variant's verdicts."""
    families = [
        family
        for family in (
            tuple(v for v in variants if v != "default"),
            tuple(v for v in variants if v == "default"),
        )
        if family
    ]
    tasks = []
    for family in families:
        course = _course(shards, syllabus, inside, family)
        tasks += [
            Task(
                _examine,
                course.lesson,
                course.histograms,
                truth,
                inside,
                family,
                syllabus.settings.seed,
            )
            for truth in syllabus.truth.T
        ]
    results, _ = yield Step(tasks, parallel=tasks, progress=1.0)
    actions = syllabus.truth.shape[1]
    return [
        {variant: each for found in results[action::actions] for variant, each in found.items()}
        for action in range(actions)
    ]


def train(shards: Sequence[object], syllabus: Syllabus, quality: dict[str, Quality]) -> Plan[bytes]:
    """The content of a model file, learnt from every example."""
    variant = syllabus.settings.variant
    course = _course(shards, syllabus, np.ones(len(syllabus.truth), bool), [variant])
    words, lesson = yield from keep([course.vocabulary, course.lesson])
    fitted = [
        Task(_fit_action, lesson, truth, variant, syllabus.settings.seed)
        for truth in syllabus.truth.T
    ]
    content: bytes = yield from fetch(
        Task(_model_file, variant, words, lesson, fitted, quality), fitted, 1.0
    )
    return content


@timed("learn")
def _fit_action(lesson: Lesson, truth: Array, variant: str, seed: int) -> Classifier:
    return training.classifiers(lesson, truth, [variant], seed)[variant]


def _model_file(
    variant: str,
    words: Vocabulary,
    lesson: Lesson,
    fitted: list[Classifier],
    quality: dict[str, Quality],
) -> bytes:
    return models.serialize(
        Model(variant, words, lesson.counts, dict(zip(quality, fitted, strict=True)), quality)
    )
