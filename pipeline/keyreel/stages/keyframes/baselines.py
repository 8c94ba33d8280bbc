"""The methods that ours are compared with, and a user's own, behind the one method interface."""

import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.delayed import Delayed

from keyreel.core import grid
from keyreel.core.arrays import Array
from keyreel.core.errors import KeyreelError, VideoError
from keyreel.core.steps import Steps, keep, task
from keyreel.core.timing import timed
from keyreel.linalg import svd
from keyreel.stages.keyframes import methods
from keyreel.stages.keyframes.choice import Choice
from keyreel.stages.keyframes.methods import Method, Selection
from keyreel.store.matrix import Blocks, Matrix, StoredMatrix

MOST_VALUES = 100_000_000
"""Methods that hold the whole matrix take no more than this."""


class TooLarge(VideoError):
    """The method holds the whole matrix, and this one is past its limit."""


def _by_position(place: Callable[[int, int, int], Array]) -> Method:
    def method(selection: Selection) -> Steps[Delayed]:
        yield from ()
        return task(
            _unranked,
            place(selection.matrix.shape[0], selection.count, selection.settings.seed),
            selection.matrix.shape[0],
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


@timed("keyframes")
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

    def method(selection: Selection) -> Steps[Delayed]:
        yield from ()
        matrix = selection.matrix
        if name == "rpca" and selection.activity is not None:  # it is defined on pixels
            matrix = StoredMatrix(selection.activity, np.arange(grid.CELLS))
        choice = task(
            _apply,
            function,
            _within_limits(name, matrix, most_rows),
            min(selection.count, matrix.shape[0]),
            selection.settings.seed,
        )
        return (
            choice
            if matrix is selection.matrix
            else task(_on_rows_of, selection.matrix, matrix, choice)
        )

    return method


def _on_rows_of(target: Matrix, source: Matrix, choice: Choice) -> Choice:
    rows = np.searchsorted(target.timeline()["frame"], source.timeline()["frame"][choice.rows])
    return _unranked(rows.clip(max=target.shape[0] - 1), target.shape[0])


def _local_saliency(matrix: Matrix) -> Array:
    from keyreel.stages.keyframes import salient_local

    return salient_local.saliency(_whole(matrix))


def _by_local_saliency(selection: Selection) -> Steps[Delayed]:
    (saliency,) = yield from keep(
        [task(_local_saliency, _within_limits("salient-local", selection.matrix, 50_000))]
    )
    return (yield from methods.by_columns(svd.Parts.of(selection.matrix), selection, saliency))


_MOST_ROWS = {"genetic": 6_000, "kmeans": 100_000, "sparse": 50_000, "rpca": 10_000}
METHODS: dict[str, Method] = {
    "salient-local": _by_local_saliency,
    **{
        name: of_function(f"keyreel.stages.keyframes.{name}:choose", name, most)
        for name, most in _MOST_ROWS.items()
    },
    "uniform": _by_position(
        lambda rows, count, seed: ((np.arange(count) + 0.5) * rows / count).astype(int)
    ),
    "random": _by_position(
        lambda rows, count, seed: np.random.default_rng(seed).choice(rows, count, replace=False)
    ),
}
