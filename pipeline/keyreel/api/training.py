"""`keyreel.actions.train` and `keyreel.actions.evaluate`."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from keyreel.api.evaluate import DEFAULT_STORE
from keyreel.api.options import TrainingOptions, shows_settings
from keyreel.api.output import using_store
from keyreel.core import files, settings
from keyreel.core.arrays import Array
from keyreel.core.errors import DamagedStoreError, KeyreelError, plain_errors
from keyreel.core.settings import ActionSettings, CameraSettings, ClusterSettings, VisionSettings
from keyreel.engine import session
from keyreel.engine.jobs import Job
from keyreel.engine.progress import progress_bar
from keyreel.sources import labels as label_files
from keyreel.sources.labels import Example
from keyreel.stages.actions import evaluation, model_file, splits
from keyreel.stages.actions.model import Model
from keyreel.stages.points.stage import Points
from keyreel.stages.registry import Plan
from keyreel.stages.request import Request
from keyreel.stages.vision.stage import Tokens
from keyreel.stages.vision.weights import Weights

if TYPE_CHECKING:
    from keyreel.engine.runner import Runner
    from keyreel.stages.actions.cross_validation import HeldOutScores, Labels

MAX_EXAMPLES = 12_000
MAX_ACTIONS = 200
LabelFiles = files.PathLike | list[files.PathLike] | tuple[files.PathLike, ...]
_REPEATS = 5
_QUALITY_FOLDS = 4


@dataclass(frozen=True)
class TrainingRun:
    """Labelled examples whose points are on the workers."""

    runner: "Runner"
    shards: list[object]
    labelled: "Labels"
    actions: list[str]
    points: Array
    lengths: Array
    progress: bool = False

    def cross_validate(
        self, training_sets: Sequence[Array], variants: Sequence[str]
    ) -> "list[list[dict[str, HeldOutScores]]]":
        """HeldOutScores by training set, action and variant."""
        from keyreel.stages.actions import cross_validation

        def numbered(number: int, inside: Array) -> Any:
            return number, (
                yield from cross_validation.cross_validate(
                    self.shards, self.labelled, inside, variants
                )
            )

        with progress_bar("cross-validation", len(training_sets), self.progress) as advance:
            waiting = (numbered(*each) for each in enumerate(training_sets))
            found = dict(self.runner.run_all(lambda: next(waiting, None), advance))
        return [found[number] for number in range(len(training_sets))]

    def table(self) -> dict[str, Any]:
        """The paper's protocol, with the same splits for every variant."""
        truth = self.labelled.truth
        halves = splits.halves(self.labelled.groups, truth, _REPEATS, self.labelled.settings.seed)
        held_out_scores, rows = self.cross_validate(halves, evaluation.VARIANTS), {}
        for number, action in enumerate(self.actions):
            column = truth[:, number]
            rows[action] = {
                "prevalence": round(float(column.mean()), 4),
                "median_points": float(np.median(self.points[column])),
            } | {
                variant: evaluation.variant_row(
                    [
                        (column[~half], each[number][variant].scores, each[number][variant].choices)
                        for half, each in zip(halves, held_out_scores, strict=True)
                    ]
                )
                for variant in evaluation.VARIANTS
            }
        return {"examples": len(truth), "splits": _REPEATS} | evaluation.table(rows)


