"""The SVD as Dask arrays, for a caller's own graph."""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask.array
import numpy as np
from dask.delayed import Delayed

from keyreel.core.arrays import Array
from keyreel.core.steps import Steps, reduction, task
from keyreel.linalg import decompose, exact, svd
from keyreel.linalg.decompose import Factors, Target


def parts_of(array: Any) -> svd.Parts:
    """Of a Dask array, which is computed anew for each read."""
    array = array.rechunk({1: -1})
    return decompose.parts_of(list(array.to_delayed().ravel()), array.chunks[0], array.shape[1])


def factors(parts: svd.Parts, target: Target, run: Callable[[Steps[Factors]], Factors]) -> Delayed:
    """A task that gives `rank` components. Where the reads are not known ahead, it has `run` do them."""
    if parts.shape[1] <= svd.EXACT_UP_TO:
        return task(_from_gram, reduction(sum, parts.map(svd.gram, None)), target.rank)
    return task(functools.partial(_iterated, parts, target, run))


def _from_gram(gram: Array, rank: int) -> Factors:
    values, right = exact.from_gram(gram)
    return decompose.signed(values[:rank], right[:, :rank], 0 * values[:rank]).padded(rank)


def _iterated(
    parts: svd.Parts, target: Target, run: Callable[[Steps[Factors]], Factors]
) -> Factors:
    return run(decompose.factorize(parts, target)).padded(target.rank)


def part_of(found: Delayed, name: str, shape: tuple[int, ...]) -> Any:
    return _array(task(operator.attrgetter(name), found), shape)


def left(parts: svd.Parts, found: Delayed, rank: int) -> Any:
    sizes = np.diff([*parts.starts, parts.shape[0]]).tolist()
    nodes = zip(parts.map(decompose.project, found), sizes, strict=True)
    return dask.array.concatenate([_array(node, (size, rank)) for node, size in nodes])


def left_of_known(parts: svd.Parts, found: Factors) -> Any:
    return left(parts, task(functools.partial(replace, found)), len(found.values))


def _array(node: Delayed, shape: tuple[int, ...]) -> Any:
    return dask.array.from_delayed(task(np.asarray, node, np.float64), shape, np.float64)
