"""`keyreel.actions.load`, `search` and `explain`."""

from typing import Unpack

from keyreel.api import requests
from keyreel.api.options import VideoOptions, shows_settings
from keyreel.api.output import using_store
from keyreel.api.results import Results
from keyreel.api.summarize import Inputs, run_once
from keyreel.core import files, settings
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.core.records import EXPLANATION_MARK, Finding
from keyreel.core.settings import CameraSettings, ClusterSettings
from keyreel.engine import session
from keyreel.engine.jobs import Job
from keyreel.sources.listing import gather
from keyreel.stages.actions import model_file
from keyreel.stages.actions.model import Model
from keyreel.stages.points.stage import Points
from keyreel.stages.registry import Plan
from keyreel.stages.request import Request

_EXPLANATIONS = (".mp4", ".jpg", ".jpeg", ".png")


def load(model: files.PathLike) -> Model:
    """The model that `train` wrote to this file."""
    path = files.absolute(model)
    with plain_errors():
        return model_file.parse(model_file.read(path), path)


@shows_settings(VideoOptions)
def search(
    model: files.PathLike | Model,
    inputs: Inputs,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[VideoOptions],
) -> Results:
    """Rank videos for each of a model's actions and find when they occur, adding to `out`."""
    camera, cluster = settings.share_out(options, CameraSettings, ClusterSettings)
    with plain_errors():
        checked = requests.checked_model(_path_of(model))
    request = Request(camera=camera, models=(checked,))
    return run_once(
        inputs, out, store, request, cluster, progress, {"camera": camera, "models": [checked]}
    )


@shows_settings(VideoOptions)
def explain(
    model: files.PathLike | Model,
    video: files.PathLike,
    action: str,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[VideoOptions],
) -> Finding:
    """Draw the evidence for an action on a video (`out` ends in .mp4) or on a still (.jpg, .png)."""
    camera, cluster = settings.share_out(options, CameraSettings, ClusterSettings)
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
        if files.exists(target) and not _is_explanation(target):
            raise KeyreelError(
                f"{target} exists and is not an earlier explanation. Choose another name, or remove it."
            )
        from keyreel.stages.actions.evidence import Explanation

        request = Request(
            files.absolute(store or f"{checked.path}-store"),
            camera=camera,
            timeout_s=cluster.timeout_s,
        )
        job = Job(
            sources[0],
            Plan(request, (Points(exact=camera.full_decode), Explanation(checked, action, target))),
        )
        with (
            using_store(request.store),
            session.cluster_for(
                [job], cluster, [f"{request.store}/zarr.json", checked.path]
            ) as runner,
        ):
            (outcome,) = session.all_or_error(runner, [job], progress).values()
    finding: Finding = outcome.results[Explanation.name]
    return finding


def _is_explanation(path: str) -> bool:
    with files.open_binary(path) as file:
        file.seek(max(0, file.seek(0, 2) - len(EXPLANATION_MARK)))
        return file.read() in (b"", EXPLANATION_MARK)


def _path_of(model: files.PathLike | Model) -> files.PathLike:
    return model.path if isinstance(model, Model) else model
