"""The key-frame methods as plans. Each takes a `Question` and returns a task that gives a `Choice`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from keyreel.columns import Array, Rows, joined, sliced
from keyreel.features import grid
from keyreel.graphs import svd
from keyreel.graphs.plans import Plan, Task, fetch, keep, reduction
from keyreel.graphs.timing import timed
from keyreel.records import Spectrum
from keyreel.settings import SummarySettings
from keyreel.store.matrix import Matrix
from keyreel.store.table import Table
from keyreel.summary import events, salient_svd, signals
from keyreel.summary.choice import Choice

_OBSERVED_ROWS = 1500
_SUBSPACE_RANK = 32
_SPECTRUM_SHOWN = 128


@dataclass(frozen=True)
class Question:
    """Which rows of this matrix are its key-frames?"""

    matrix: Matrix
    settings: SummarySettings
    activity: Table | None = None
    """The video's activity table, whichever descriptor the matrix holds."""
    favour: Any = None
    """An action's support for each row, 0 to 1, as a kept result."""
    observed: Any = None
    """The kept result of `observe`, if the matrix holds activity features."""

    @property
    def count(self) -> int:
        assert self.settings.k is not None
        return min(self.settings.k, self.matrix.shape[0])


Method = Callable[[Question], Plan[Task]]


def observe(activity: Table, watched: Array, settings: SummarySettings) -> Plan[Any]:
    """Keep the signals of a video's activity table, made a block at a time."""
    edges = np.linspace(0, len(activity), 1 + max(1, round(len(activity) / _OBSERVED_ROWS))).astype(
        int
    )
    blocks = [
        Task(_observe_block, activity, range(a, b), watched, settings)
        for a, b in pairwise(edges.tolist())
    ]
    (observed,) = yield from keep([Task(joined, blocks)], blocks)
    return observed


@timed("select")
def _observe_block(activity: Table, rows: range, watched: Array, settings: SummarySettings) -> Rows:
    halo = int(signals.HALO_S * settings.rate) + 2
    start = max(0, rows.start - halo)
    block = activity.rows(
        "features", "quality", "time", "state", start=start, stop=rows.stop + halo
    )
    found = signals.from_activity(block, watched, settings.sensitivity)
    return sliced(found, slice(rows.start - start, rows.stop - start))


def by_events(question: Question) -> Plan[Task]:
    observed = question.observed
    if observed is None:
        parts = svd.Parts.of(question.matrix)
        exact = svd.is_exact(parts) and min(parts.shape) <= 512
        found = yield from (
            svd.exactly(parts)
            if exact
            else svd.in_two_reads(parts, _SUBSPACE_RANK, question.settings.seed)
        )
        projections = parts.map(
            _project, found.right(0, min(_SUBSPACE_RANK, len(found.head.values)))
        )
        (observed,) = yield from keep(
            [Task(_observe_coordinates, projections, question.matrix, question.settings)],
            projections,
        )
    return Task(_choose_events, observed, question.matrix, question.settings, question.favour)


def _project(blocks: Iterable[Array], first_row: int, vectors: Array) -> Array:
    return np.concatenate(
        [
            (block @ vectors.astype(np.result_type(block, np.float32))).astype(np.float32)
            for block in blocks
        ]
    )


def _observe_coordinates(parts: list[Array], matrix: Matrix, settings: SummarySettings) -> Rows:
    return signals.from_coordinates(
        np.concatenate(parts), matrix.timeline()["time"], settings.sensitivity
    )


@timed("select")
def _choose_events(
    observed: Rows, matrix: Matrix, settings: SummarySettings, favour: Array | None
) -> Choice:
    return events.choose(
        observed, matrix.timeline()["time"], settings.k, settings.sensitivity, favour
    )


def by_salient_svd(question: Question) -> Plan[Task]:
    parts = svd.Parts.of(question.matrix)
    if question.favour is not None:
        return (yield from by_columns(parts, question, question.favour))
    return (yield from by_columns(parts, question, *(yield from band_saliency(parts, question))))


def band_saliency(parts: svd.Parts, question: Question) -> Plan[tuple[Any, Spectrum, svd.Svd]]:
    """The kept saliency of every row, the spectrum with its band, and the factors behind them."""
    band = (0, 0)

    def needed(head: svd.Head) -> Plan[int]:
        nonlocal band
        band = yield from fetch(Task(_band, head, min(parts.shape)))
        return int(band[1])

    if svd.is_exact(parts):
        found = yield from svd.exactly(parts)
        yield from needed(found.head)
    else:
        block = int(np.clip(min(parts.shape) // 16, 16, 192))
        found = yield from svd.until_settled(parts, None, block, question.settings.seed, needed)
    raws = parts.map(_raw_saliency, found.right(*band))
    (saliency,) = yield from keep(
        [Task(_enhance, raws, question.matrix, question.settings.smoothing_s)], raws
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


@timed("select")
def _raw_saliency(blocks: Iterable[Array], first_row: int, vectors: Array) -> Array:
    return salient_svd.raw_saliency(blocks, vectors)


def _enhance(raws: list[Array], matrix: Matrix, half_window_s: float) -> Array:
    return salient_svd.enhance(np.concatenate(raws), matrix.timeline()["time"], half_window_s)


def by_columns(
    parts: svd.Parts,
    question: Question,
    saliency: Any,
    spectrum: Spectrum | None = None,
    unscaled: svd.Svd | None = None,
) -> Plan[Task]:
    """Two-stage column subset selection on the frames scaled by their saliency."""
    count, seed = question.count, question.settings.seed
    # An action's support is what the user asked to favour, so it weighs nearly everything.
    alpha = question.settings.alpha if question.favour is None else 0.95
    (weights,) = yield from keep([Task(salient_svd.frame_weights, saliency, alpha)])
    draws = yield from draw_by_leverage(parts, weights, count, seed, unscaled)
    drawn = reduction(
        partial(salient_svd.best_drawn, count=count), [Task(_first, draw) for draw in draws]
    )
    (kept,) = yield from keep([Task(salient_svd.keep, drawn, count)], draws)
    return Task(partial(Choice, spectrum=spectrum), kept, saliency)


def draw_by_leverage(
    parts: svd.Parts, weights: Any, count: int, seed: int, unscaled: svd.Svd | None
) -> Plan[list[Task]]:
    """For each part, a task that gives its drawn rows and the rank-`count` leverage of all."""

    def needed(head: svd.Head) -> Plan[int]:
        yield from ()
        return count

    found = yield from (
        svd.exactly(parts, weights)
        if svd.is_exact(parts)
        else svd.until_settled(parts, weights, count + 20, seed, needed, unscaled)
    )
    values = found.head.values[:count]
    return parts.map(_draw, weights, found.right(0, len(values)), values, count, seed)


@timed("select")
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


def with_count(question: Question) -> Plan[Question]:
    """The question with a count, for methods that need one: the default method's, and at least 1."""
    if question.settings.k is not None:
        return question
    from msgspec.structs import replace as changed

    count = yield from fetch(Task(_count_of, (yield from by_events(question))))
    return replace(question, settings=changed(question.settings, k=max(1, count)))


def _count_of(choice: Choice) -> int:
    return len(choice.rows)


def watched_columns(watched: Array) -> Array | None:
    """The activity features that lie in watched cells; None if all do."""
    return None if watched.all() else np.flatnonzero(np.tile(watched.reshape(grid.CELLS), 2))
