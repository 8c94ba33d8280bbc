"""The methods that ours are compared with, and a user's own, behind the one method interface."""

import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from keyreel.columns import Array
from keyreel.errors import KeyreelError, VideoError
from keyreel.features import grid
from keyreel.graphs import methods, svd
from keyreel.graphs.methods import Method, Question
from keyreel.graphs.plans import Plan, Task, keep
from keyreel.graphs.timing import timed
from keyreel.store.matrix import Blocks, Matrix, StoredMatrix
from keyreel.summary.choice import Choice

MOST_VALUES = 100_000_000
"""Methods that hold the whole matrix take no more than this."""


class TooLarge(VideoError):
    """The method holds the whole matrix, and this one is past its limit."""


def _by_position(place: Callable[[int, int, int], Array]) -> Method:
    def method(question: Question) -> Plan[Task]:
        yield from ()
        return Task(
            _unranked,
            place(question.matrix.shape[0], question.count, question.settings.seed),
            question.matrix.shape[0],
        )

    return method


def _unranked(rows: Array, length: int) -> Choice:
    return Choice(np.unique(rows), np.zeros(length))


def _whole(matrix: Matrix) -> Array:
    whole = np.empty(matrix.shape, np.float32)
    start = 0
    for block in Blocks(matrix, range(len(whole))):
        whole[start : start + len(block)] = block
        start += len(block)
    return whole


def _within_limits(name: str, matrix: Matrix, most_rows: int) -> Matrix:
    rows, width = matrix.shape
    if rows > most_rows or rows * width > MOST_VALUES:
        raise TooLarge(
            f"Too large for {name}, which takes at most {min(most_rows, MOST_VALUES // width):,} rows of "
            f"{width:,} features, not {rows:,}. The methods events and salient-svd take any length."
        )
    return matrix


@timed("select")
def _apply(function: Callable[..., Any] | str, matrix: Matrix, count: int, seed: int) -> Choice:
    features, length = _whole(matrix), matrix.shape[0]
    if isinstance(function, str):
        return _unranked(pkgutil.resolve_name(function)(features, count, seed), length)
    rows = np.asarray(function(features, count, seed))
    if (
        rows.ndim != 1
        or len(rows) > count
        or (rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= length))
    ):
        raise KeyreelError(
            f"Your method must return row numbers, at most {count} from 0 to {length - 1}, not {rows!r:.80}."
        )
    return _unranked(rows.astype(int), length)


def of_function(
    function: Callable[..., Any] | str,
    name: str = "a method of your own",
    most_rows: int = MOST_VALUES,
) -> Method:
    """A method from `function(features, count, seed) -> rows`, which gets the whole matrix."""

    def method(question: Question) -> Plan[Task]:
        yield from ()
        matrix = question.matrix
        if name == "rpca" and question.activity is not None:  # it is defined on pixels
            matrix = StoredMatrix(question.activity, np.arange(grid.CELLS))
        choice = Task(
            _apply,
            function,
            _within_limits(name, matrix, most_rows),
            min(question.count, matrix.shape[0]),
            question.settings.seed,
        )
        return (
            choice
            if matrix is question.matrix
            else Task(_on_rows_of, question.matrix, matrix, choice)
        )

    return method


def _on_rows_of(target: Matrix, source: Matrix, choice: Choice) -> Choice:
    rows = np.searchsorted(target.timeline()["frame"], source.timeline()["frame"][choice.rows])
    return _unranked(rows.clip(max=target.shape[0] - 1), target.shape[0])


def _local_saliency(matrix: Matrix) -> Array:
    from keyreel.summary import salient_local

    return salient_local.saliency(_whole(matrix))


def _by_local_saliency(question: Question) -> Plan[Task]:
    (saliency,) = yield from keep(
        [Task(_local_saliency, _within_limits("salient-local", question.matrix, 50_000))]
    )
    return (yield from methods.by_columns(svd.Parts.of(question.matrix), question, saliency))


_MOST_ROWS = {"genetic": 6_000, "kmeans": 100_000, "sparse": 50_000, "rpca": 10_000}
METHODS: dict[str, Method] = {
    "salient-local": _by_local_saliency,
    **{
        name: of_function(f"keyreel.summary.{name}:choose", name, most)
        for name, most in _MOST_ROWS.items()
    },
    "uniform": _by_position(
        lambda rows, count, seed: ((np.arange(count) + 0.5) * rows / count).astype(int)
    ),
    "random": _by_position(
        lambda rows, count, seed: np.random.default_rng(seed).choice(rows, count, replace=False)
    ),
}
