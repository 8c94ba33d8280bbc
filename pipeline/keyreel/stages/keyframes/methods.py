"""The key-frame methods on Dask. Each takes a `Selection` and returns a task that gives a `Choice`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from keyreel.core.arrays import Array, Rows
from keyreel.core.records import Spectrum
from keyreel.core.settings import SummarySettings
from keyreel.core.steps import Steps, fetch, keep, reduction, task
from keyreel.core.timing import timed
from keyreel.linalg import svd
from keyreel.stages.events import signals
from keyreel.stages.events.matrices import Centred
from keyreel.stages.events.tasks import Detection
from keyreel.stages.keyframes import by_events as default_method
from keyreel.stages.keyframes import salient_svd
from keyreel.stages.keyframes.choice import Choice
from keyreel.store.matrix import Matrix
from keyreel.store.table import Table

_SUBSPACE_RANKS = 32, 128  # the count that is asked for, within these
_SPECTRUM_SHOWN = 128


@dataclass(frozen=True)
class Selection:
    """Which rows of this matrix are its key-frames?"""

    matrix: Matrix
    settings: SummarySettings
    activity: Table | None = None
    """The video's activity table, whichever descriptor the matrix holds."""
    favour: Any = None
    """An action's support for each row, 0 to 1, as a kept result."""
    detection: Any = None
    """The kept result of the `events` stage, if the matrix holds activity features."""

    @property
    def count(self) -> int:
        assert self.settings.k is not None
        return min(self.settings.k, self.matrix.shape[0])


Method = Callable[[Selection], Steps[Delayed]]


def by_events(selection: Selection) -> Steps[Delayed]:
    detection = selection.detection
    if detection is None:
        parts = svd.Parts.of((yield from fetch(task(Centred, selection.matrix))))
        rank = int(np.clip(selection.settings.k or 0, *_SUBSPACE_RANKS))
        exact = svd.is_exact(parts) and min(parts.shape) <= 512
        if exact:
            found = yield from svd.exactly(parts)
        else:  # any good subspace will do
            found, _ = yield from svd.to_tolerance(parts, rank, math.inf, selection.settings.seed)
        projections = parts.map(_project, found.right(0, min(rank, len(found.head.values))))
        (detection,) = yield from keep(
            [task(_detect_in_coordinates, projections, selection.matrix, selection.settings)]
        )
    return task(choose_by_events, detection, selection.settings, selection.favour)


def _project(blocks: Iterable[Array], first_row: int, vectors: Array) -> Array:
    return np.concatenate(
        [
            (block @ vectors.astype(np.result_type(block, np.float32))).astype(np.float32)
            for block in blocks
        ]
    )


def _detect_in_coordinates(
    parts: list[Array], matrix: Matrix, settings: SummarySettings
) -> Detection:
    times = matrix.timeline()["time"]
    found = signals.from_coordinates(np.concatenate(parts), times, settings.sensitivity)
    return Detection(found | {"time": times})


@timed("keyframes")
def choose_by_events(
    detection: Detection, settings: SummarySettings, favour: Array | None
) -> Choice:
    return default_method.choose(
        detection.signals,
        detection.sightings,
        settings.k,
        settings.sensitivity,
        favour,
        detection.rests,
    )


def by_salient_svd(selection: Selection) -> Steps[Delayed]:
    parts = svd.Parts.of(selection.matrix)
    if selection.favour is not None:
        return (yield from by_columns(parts, selection, selection.favour))
    return (yield from by_columns(parts, selection, *(yield from band_saliency(parts, selection))))


def band_saliency(parts: svd.Parts, selection: Selection) -> Steps[tuple[Any, Spectrum, svd.Svd]]:
    """The kept saliency of every row, the spectrum with its band, and the factors behind them."""
    band = (0, 0)

    def needed(head: svd.Head) -> Steps[int]:
        nonlocal band
        band = yield from fetch(task(_band, head, min(parts.shape)))
        return int(band[1])

    if svd.is_exact(parts):
        found = yield from svd.exactly(parts)
        yield from needed(found.head)
    else:
        block = int(np.clip(min(parts.shape) // 16, 16, 192))
        found = yield from svd.until_settled(parts, None, block, selection.settings.seed, needed)
    raws = parts.map(_raw_saliency, found.right(*band))
    (saliency,) = yield from keep(
        [task(_enhance, raws, selection.matrix, selection.settings.smoothing_s)]
    )
    shown = found.head.values[: max(_SPECTRUM_SHOWN, band[1] + 16)]
    return (
        saliency,
        Spectrum(
            values=tuple(float(f"{value:.6g}") for value in shown), band=band, capped=found.capped
        ),
        found,
    )


def _band(head: svd.Head, count: int) -> tuple[int, int]:
    from keyreel.linalg.band import middle_band

    return middle_band(head.values, count, head.tail_sum)


@timed("keyframes")
def _raw_saliency(blocks: Iterable[Array], first_row: int, vectors: Array) -> Array:
    return salient_svd.raw_saliency(blocks, vectors)


def _enhance(raws: list[Array], matrix: Matrix, half_window_s: float) -> Array:
    return salient_svd.enhance(np.concatenate(raws), matrix.timeline()["time"], half_window_s)


def by_columns(
    parts: svd.Parts,
    selection: Selection,
    saliency: Any,
    spectrum: Spectrum | None = None,
    unscaled: svd.Svd | None = None,
) -> Steps[Delayed]:
    """Two-stage column subset selection on the frames scaled by their saliency."""
    count, seed = selection.count, selection.settings.seed
    # An action's support is what the user asked to favour, so it weighs nearly everything.
    alpha = selection.settings.alpha if selection.favour is None else 0.95
    (weights,) = yield from keep([task(salient_svd.frame_weights, saliency, alpha)])
    draws = yield from draw_by_leverage(parts, weights, count, seed, unscaled)
    drawn = reduction(
        partial(salient_svd.best_drawn, count=count), [task(_first, draw) for draw in draws]
    )
    (kept,) = yield from keep([task(salient_svd.keep, drawn, count)])
    return task(partial(Choice, spectrum=spectrum), kept, saliency)


def draw_by_leverage(
    parts: svd.Parts, weights: Any, count: int, seed: int, unscaled: svd.Svd | None
) -> Steps[list[Delayed]]:
    """For each part, a task that gives its drawn rows and the rank-`count` leverage of all."""

    def needed(head: svd.Head) -> Steps[int]:
        yield from ()
        return count

    found = yield from (
        svd.exactly(parts, weights)
        if svd.is_exact(parts)
        else svd.until_settled(parts, weights, count + 20, seed, needed, unscaled)
    )
    values = found.head.values[:count]
    return parts.map(_draw, weights, found.right(0, len(values)), values, count, seed)


@timed("keyframes")
def _draw(
    blocks: Iterable[Array],
    first_row: int,
    weights: Array,
    right: Array,
    values: Array,
    count: int,
    seed: int,
) -> tuple[Rows, Array]:
    to_left = (right / values).astype(right.dtype)
    return salient_svd.draw(
        svd.weighted(blocks, first_row, weights), first_row, to_left, count, seed
    )


def _first(pair: tuple[Rows, Array]) -> Rows:
    return pair[0]


def with_count(selection: Selection) -> Steps[Selection]:
    """The selection with a count, for methods that need one: the default method's, and at least 1."""
    if selection.settings.k is not None:
        return selection
    from msgspec.structs import replace as changed

    count = yield from fetch(task(_count_of, (yield from by_events(selection))))
    return replace(selection, settings=changed(selection.settings, k=max(1, count)))


def _count_of(choice: Choice) -> int:
    return len(choice.rows)
