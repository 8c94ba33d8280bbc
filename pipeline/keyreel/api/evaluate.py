"""`keyreel.evaluate`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import msgspec

from keyreel import files, labels, settings
from keyreel.api import orders, session
from keyreel.errors import KeyreelError
from keyreel.graphs.job import Job, Order
from keyreel.graphs.own import OwnFunction
from keyreel.settings import CameraSettings, ClusterSettings, SummarySettings
from keyreel.store import root
from keyreel.store.lock import locked

if TYPE_CHECKING:
    from keyreel.graphs.scoring import Score

DEFAULT_STORE = "keyreel-store"
_SEEDS = 5
_RANDOMIZED = ("salient-svd", "salient-local", "genetic", "kmeans", "random")
_ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
_WITH_ALPHA = ("salient-svd", "salient-local")

Method = str | Callable[..., Any]


def evaluate(
    segments: files.PathLike,
    method: Method | Sequence[Method] = "events",
    *,
    sweep_alpha: bool = False,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score key-frame methods on labelled segments, always beside `uniform` and `random`.

    `method` is a name, "all", a function, or several. Each is asked for as many frames as a video
    has segments. The result is what `--json` prints: for each method, the Independence Ratio in
    percent, milliseconds a frame and the relative reconstruction error, per video and in the mean.
    """
    own = orders.own_functions(options)
    summary, camera, cluster = settings.share_out(
        options, SummarySettings, CameraSettings, ClusterSettings
    )
    if summary.k is not None or summary.model is not None:
        raise KeyreelError(
            "evaluate takes its count from the segments and favours no action: drop k and model."
        )
    with session.plain_errors():
        examples = [example for example in labels.read(segments) if example.labels]
        if not examples:
            raise KeyreelError(f"{segments} has no labelled segment. Fill in the label column.")
        by_path: dict[str, list[labels.Example]] = {}
        for example in examples:
            by_path.setdefault(example.source.path, []).append(example)
        # All methods are given the same rows, and the paper's must see every frame.
        base = Order(
            files.absolute(store or DEFAULT_STORE), camera=camera, timeout_s=cluster.timeout_s
        )
        base = orders.with_summary(base, summary, **own)
        trials = _trials(
            [method] if isinstance(method, str) or callable(method) else method, base, sweep_alpha
        )
        if set(trials) - {"events", "uniform", "random"}:
            base = replace(base, camera=msgspec.structs.replace(camera, full_decode=True))
        jobs = [
            Job(source, base) for source in dict.fromkeys(example.source for example in examples)
        ]
        with locked(base.store):
            root.prepare(base.store)
            heavy = len(trials) > 3 or summary.features != "activity"
            with session.cluster_for(jobs, cluster, [f"{base.store}/zarr.json"], heavy) as driver:
                from keyreel.graphs import scoring

                flat = tuple(order for repeats in trials.values() for order in repeats)
                found = session.all_or_error(
                    driver,
                    orders.with_descriptors(driver, jobs),
                    partial(scoring.score, flat, by_path),
                    progress,
                )
    scores = {job.source.name: iter(found[job.source.path]) for job in jobs}
    return {
        "features": own["features"].name if own else summary.features,
        "segments": {job.source.name: len(by_path[job.source.path]) for job in jobs},
        "methods": {
            name: _means({video: [next(each) for _ in repeats] for video, each in scores.items()})
            for name, repeats in trials.items()
        },
    }


def _trials(asked: Sequence[Method], base: Order, sweep_alpha: bool) -> dict[str, list[Order]]:
    """By the name in the table, one order for each seed."""
    assert base.summary is not None
    values = msgspec.structs.asdict(base.summary)
    trials: dict[str, list[Order]] = {}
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
            trials[name] = [
                replace(
                    base,
                    method=own,
                    summary=msgspec.structs.replace(base.summary, seed=base.summary.seed + n),
                )
                for n in range(_SEEDS)
            ]
            continue
        for alpha in _ALPHAS if sweep_alpha and method in _WITH_ALPHA else (None,):
            changes = {"method": method} | ({} if alpha is None else {"alpha": alpha})
            trials[method if alpha is None else f"{method} alpha={alpha:g}"] = [
                replace(
                    base,
                    summary=settings.build(
                        SummarySettings,
                        values | changes | {"seed": (base.summary.seed + n) % 2**31},
                    ),
                )
                for n in range(_SEEDS if method in _RANDOMIZED else 1)
            ]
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
