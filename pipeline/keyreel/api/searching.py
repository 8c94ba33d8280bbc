"""`keyreel.actions.load`, `search`, `explain` and `score`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from keyreel.api import requests
from keyreel.api.options import SearchOptions, shows_settings
from keyreel.api.output import using_store
from keyreel.api.results import Results
from keyreel.api.summarize import Inputs, run_once
from keyreel.core import files, own_files, settings
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.core.records import Finding, Source
from keyreel.core.settings import CameraSettings, ClusterSettings, SearchSettings
from keyreel.engine import session
from keyreel.engine.jobs import Job, Outcome
from keyreel.sources import labels as label_files
from keyreel.sources.listing import gather
from keyreel.stages.actions import model_file
from keyreel.stages.actions.model import Model
from keyreel.stages.points.stage import Points
from keyreel.stages.registry import Plan
from keyreel.stages.request import Request
from keyreel.stages.vision.stage import Tokens

if TYPE_CHECKING:
    from keyreel.stages.actions.evidence import Explanation
    from keyreel.stages.actions.scoring import Scoring

_EXPLANATIONS = (".mp4", ".jpg", ".jpeg", ".png")


def load(model: files.PathLike) -> Model:
    """The model that `train` wrote to this file."""
    path = files.absolute(model)
    with plain_errors():
        return model_file.parse(model_file.read(path), path)


@shows_settings(SearchOptions)
def search(
    model: files.PathLike | Model,
    inputs: Inputs,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[SearchOptions],
) -> Results:
    """Rank videos for each of a model's actions and find when they occur, adding to `out`."""
    camera, cluster, asked = settings.share_out(
        options, CameraSettings, ClusterSettings, SearchSettings
    )
    with plain_errors():
        checked = requests.checked_model(_path_of(model))
    request = Request(camera=camera, models=(checked,), threshold=asked.threshold)
    return run_once(
        inputs,
        out,
        store,
        request,
        cluster,
        progress,
        {"camera": camera, "models": [checked], "search": asked},
    )


@shows_settings(SearchOptions)
def explain(
    model: files.PathLike | Model,
    video: files.PathLike,
    action: str,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[SearchOptions],
) -> Finding:
    """Draw the evidence for an action on a video (`out` ends in .mp4) or on a still (.jpg, .png)."""
    camera, cluster, asked = settings.share_out(
        options, CameraSettings, ClusterSettings, SearchSettings
    )
    target = files.absolute(out)
    with plain_errors():
        checked = requests.checked_model(_path_of(model))
        requests.check_action(action, checked.actions)
        if not target.lower().endswith(_EXPLANATIONS):
            raise KeyreelError(
                f"{target}: an explanation is a video or a still. End its name in {', '.join(_EXPLANATIONS)}."
            )
        sources = gather([video]).sources
        if len(sources) > 1 or sources[0].is_matrix:
            raise KeyreelError(f"{video} is not one video. Name a single file.")
        own_files.check(target, "explanation")
        from keyreel.stages.actions.evidence import Explanation

        stage = Explanation(checked, action, target)
        (outcome,) = _run(stage, sources, store, (camera, cluster, asked.threshold), progress)
    finding: Finding = outcome.results[Explanation.name]
    return finding


@shows_settings(SearchOptions)
def score(
    model: files.PathLike | Model,
    labels: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[SearchOptions],
) -> dict[str, Any]:
    """Search the videos of a label file, whole, and set the hits against its spans.

    A hit that meets no span of its action is a false alarm. For each action the result has
    precision, recall and false alarms an hour at `threshold`, and under "trade" at several others.
    """
    from keyreel.stages.actions import scoring

    camera, cluster, asked = settings.share_out(
        options, CameraSettings, ClusterSettings, SearchSettings
    )
    with plain_errors():
        checked, examples = requests.checked_model(_path_of(model)), label_files.read(labels)
        thresholds, by_path = (
            sorted({*scoring.THRESHOLDS, asked.threshold}),
            label_files.by_path(examples),
        )
        stage = scoring.Scoring(checked, tuple(thresholds), by_path)
        sources = [each[0].source for each in by_path.values()]
        found = _run(stage, sources, store, (camera, cluster, thresholds[0]), progress)
    lengths = (min(each.identity.duration_s, camera.window[1]) for each in found if each.identity)
    hours, actions = sum(each - camera.start_s for each in lengths) / 3600, {}
    for action in checked.actions:
        counts = np.sum([each.results[stage.name][action] for each in found], axis=0).tolist()
        trade = [scoring.row(*each, hours) for each in zip(thresholds, counts, strict=True)]
        actions[action] = trade[thresholds.index(asked.threshold)] | {"trade": trade}
    return {"videos": len(found), "hours": round(hours, 4), "actions": actions}


def _run(
    stage: "Explanation | Scoring",
    sources: Sequence[Source],
    store: files.PathLike | None,
    asked: tuple[CameraSettings, ClusterSettings, float],
    progress: bool,
) -> list[Outcome]:
    """Run a stage that uses a model and writes to no output."""
    (camera, cluster, threshold), model = asked, stage.model
    request = Request(
        files.absolute(store or f"{model.path}-store"),
        camera=camera,
        models=(model,),
        threshold=threshold,
        timeout_s=cluster.timeout_s,
    )
    plan = Plan(request, (*Plan.of(request, (Points, Tokens)).stages, stage))
    jobs = [Job(source, plan) for source in sources]
    with (
        using_store(request.store),
        session.cluster_for(jobs, cluster, [f"{request.store}/zarr.json", model.path]) as runner,
    ):
        return list(session.all_or_error(runner, jobs, progress).values())


def _path_of(model: files.PathLike | Model) -> files.PathLike:
    return model.path if isinstance(model, Model) else model
