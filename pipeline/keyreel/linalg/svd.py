"""The out-of-core SVD on Dask: a few reads of the matrix, in parts, with memory flat in its rows."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.delayed import Delayed

from keyreel.core.arrays import Array
from keyreel.core.steps import Step, Steps, fetch, reduction, task, tasks
from keyreel.core.timing import timed
from keyreel.linalg import exact, krylov
from keyreel.store.matrix import Matrix

EXACT_UP_TO = 2048
"""Features, or frames that fit in one task, for which the Gram matrix is cheaper and exact."""
MAX_BASIS = 2304
_ONE_TASK_VALUES = 16 << 20
_PART_VALUES = 40 << 20
_MOST_PARTS = 64
_STEEP = 3e-3  # float32 products lose singular values below this share of the largest
SINGLE_PRECISION = 1e-5  # the least tolerance that float32 products reach
_MOST_READS = 24
_WIDE_BLOCK = 128
_SETTLED = 1e-6
_LARGE_VALUES = 24 << 20


@dataclass(frozen=True)
class Parts:
    """A matrix as groups of row blocks, one group to a task."""

    groups: Sequence[Any]
    starts: Sequence[int]
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Matrix) -> "Parts":
        rows, width = matrix.shape
        edges = matrix.block_starts()
        count = min(
            len(edges), _MOST_PARTS, 2 * round(rows * width / (2 * _PART_VALUES) + 0.3) or 1
        )
        starts = [edges[part * len(edges) // count] for part in range(count)]
        groups = [matrix.blocks(range(a, b)) for a, b in itertools.pairwise([*starts, rows])]
        return cls(groups, starts, matrix.shape)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Delayed]:
        """`function(blocks, first_row, *arguments)` for each group."""
        pairs = zip(self.groups, self.starts, strict=True)
        return tasks(function, [(group, start, *arguments) for group, start in pairs])


@dataclass(frozen=True)
class Head:
    """The leading singular values that can be trusted, and the sum of the rest."""

    values: Array
    tail_sum: float
    whole: bool


@dataclass(frozen=True)
class Svd:
    head: Head
    basis: list[Any]
    factors: Any
    images: list[list[Any]]
    """For each part, its products with the basis, where those were asked for."""
    capped: bool = False

    def right(self, start: int, stop: int) -> Delayed:
        """These right singular vectors, as columns."""
        return task(_right_vectors, self.basis, self.factors, start, stop)


def _right_vectors(basis: list[Array], factors: Any, start: int, stop: int) -> Array:
    return krylov.combine(basis, factors.right[:, start:stop]) if basis else factors[:, start:stop]


def weighted(blocks: Iterable[Array], first_row: int, weights: Array | None) -> Iterator[Array]:
    for block in blocks:
        yield (
            block if weights is None else block * weights[first_row : first_row + len(block), None]
        )
        first_row += len(block)


def is_exact(parts: Parts) -> bool:
    rows, width = parts.shape
    return width <= EXACT_UP_TO or (rows <= EXACT_UP_TO and rows * width <= _ONE_TASK_VALUES)


def exactly(parts: Parts, weights: Any = None) -> Steps[Svd]:
    """Every singular value of a matrix for which `is_exact` holds, in one read."""
    rows, width = parts.shape
    grams = parts.map(gram, weights) if rows > width or rows * width > _ONE_TASK_VALUES else []
    found = (
        task(exact.from_gram, reduction(exact.total, grams))
        if grams
        else task(_in_memory, list(parts.groups), weights)
    )
    (values,), (vectors,) = yield Step([_item(found, 0)], [_item(found, 1)], grams, 0.05)
    return Svd(Head(values, 0.0, True), [], vectors, [])


@timed("svd")
def gram(
    blocks: Iterable[Array], first_row: int, weights: Array | None, dtype: str = "float64"
) -> Array:
    return exact.gram(weighted(blocks, first_row, weights), dtype)


def _in_memory(groups: list[Iterable[Array]], weights: Array | None) -> tuple[Array, Array]:
    blocks = (block for group in groups for block in group)
    return exact.svd(np.concatenate(list(weighted(blocks, 0, weights)), dtype=np.float64))


def _item(whole: Delayed, index: int) -> Delayed:
    return task(operator.getitem, whole, index)


class _Lanczos:
    """The state of one randomized factorization. Its large parts stay on the workers."""

    def __init__(
        self, parts: Parts, weights: Any, start: Delayed, block: int, keep_images: bool
    ) -> None:
        self._parts, self._weights, self._keep_images = parts, weights, keep_images
        self._start, self._block = start, block
        self._basis: list[Any] = []
        self._coefficients: list[Any] = []
        self._images: list[list[Any]] = [[] for _ in parts.groups]
        self._energy: Any = None
        self.reads = 0

    @property
    def size(self) -> int:
        return min(self.reads * self._block, self._parts.shape[1])

    def advance(
        self, reads: int, progress: float, estimate: bool = False, trusted: int = 0
    ) -> Steps[Svd]:
        """Read the matrix this many more times, and factor what is then known."""
        if not self._basis:
            _, self._basis = yield Step([], [self._start])
        for _ in range(reads):
            if self.size < self._parts.shape[1]:
                yield from self._read(progress / reads)
        found = task(krylov.factors, list(self._coefficients), self._energy, self._parts.shape[1])
        (head,), (factors,) = yield Step(
            [task(_head, found, self.size, self._block, self._parts.shape, estimate, trusted)],
            [found],
        )
        return Svd(head, list(self._basis), factors, self._images)

    def errors(self, found: Svd, rank: int) -> Steps[Array]:
        """The estimated relative error of each of the leading values."""
        error: Array = yield from fetch(
            task(krylov.errors, list(self._coefficients), found.factors, rank)
        )
        return error

    def _read(self, progress: float) -> Steps[None]:
        products = self._parts.map(_multiply, self._weights, self._basis[-1], self._keep_images)
        total = reduction(_add_products, products)
        extended = task(krylov.extend, list(self._basis), _item(total, 0))
        images = [_item(product, 1) for product in products] if self._keep_images else []
        # Waiting for each read keeps a lazy matrix from being loaded whole for the next.
        (self._energy,), (directions, coefficients, *kept) = yield Step(
            [_item(total, 2)], [_item(extended, 0), _item(extended, 1), *images], products, progress
        )
        self._basis.append(directions)
        self._coefficients.append(coefficients)
        for earlier, image in zip(self._images, kept, strict=False):
            earlier.append(image)
        self.reads += 1


@timed("svd")
def _multiply(
    blocks: Iterable[Array],
    first_row: int,
    weights: Array | None,
    directions: Array,
    keep_image: bool,
) -> tuple[Array, Array | None, float]:
    product, image, energy = krylov.multiply(weighted(blocks, first_row, weights), directions)
    return product, image if keep_image else None, energy


def _add_products(results: list[tuple[Array, object, float]]) -> tuple[Array, None, float]:
    return (
        sum((result[0] for result in results[1:]), results[0][0]),
        None,
        sum(result[2] for result in results),
    )


def _head(
    factors: krylov.Factors,
    size: int,
    block: int,
    shape: tuple[int, int],
    estimate: bool,
    trusted: int,
) -> Head:
    """A third of a Krylov space has converged; all of it has once it holds the whole matrix."""
    if len(factors.values) < size or size >= min(shape[1], shape[0] + block):
        return Head(factors.values[: min(shape)], 0.0, True)
    if estimate:
        return Head(*krylov.estimated_head(factors), False)
    count = max(size // 3, trusted)
    return Head(factors.values[:count], float(factors.tail_sum[count]), False)


def is_steep(values: Array, needed: int) -> bool:
    return bool(len(values) and (needed > len(values) or values[needed - 1] < _STEEP * values[0]))


def to_tolerance(
    parts: Parts, rank: int, tolerance: float, seed: int, keep_images: bool = False
) -> Steps[tuple[Svd, Array]]:
    """The leading `rank` components with their estimated errors. Two reads are the fewest."""
    block = min(parts.shape[1], 16 * math.ceil((1.35 * rank + 24) / 16))
    for dtype in ("float32", "float64") if tolerance >= SINGLE_PRECISION else ("float64",):
        start = task(krylov.first_directions, parts.shape[1], block, seed, dtype)
        lanczos = _Lanczos(parts, None, start, block, keep_images)
        while True:
            found = yield from lanczos.advance(
                1 + lanczos.reads // 5 if lanczos.reads else 2, 0.3, trusted=rank
            )
            values = found.head.values[:rank]
            noise = krylov.rounding(values, dtype)
            if dtype == "float32" and (
                is_steep(values, rank) or noise.max(initial=0) > tolerance / 2
            ):
                break
            error = (
                noise
                if found.head.whole
                else noise + (yield from lanczos.errors(found, len(values)))
            )
            if (
                found.head.whole
                or error.max(initial=0) <= tolerance
                or lanczos.reads >= _MOST_READS
            ):
                return found, error
    raise AssertionError("float64 always returns")


def until_settled(
    parts: Parts,
    weights: Any,
    block: int,
    seed: int,
    needed: Callable[[Head], Steps[int]],
    guess: Svd | None = None,
) -> Steps[Svd]:
    """Grow the rank until the `needed` leading components have converged, or the cap is reached.

    A large matrix stops sooner: when those components lie within the trusted head. `guess` is the
    SVD of a matrix with nearly the same leading vectors.
    """
    block, large = min(block, parts.shape[1]), math.prod(parts.shape) >= _LARGE_VALUES
    for dtype in ("float32", "float64"):
        start = task(krylov.first_directions, parts.shape[1], block, seed, dtype)
        if guess is not None:
            start = task(krylov.warm_directions, guess.right(0, block), block, seed, dtype)
        lanczos, before = _Lanczos(parts, weights, start, block, False), np.zeros(0)
        while True:
            svd = yield from lanczos.advance(
                2 if lanczos.reads or guess else 4,
                0.15,
                large and guess is None and block >= _WIDE_BLOCK,
            )
            values, count = svd.head.values, (yield from needed(svd.head))
            inside = count < 0.9 * len(values) or svd.head.whole
            if dtype == "float32" and inside and is_steep(values, max(count, 1)):
                break
            settled = count <= min(len(before), len(values)) and np.allclose(
                before[:count], values[:count], _SETTLED, 0
            )
            if svd.head.whole or (inside and (settled or large)):
                return svd
            if lanczos.size >= max(MAX_BASIS, 4 * block):
                return Svd(svd.head, svd.basis, svd.factors, [], capped=not inside)
            before = values
    raise AssertionError("float64 always returns")
