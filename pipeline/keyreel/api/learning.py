"""`keyreel.actions.train` and `keyreel.actions.evaluate`."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from keyreel import files, inputs, settings
from keyreel import labels as label_files
from keyreel.api import session
from keyreel.api.evaluate import DEFAULT_STORE
from keyreel.columns import Array
from keyreel.errors import DamagedStoreError, KeyreelError
from keyreel.graphs.job import Job, Order
from keyreel.labels import Example
from keyreel.report.progress import progress_bar
from keyreel.retrieval import grading, splits
from keyreel.retrieval.model import Model
from keyreel.settings import ActionSettings, CameraSettings, ClusterSettings
from keyreel.store import models, root
from keyreel.store.lock import locked

if TYPE_CHECKING:
    from keyreel.graphs.driver import Driver
    from keyreel.graphs.learning import Syllabus, Verdicts

MAX_EXAMPLES = 12_000
MAX_ACTIONS = 200
LabelFiles = files.PathLike | list[files.PathLike] | tuple[files.PathLike, ...]
_REPEATS = 5
_QUALITY_FOLDS = 4


@dataclass(frozen=True)
class Classroom:
    """Labelled examples whose points are on the workers."""

    driver: "Driver"
    shards: list[object]
    syllabus: "Syllabus"
    actions: list[str]
    points: Array
    lengths: Array
    progress: bool = False

    def examine(
        self, training_sets: Sequence[Array], variants: Sequence[str]
    ) -> "list[list[dict[str, Verdicts]]]":
        """Verdicts by training set, action and variant."""
        from keyreel.graphs import learning

        def numbered(number: int, inside: Array) -> Any:
            return number, (
                yield from learning.examine(self.shards, self.syllabus, inside, variants)
            )

        with progress_bar("cross-validation", len(training_sets), self.progress) as advance:
            found = dict(
                self.driver.run_all((numbered(*each), advance) for each in enumerate(training_sets))
            )
        return [found[number] for number in range(len(training_sets))]

    def table(self) -> dict[str, Any]:
        """The paper's protocol, with the same splits for every variant."""
        truth = self.syllabus.truth
        halves = splits.halves(self.syllabus.groups, truth, _REPEATS, self.syllabus.settings.seed)
        verdicts, rows = self.examine(halves, grading.VARIANTS), {}
        for number, action in enumerate(self.actions):
            column = truth[:, number]
            rows[action] = {
                "prevalence": round(float(column.mean()), 4),
                "median_points": float(np.median(self.points[column])),
            } | {
                variant: grading.variant_row(
                    [
                        (column[~half], each[number][variant].scores, each[number][variant].choices)
                        for half, each in zip(halves, verdicts, strict=True)
                    ]
                )
                for variant in grading.VARIANTS
            }
        return {"examples": len(truth), "splits": _REPEATS} | grading.table(rows)


def evaluate(
    labels: LabelFiles,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score four variants on five grouped half splits. The result is what `--json` prints."""
    with _classroom(
        labels, files.absolute(store or DEFAULT_STORE), progress, options, must_split=True
    ) as classroom:
        return classroom.table()


def train(
    labels: LabelFiles,
    model: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Model:
    """Learn every action in a label file, write the model, and return it.

    Its `quality` says what to expect of each action on videos that it has not seen.
    """
    path = files.absolute(model)
    _check_target(path)
    with _classroom(
        labels, files.absolute(store or f"{path}-store"), progress, options, must_split=False
    ) as classroom:
        from keyreel.graphs import learning

        syllabus, variant = classroom.syllabus, classroom.syllabus.settings.variant
        fold = splits.folds(syllabus.groups, syllabus.truth, _QUALITY_FOLDS, syllabus.settings.seed)
        training_sets = [fold != number for number in range(fold.max() + 1)] if fold.any() else []
        held_out = np.zeros(syllabus.truth.shape)
        for inside, verdicts in zip(
            training_sets, classroom.examine(training_sets, [variant]), strict=True
        ):
            held_out[~inside] = np.stack([each[variant].scores for each in verdicts], axis=1)
        quality = {
            action: grading.quality(
                syllabus.truth[:, number],
                syllabus.groups,
                classroom.lengths,
                held_out[:, number] if training_sets else None,
            )
            for number, action in enumerate(classroom.actions)
        }
        content = classroom.driver.run(learning.train(classroom.shards, syllabus, quality))
        files.write(path, content, durable=True)
    return models.parse(content, path)


def _check_target(path: str) -> None:
    """Training replaces a model, even a damaged one, but no other file."""
    with session.plain_errors():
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
def _classroom(
    labels: LabelFiles, store: str, progress: bool, options: dict[str, Any], must_split: bool
) -> Iterator[Classroom]:
    chosen, camera, cluster = settings.share_out(
        options, ActionSettings, CameraSettings, ClusterSettings
    )
    with session.plain_errors():
        paths = labels if isinstance(labels, list | tuple) else [labels]
        examples, labels = label_files.read(*paths), ", ".join(map(str, paths))
        actions, truth = _truth(examples, labels)
        groups = np.unique([example.group for example in examples], return_inverse=True)[1]
        if must_split and not groups.any():
            raise KeyreelError(
                f"{labels} has a single group, which cannot be split in halves. "
                "Label more videos, or fill in the group column."
            )
        order = Order(store, camera=camera, timeout_s=cluster.timeout_s)
        jobs = [
            Job(source, order) for source in dict.fromkeys(example.source for example in examples)
        ]
        with locked(store):
            root.prepare(store)
            with session.cluster_for(
                jobs, cluster, [f"{store}/zarr.json"], heavy=len(examples) > 200 or must_split
            ) as driver:
                from keyreel.graphs.learning import Syllabus

                shards, points, lengths = _load(driver, examples, jobs, progress)
                if not points.any():
                    raise KeyreelError(
                        f"Nothing moves in any span of {labels}. Check its times, and any regions."
                    )
                yield Classroom(
                    driver,
                    shards,
                    Syllabus(truth, groups, chosen),
                    actions,
                    points,
                    lengths,
                    progress,
                )


def _load(
    driver: "Driver", examples: list[Example], jobs: list[Job], progress: bool
) -> tuple[list[object], Array, Array]:
    from keyreel.graphs import learning

    for attempts_left in reversed(range(len(jobs) + 1)):
        stored = session.all_or_error(driver, jobs, learning.stored_points, progress)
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
            shards, points = driver.run(
                learning.load_examples([(stored[each.source.path], each.span) for each in examples])
            )
        except DamagedStoreError:
            if not attempts_left:
                raise
        else:
            break
    return shards, points, np.array(lengths)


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
        if inputs.is_matrix(example.source.path):
            raise KeyreelError(
                f"{example.place}: {example.source.name} is a matrix, and actions are learnt from video."
            )
    truth = np.array([[action in example.labels for action in actions] for example in examples])
    for action in np.array(actions)[truth.all(axis=0)]:
        raise KeyreelError(
            f"{path}: '{action}' has no negative example. Add rows, with an empty label, for spans that do not show it."
        )
    return actions, truth
