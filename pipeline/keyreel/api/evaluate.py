"""`keyreel.evaluate`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import TYPE_CHECKING, Any, Unpack

import msgspec

from keyreel.api import requests
from keyreel.api.options import EvaluationOptions, shows_settings
from keyreel.api.output import using_store
from keyreel.core import files, settings
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.core.own_function import OwnFunction
from keyreel.core.settings import CameraSettings, ClusterSettings, SummarySettings
from keyreel.engine import session
from keyreel.engine.jobs import Job
from keyreel.sources import labels
from keyreel.stages.registry import Plan
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.stages.keyframes.evaluation import Score, Trial

DEFAULT_STORE = "keyreel-store"
_SEEDS = 5
_RANDOMIZED = ("salient-svd", "salient-local", "genetic", "kmeans", "random")
_ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
_WITH_ALPHA = ("salient-svd", "salient-local")

Method = str | Callable[..., Any]


@shows_settings(EvaluationOptions)
def evaluate(
    segments: files.PathLike,
    method: Method | Sequence[Method] = "events",
    *,
    sweep_alpha: bool = False,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[EvaluationOptions],
) -> dict[str, Any]:
    """Score key-frame methods on labelled segments, always beside `uniform` and `random`.

    `method` is a name, "all", a function, or several. Each is asked for as many frames as a video
    has segments. The result is what `--json` prints: for each method, the Independence Ratio in
    percent, milliseconds a frame and the relative reconstruction error, per video and in the mean.
    Under "automatic" are the segments that the default summary finds with no count, and its frames
    that lie in none. A video whose only row has an empty label is one in which nothing happens.
    """
    values: dict[str, Any] = dict(options)
    own = requests.own_functions(values)
    summary, camera, cluster = settings.share_out(
        values, SummarySettings, CameraSettings, ClusterSettings
    )
    if summary.k is not None or summary.model is not None:
        raise KeyreelError(
            "evaluate takes its count from the segments and favours no action: drop k and model."
        )
    with plain_errors():
        examples = labels.read(segments)
        if not any(example.labels for example in examples):
            raise KeyreelError(f"{segments} has no labelled segment. Fill in the label column.")
        by_path = labels.by_path(examples)
        trials = _trials(
            [method] if isinstance(method, str) or callable(method) else method,
            summary,
            sweep_alpha,
        )
        if set(trials) - {
            "events",
            "uniform",
            "random",
        }:  # all get the same rows, and these need every frame
            camera = msgspec.structs.replace(camera, full_decode=True)
        request = Request(
            files.absolute(store or DEFAULT_STORE), camera=camera, timeout_s=cluster.timeout_s
        )
        request = requests.with_summary(request, summary, **own)
        from keyreel.stages.keyframes.evaluation import Evaluation

        automatic = msgspec.structs.replace(summary, method="events")
        flat = tuple(trial for repeats in trials.values() for trial in repeats)
        evaluation = Evaluation(automatic, flat, request.features_stage, by_path)
        plan = Plan.of(request).leading_to(evaluation)
        jobs = [
            Job(source, plan) for source in dict.fromkeys(example.source for example in examples)
        ]
        with (
            using_store(request.store),
            session.cluster_for(
                jobs, cluster, [f"{request.store}/zarr.json"], heavy=len(trials) > 3
            ) as runner,
        ):
            found = session.all_or_error(runner, jobs, progress)
    results = {job.source.name: found[job.source.path].results[Evaluation.name] for job in jobs}
    counts = {video: asdict(count) for video, (count, _) in results.items()}
    scores = {video: iter(each) for video, (count, each) in results.items() if count.segments}
    totals = {
        name: sum(each[name] for each in counts.values()) for name in counts[jobs[0].source.name]
    }
    return {
        "features": own["features"].name if own else summary.features,
        "segments": {video: counts[video]["segments"] for video in scores},
        "automatic": totals | {"videos": counts},
        "methods": {
            name: _means({video: [next(each) for _ in repeats] for video, each in scores.items()})
            for name, repeats in trials.items()
        },
    }


def _trials(
    asked: Sequence[Method], base: SummarySettings, sweep_alpha: bool
) -> "dict[str, list[Trial]]":
    """By the name in the table, one trial for each seed."""

    def seeded(count: int, own: OwnFunction | None, **changes: object) -> "list[Trial]":
        values = msgspec.structs.asdict(base) | changes
        seeds = ((base.seed + number) % 2**31 for number in range(count))
        return [(settings.build(SummarySettings, values | {"seed": seed}), own) for seed in seeds]

    trials: dict[str, list[Trial]] = {}
    for method in [
        *(m for each in asked for m in (settings.METHODS if each == "all" else [each])),
        "uniform",
        "random",
    ]:
        if callable(method):
            own = OwnFunction.of(method)
            name = own.name
            while name in trials or name in settings.METHODS:
                name += "*"
            trials[name] = seeded(_SEEDS, own)
            continue
        for alpha in _ALPHAS if sweep_alpha and method in _WITH_ALPHA else (None,):
            changes = {"method": method} | ({} if alpha is None else {"alpha": alpha})
            name = method if alpha is None else f"{method} alpha={alpha:g}"
            trials[name] = seeded(_SEEDS if method in _RANDOMIZED else 1, None, **changes)
    return trials


def _means(by_video: "dict[str, list[Score | str]]") -> dict[str, Any]:
    videos: dict[str, dict[str, Any]] = {}
    for video, repeats in by_video.items():
        scored = [asdict(each) for each in repeats if not isinstance(each, str)]
        videos[video] = _mean_of(scored) if scored else {"refused": repeats[0]}
    whole = all("refused" not in each for each in videos.values())
    means = (
        _mean_of(list(videos.values()))
        if whole
        else dict.fromkeys(("ir", "ms_per_frame", "reconstruction_error"))
    )
    return means | {"videos": videos}


def _mean_of(scores: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: round(fmean(each[name] for each in scores), 4) for name in scores[0]}
