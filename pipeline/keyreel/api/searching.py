"""`keyreel.actions.load`, `search` and `explain`."""

from functools import partial
from typing import Any

from keyreel import files, settings
from keyreel import inputs as listings
from keyreel.api import orders, session
from keyreel.api.results import Results
from keyreel.api.summarize import Inputs, run_once
from keyreel.errors import KeyreelError
from keyreel.graphs.job import Job, Order
from keyreel.records import EXPLANATION_MARK, Finding
from keyreel.retrieval.model import Model
from keyreel.settings import CameraSettings, ClusterSettings
from keyreel.store import models, root
from keyreel.store.lock import locked

_EXPLANATIONS = (".mp4", ".jpg", ".jpeg", ".png")


def load(model: files.PathLike) -> Model:
    """The model that `train` wrote to this file."""
    path = files.absolute(model)
    with session.plain_errors():
        return models.parse(models.read(path), path)


def search(
    model: files.PathLike | Model,
    inputs: Inputs,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Results:
    """Rank videos for each of a model's actions and find when they occur, writing under `out`."""
    camera, cluster = settings.share_out(options, CameraSettings, ClusterSettings)
    with session.plain_errors():
        checked = orders.model_file(_path_of(model))
    order = Order("", camera=camera, models=(checked,), timeout_s=cluster.timeout_s)
    return run_once(
        inputs, out, store, order, cluster, progress, {"camera": camera, "models": [checked]}
    )


def explain(
    model: files.PathLike | Model,
    video: files.PathLike,
    action: str,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Finding:
    """Draw the evidence for an action on a video (`out` ends in .mp4) or on a still (.jpg, .png)."""
    camera, cluster = settings.share_out(options, CameraSettings, ClusterSettings)
    target = files.absolute(out)
    with session.plain_errors():
        checked = orders.model_file(_path_of(model))
        orders.check_action(action, checked.actions)
        if not target.lower().endswith(_EXPLANATIONS):
            raise KeyreelError(
                f"{target}: an explanation is a video or a still. End its name in {', '.join(_EXPLANATIONS)}."
            )
        sources = listings.gather([video]).sources
        if len(sources) > 1 or listings.is_matrix(sources[0].path):
            raise KeyreelError(f"{video} is not one video. Name a single file.")
        if files.exists(target) and not _is_explanation(target):
            raise KeyreelError(
                f"{target} exists and is not an earlier explanation. Choose another name, or remove it."
            )
        job = Job(
            sources[0],
            Order(
                files.absolute(store or f"{checked.path}-store"),
                camera=camera,
                timeout_s=cluster.timeout_s,
            ),
        )
        with locked(job.order.store):
            root.prepare(job.order.store)
            with session.cluster_for(
                [job], cluster, [f"{job.order.store}/zarr.json", checked.path]
            ) as driver:
                from keyreel.graphs import searching

                plan = partial(searching.explain, checked.path, checked.digest, action, target)
                return session.all_or_error(driver, [job], plan, progress)[job.source.path]


def _is_explanation(path: str) -> bool:
    with files.open_binary(path) as file:
        file.seek(max(0, file.seek(0, 2) - len(EXPLANATION_MARK)))
        return file.read() in (b"", EXPLANATION_MARK)


def _path_of(model: files.PathLike | Model) -> files.PathLike:
    return model.path if isinstance(model, Model) else model
