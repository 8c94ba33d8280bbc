"""One summary of many inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.core.arrays import Array, Rows, joined, row_count, sliced
from keyreel.core.own_function import OwnFunction
from keyreel.core.settings import SummarySettings
from keyreel.core.steps import Steps, fetch, task
from keyreel.stages.base import Inputs
from keyreel.stages.context import Context
from keyreel.stages.corpus.selection import far_apart
from keyreel.stages.keyframes import tasks as keyframes
from keyreel.stages.keyframes.choice import Choice, topped_up
from keyreel.stages.keyframes.methods import Selection
from keyreel.store.corpus import Corpus
from keyreel.store.matrix import Matrix

_WIDTH = 256  # values to which wider rows are projected at random
_SCENE_WEIGHT = 0.1  # of a video's usual picture, against what differs from it
_SPARE_WEIGHT = 1e-3  # of a row that is no event's, against one that is
_POOL_ROWS = 20_000


@dataclass(frozen=True)
class Offer:
    matrix: Matrix
    candidates: Rows | None
    """Their "row", "weight" and "place"."""


def offer(context: Context, inputs: Inputs, settings: SummarySettings) -> Offer:
    matrix = keyframes.matrix_of(context, inputs.get(context.request.features_stage))
    if (choice := inputs.get("choice")) is None:
        return Offer(matrix, None)
    # Spare rows make up the count where the corpus has too few events.
    active = np.flatnonzero(choice.saliency > 0)
    active = active if len(active) >= (settings.k or 1) else np.arange(matrix.shape[0])
    spare = active[np.linspace(0, len(active) - 1, settings.k or 1).astype(int)]
    rows = np.union1d(choice.rows, spare)
    place = _places(matrix, rows, settings.seed)
    if not isinstance(context.footage, Matrix):
        sample = np.unique(np.linspace(0, matrix.shape[0] - 1, 15).astype(int))
        usual = np.median(_places(matrix, sample, settings.seed), axis=0)
        place = place - (1 - _SCENE_WEIGHT) * usual
    spare_weight = _SPARE_WEIGHT * (0.01 + (choice.saliency[rows] > 0))
    weight = np.where(np.isin(rows, choice.rows), 1, spare_weight)
    return Offer(matrix, {"row": rows, "weight": weight, "place": place})


def _places(matrix: Matrix, rows: Array, seed: int) -> Array:
    values, width = matrix.take(rows).astype(np.float32), matrix.shape[1]
    if width <= _WIDTH:
        return values
    return values @ np.random.default_rng(seed).standard_normal((width, _WIDTH), np.float32)


def choose(
    offers: Iterable[tuple[str, Offer]], settings: SummarySettings
) -> tuple[Corpus | None, Rows | None]:
    """Gather the offers, in a fixed order, holding only the candidates that may still be chosen."""
    named, pool, first_row = list[tuple[str, Matrix]](), list[Rows](), 0
    for name, each in offers:
        named.append((name, each.matrix))
        Corpus([named[0], named[-1]])  # refuses another width at once
        if each.candidates is not None:
            pool.append(each.candidates | {"row": first_row + each.candidates["row"]})
            if sum(map(row_count, pool)) > _POOL_ROWS + 4 * (settings.k or 1):
                pool = [_best(joined(pool), 2 * (settings.k or 1))]
        first_row += each.matrix.shape[0]
    return Corpus(named) if named else None, _best(joined(pool), settings.k or 1) if pool else None


def _best(pool: Rows, count: int) -> Rows:
    place = pool["place"] - pool["place"].mean(axis=0)
    return sliced(pool, np.array(far_apart(place, count, pool["weight"], np.zeros(len(place)))))


def by_method(corpus: Corpus, settings: SummarySettings, own: OwnFunction | None) -> Steps[Array]:
    """The rows that any method but the default chooses from the corpus as one matrix."""
    selection = Selection(corpus, settings)
    node = yield from keyframes.method_of(settings, own)(selection)
    rows: Array = yield from fetch(task(_topped_up, node, corpus.shape[0], selection.count))
    return rows


def _topped_up(choice: Choice, available: int, count: int) -> Array:
    return topped_up(choice.rows, available, count)


def shares(corpus: Corpus, rows: Array) -> dict[str, Sequence[int]]:
    """By name, each member's own rows among these."""
    member = np.searchsorted(corpus.starts, rows, "right") - 1
    return {
        corpus.names[each]: sorted((rows[member == each] - corpus.starts[each]).tolist())
        for each in np.unique(member)
    }
