"""The SVD as Dask arrays, for a caller's own graph."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask.array
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import Alias, List, Task

from keyreel.core.arrays import Array
from keyreel.core.steps import Steps, delayed_after, new_group, reduction, task
from keyreel.linalg import decompose, exact, svd
from keyreel.linalg.decompose import Factors, Target

_TOGETHER_VALUES = 8 << 20  # in the blocks that one task makes


def parts_of(array: Any, fewest: float = math.inf) -> svd.Parts:
    """Of a Dask array, which is computed anew for each read.

    Small neighbouring blocks with the same inputs are made by one task, while `fewest` tasks remain.
    """
    array = array.rechunk({1: -1})
    (rows, width), blocks = array.shape, list(array.to_delayed().ravel())
    by_start = _neighbours(blocks, array.chunks[0], min(rows / fewest, _TOGETHER_VALUES / width))
    name, groups = new_group("blocks"), []
    for number, (start, nodes) in enumerate(by_start.items()):
        # A block on its own is only referred to, so that the caller's graph can share it.
        pieces = nodes.values() if len(nodes) > 1 else map(Alias, nodes)
        call = Task((name, number), decompose.Checked, List(*pieces), start)
        groups.append(delayed_after(call, blocks[:1]))
    return svd.Parts(groups, list(by_start), array.shape)


def _neighbours(
    blocks: list[Delayed], sizes: Sequence[int], most_rows: float
) -> dict[int, dict[Any, Task | Alias]]:
    """By first row, runs of blocks that have the same inputs: each block's key, and what makes it."""
    graph, start, stop, inputs = dict(blocks[0].dask), 0, 0, None
    found: dict[int, dict[Any, Task | Alias]] = {}
    for block, size in zip(blocks, sizes, strict=True):
        if size:
            node, stop = _maker_of(block.key, graph), stop + size
            if node.dependencies != inputs or stop - start > most_rows:
                start, inputs = stop - size, node.dependencies
            found.setdefault(start, {})[block.key] = node
    return found


def _maker_of(key: Any, graph: dict[Any, Any]) -> Task | Alias:
    """The task that makes a block, or a reference to a block that is there already."""
    node = graph.get(key)
    if isinstance(node, Alias) and node.target != key:
        return _maker_of(node.target, graph)
    return node if isinstance(node, Task) else Alias(key)


def factors(parts: svd.Parts, target: Target, run: Callable[[Steps[Factors]], Factors]) -> Delayed:
    """A task that gives `rank` components. Where the reads are not known ahead, it has `run` do them."""
    if parts.shape[1] <= svd.EXACT_UP_TO:
        return task(_from_gram, reduction(exact.total, parts.map(svd.gram, None)), target.rank)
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
