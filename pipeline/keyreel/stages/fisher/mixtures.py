"""The Gaussian mixtures behind Fisher features: fitted once on a seeded sample, then frozen in the store."""

from collections.abc import Sequence

import numpy as np

from keyreel.core import files
from keyreel.core.arrays import Rows
from keyreel.core.columns import Column
from keyreel.core.errors import DamagedStoreError, KeyreelError, VideoError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Source
from keyreel.core.steps import Steps, fetch, fetch_all, task, tasks
from keyreel.stages.fisher.descriptor import KINDS, RATE, kinds_of
from keyreel.stages.fisher.encoding import Mixture
from keyreel.stages.request import Request
from keyreel.store import table
from keyreel.video import helper, index

_VIDEOS, _SNIPPETS, _SNIPPET_S = 8, 24, 0.9
_DESCRIPTORS = 24_000
_ENOUGH_PER_GAUSSIAN = 10


def mixtures_for(request: Request, videos: Sequence[Source]) -> Steps[dict[str, Mixture]]:
    """The mixtures that the request's features need. Those that its store lacks are fitted on these videos."""
    assert request.summary is not None
    kinds, seed = kinds_of(request.summary.features), request.summary.seed
    store = files.absolute(request.summary.mixtures or request.store)
    mixtures: dict[str, Mixture] = yield from fetch(task(_stored, store, kinds))
    if missing := tuple(kind for kind in kinds if kind not in mixtures):
        if request.summary.mixtures:
            raise KeyreelError(
                f"{store} holds no mixture for {missing[0]}. Name a store in which these features were made."
            )
        chosen = np.sort(np.random.default_rng(seed).permutation(len(videos))[:_VIDEOS])
        snippets = _SNIPPETS // len(chosen)
        samples = tasks(
            _sample, [(videos[n].path, request, missing, snippets, seed) for n in chosen]
        )
        fitted = yield from fetch_all(
            tasks(_fit, [(samples, store, kind, seed) for kind in missing])
        )
        mixtures |= dict(zip(missing, fitted, strict=True))
    return mixtures


def _stored(store: str, kinds: Sequence[str]) -> dict[str, Mixture]:
    found = {}
    for kind in kinds:
        if (stored := table.find(f"{store}/mixture-{kind}")) is not None:
            try:
                found[kind] = Mixture(*stored.rows("weights", "means", "variances").values())
            except DamagedStoreError:
                continue
    return found


def _sample(
    path: str, request: Request, kinds: Sequence[str], snippets: int, seed: int
) -> list[Rows]:
    """Short stretches, drawn by their bytes, since those follow motion. A bad video gives none."""
    found: list[Rows] = []
    try:
        ((footage, packets, _),) = helper.stream(
            "keyreel.video.probe:probe", path, request.camera.fps, timeout_s=request.timeout_s
        )
        weights = packets[:, index.SIZE] * ~index.flagged(packets, index.Flag.KEY) + 1.0
        starts = np.random.default_rng(seed).choice(
            packets[:, index.MICROSECONDS] / 1e6, snippets, p=weights / weights.sum()
        )
        length = _SNIPPET_S * max(1.0, RATE * footage.duration_s / footage.frames)
        for start in np.unique(starts.clip(max=footage.duration_s - length).clip(min=0)).tolist():
            places, frames = index.packets_for(packets, (start, start + length))
            found += helper.stream(
                "keyreel.stages.fisher.sampling:local_descriptors",
                index.PacketRun(
                    path, packets[places.start : places.stop], places.start, footage.counted
                ),
                frames,
                footage.size,
                kinds,
                _DESCRIPTORS // _SNIPPETS,
                timeout_s=request.timeout_s,
            )
    except VideoError:
        return []
    return found


def _fit(samples: list[list[Rows]], store: str, kind: str, seed: int) -> Mixture:
    components, size = KINDS[kind]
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
    columns = (
        Column("weights", "float64", "each Gaussian's share"),
        Column("means", "float64", "each Gaussian's mean", {"value": size}),
        Column("variances", "float64", "each Gaussian's variances", {"value": size}),
    )
    table.save(
        f"{store}/mixture-{kind}", fingerprint(kind, seed), columns, vars(mixture), None, "gaussian"
    )
    return mixture