@shows_settings(TrainingOptions)
def evaluate(
    labels: LabelFiles,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Score four variants on five grouped half splits. The result is what `--json` prints."""
    with _training_run(
        labels, files.absolute(store or DEFAULT_STORE), progress, options, must_split=True
    ) as run:
        return run.table()


@shows_settings(TrainingOptions)
def train(
    labels: LabelFiles,
    model: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[TrainingOptions],
) -> Model:
    """Learn every action in a label file, write the model, and return it.

    Its `quality` says what to expect of each action on videos that it has not seen.
    """
    path = files.absolute(model)
    _check_target(path)
    with _training_run(
        labels, files.absolute(store or f"{path}-store"), progress, options, must_split=False
    ) as run:
        from keyreel.stages.actions import cross_validation

        labelled, variant = run.labelled, run.labelled.settings.variant
        fold = splits.folds(labelled.groups, labelled.truth, _QUALITY_FOLDS, labelled.settings.seed)
        training_sets = [fold != number for number in range(fold.max() + 1)] if fold.any() else []
        held_out = np.zeros(labelled.truth.shape)
        for inside, held_out_scores in zip(
            training_sets, run.cross_validate(training_sets, [variant]), strict=True
        ):
            held_out[~inside] = np.stack([each[variant].scores for each in held_out_scores], axis=1)
        quality = {
            action: evaluation.quality(
                labelled.truth[:, number],
                labelled.groups,
                run.lengths,
                held_out[:, number] if training_sets else None,
            )
            for number, action in enumerate(run.actions)
        }
        content = run.runner.run(cross_validation.train(run.shards, labelled, quality))
        files.write(path, content, durable=True)
    return model_file.parse(content, path)


def _check_target(path: str) -> None:
    """Training replaces a model, even a damaged one, but no other file."""
    with plain_errors():
        if os.path.isdir(path):
            raise KeyreelError(
                f"{path} is a folder, and a model is one file. Name the file, such as {path}/actions.model"
            )
        if files.exists(path):
            with files.open_binary(path) as file:
                start = file.read(64)
            if start and b"roots.npy" not in start:
                raise KeyreelError(
                    f"{path} exists and is not a Keyreel model. Choose another name, or remove it."
                )


@contextlib.contextmanager
def _training_run(
    labels: LabelFiles, store: str, progress: bool, options: Mapping[str, Any], must_split: bool
) -> Iterator[TrainingRun]:
    chosen, camera, cluster, vision = settings.share_out(
        options, ActionSettings, CameraSettings, ClusterSettings, VisionSettings
    )
    if vision.vision and chosen.variant != "default":
        raise KeyreelError(
            "The paper's variants use interest points alone. Drop --vision or --variant."
        )
    with plain_errors():
        paths = labels if isinstance(labels, list | tuple) else [labels]
        examples, labels = label_files.read(*paths), ", ".join(map(str, paths))
        actions, truth = _truth(examples, labels)
        groups = np.unique([example.group for example in examples], return_inverse=True)[1]
        if must_split and not groups.any():
            raise KeyreelError(
                f"{labels} has a single group, which cannot be split in halves. "
                "Label more videos, or fill in the group column."
            )
        request = Request(store, camera=camera, timeout_s=cluster.timeout_s)
        embedder = Weights.of(vision.embedder).as_embedder() if vision.vision else None
        tokens = [Tokens(embedder, request.regions, exact=camera.full_decode)] if embedder else []
        plan = Plan(request, (Points(exact=camera.full_decode), *tokens))
        jobs = [
            Job(source, plan) for source in dict.fromkeys(example.source for example in examples)
        ]
        heavy = len(examples) > 200 or must_split
        with (
            using_store(store),
            session.cluster_for(jobs, cluster, [f"{store}/zarr.json"], heavy) as runner,
        ):
            from keyreel.stages.actions.cross_validation import Labels

            shards, token_shards, points, lengths = _load(runner, examples, jobs, progress)
            if not points.any():
                raise KeyreelError(
                    f"Nothing moves in any span of {labels}. Check its times, and any regions."
                )
            labelled = Labels(
                truth,
                groups,
                chosen,
                token_shards,
                (embedder.name, embedder.revision) if embedder else None,
            )
            yield TrainingRun(runner, shards, labelled, actions, points, lengths, progress)


def _load(
    runner: "Runner", examples: list[Example], jobs: list[Job], progress: bool
) -> tuple[list[object], list[object], Array, Array]:
    from keyreel.stages.actions import cross_validation
    from keyreel.stages.points.reading import StoredPoints
    from keyreel.store import table

    for attempts_left in reversed(range(len(jobs) + 1)):
        outcomes = session.all_or_error(runner, jobs, progress)
        stored = {
            path: StoredPoints.of(
                each.identity.footage, each.results[Points.name], each.job.plan.request.camera
            )
            for path, each in outcomes.items()
            if each.identity and each.identity.footage
        }
        lengths = []
        for example in examples:
            example.check_within(stored[example.source.path].duration_s)
            start, end = stored[example.source.path].covered
            lengths.append(min(end, example.span[1]) - max(start, example.span[0]))
            if lengths[-1] <= 0:
                raise KeyreelError(
                    f"{example.place}: the span lies outside start_s to end_s. Widen those, or remove the row."
                )
        try:
            shards, points = runner.run(
                cross_validation.load_examples(
                    [(stored[each.source.path], each.span) for each in examples]
                )
            )
            tokens = [(outcomes[e.source.path].results.get(Tokens.name), e.span) for e in examples]
            known = [(each, span) for each, span in tokens if each is not None]
            token_shards = runner.run(cross_validation.load_tokens(known)) if known else []
        except DamagedStoreError as error:
            table.withdraw(error.path)
            if not attempts_left:
                raise
        else:
            break
    return shards, token_shards, points, np.array(lengths)


def _truth(examples: list[Example], path: files.PathLike) -> tuple[list[str], Array]:
    actions = sorted({label for example in examples for label in example.labels})
    if not actions:
        raise KeyreelError(
            f"{path} has no positive example: every label is empty. Name the action in the rows that show it."
        )
    if len(examples) > MAX_EXAMPLES or len(actions) > MAX_ACTIONS:
        raise KeyreelError(
            f"{path} has {len(examples):,} examples of {len(actions)} actions, past the limit of "
            f"{MAX_EXAMPLES:,} and {MAX_ACTIONS}. Leave out some negatives, or train several models."
        )
    for example in examples:
        if example.source.is_matrix:
            raise KeyreelError(
                f"{example.place}: {example.source.name} is a matrix, and actions are learnt from video."
            )
    truth = np.array([[action in example.labels for action in actions] for example in examples])
    for action in np.array(actions)[truth.all(axis=0)]:
        raise KeyreelError(
            f"{path}: '{action}' has no negative example. Add rows, with an empty label, for spans that do not show it."
        )
    return actions, truth
