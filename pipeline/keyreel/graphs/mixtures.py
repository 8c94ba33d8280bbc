"""The Gaussian mixtures behind Fisher features: fitted once on a seeded sample, then frozen in the store."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keyreel import files, inputs
from keyreel.columns import Column, Rows
from keyreel.errors import DamagedStoreError, KeyreelError, VideoError
from keyreel.features import fisher
from keyreel.features.encoding import Mixture
from keyreel.graphs import decoding
from keyreel.graphs.driver import Driver
from keyreel.graphs.job import Job
from keyreel.graphs.plans import Plan, Task, fetch, fetch_all
from keyreel.store import table
from keyreel.video import index

_VIDEOS, _SNIPPETS, _SNIPPET_S = 8, 24, 0.9
_DESCRIPTORS = 24_000
_ENOUGH_PER_GAUSSIAN = 10


def with_fisher(driver: Driver, jobs: Sequence[Job]) -> list[Job]:
    """The jobs, each with the Fisher descriptor that its settings name."""
    made: dict[tuple[str, str], fisher.Fisher] = {}
    videos = sorted(
        (job for job in jobs if not inputs.is_matrix(job.source.path)),
        key=lambda job: job.source.name,
    )
    result = []
    for job in jobs:
        settings = job.order.summary
        if (
            settings is not None
            and settings.features != "activity"
            and not inputs.is_matrix(job.source.path)
        ):
            key = settings.features, files.absolute(settings.mixtures or job.order.store)
            if key not in made:
                made[key] = driver.run(
                    _descriptor(*key, () if settings.mixtures else videos, settings.seed)
                )
            job = Job(job.source, replace(job.order, descriptor=made[key]))
        result.append(job)
    return result


def _layout(store: str, kind: str) -> table.Layout:
    components, size = fisher.KINDS[kind]
    columns = (
        Column("weights", "float64", "each Gaussian's share"),
        Column("means", "float64", "each Gaussian's mean", {"value": size}),
        Column("variances", "float64", "each Gaussian's variances", {"value": size}),
    )
    return table.Layout(f"{store}/mixture-{kind}", columns, components, "gaussian")


def _descriptor(name: str, store: str, videos: Sequence[Job], seed: int) -> Plan[fisher.Fisher]:
    kinds = fisher.kinds_of(name)
    mixtures = yield from fetch(Task(_stored, store, kinds))
    if missing := tuple(kind for kind in kinds if kind not in mixtures):
        if not videos:
            raise KeyreelError(
                f"{store} holds no mixture for {missing[0]}. Name a store in which these features were made."
            )
        chosen = np.sort(np.random.default_rng(seed).permutation(len(videos))[:_VIDEOS])
        samples = [
            Task(_sample, videos[number], missing, _SNIPPETS // len(chosen), seed)
            for number in chosen
        ]
        fitted = yield from fetch_all([Task(_fit, samples, store, kind, seed) for kind in missing])
        mixtures |= dict(zip(missing, fitted, strict=True))
    return fisher.Fisher(
        name, mixtures, files.digest(*(mixtures[kind].means.tobytes() for kind in kinds))
    )


def _stored(store: str, kinds: Sequence[str]) -> dict[str, Mixture]:
    found = {}
    for kind in kinds:
        layout = _layout(store, kind)
        if (stored := table.find(layout.path, layout.columns, None)) is not None:
            try:
                found[kind] = Mixture(*stored.rows("weights", "means", "variances").values())
            except DamagedStoreError:
                continue
    return found


def _sample(job: Job, kinds: Sequence[str], snippets: int, seed: int) -> list[Rows]:
    """Short stretches, drawn by their bytes, since those follow motion. A bad video gives none."""
    found: list[Rows] = []
    try:
        video = decoding.probed(job)
        packets = video.packets.read("packets")
        weights = packets[:, index.SIZE] * ~index.flagged(packets, index.Flag.KEY) + 1.0
        starts = np.random.default_rng(seed).choice(
            packets[:, index.MICROSECONDS] / 1e6, snippets, p=weights / weights.sum()
        )
        length = _SNIPPET_S * max(
            1.0, fisher.RATE * video.footage.duration_s / video.footage.frames
        )
        for start in np.unique(
            starts.clip(max=video.footage.duration_s - length).clip(min=0)
        ).tolist():
            found += video.in_helper(
                "sampling:local_descriptors",
                *video.frames_in((start, start + length)),
                video.footage.size,
                kinds,
                _DESCRIPTORS // _SNIPPETS,
            )
    except (VideoError, DamagedStoreError):
        return []
    return found


def _fit(samples: list[list[Rows]], store: str, kind: str, seed: int) -> Mixture:
    components, size = fisher.KINDS[kind]
    found = np.concatenate(
        [np.zeros((0, size)), *(rows[kind] for sample in samples for rows in sample)]
    )
    lacking = _ENOUGH_PER_GAUSSIAN * components - len(found)
    if lacking > 0:
        # Footage this empty must not fix the mixture for all that follows, so it is not stored.
        return Mixture.fit(
            np.r_[found, 0.3 * np.random.default_rng(seed).random((lacking, size))],
            components,
            seed,
        )
    mixture = Mixture.fit(found, components, seed)
    _layout(store, kind).save(files.digest(kind, seed), vars(mixture), None)
    return mixture
