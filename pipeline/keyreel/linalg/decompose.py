"""The SVD behind `keyreel.decompose`: exact for few features, and otherwise to a tolerance."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.steps import Steps, fetch, fetch_all, keep, reduction, task
from keyreel.linalg import exact, krylov, svd
from keyreel.store.matrix import checked

_BLOCK_VALUES, _PIECE_VALUES = 4 << 20, 24 << 20
_FEW_COMPONENTS, _LONG_PRODUCT = 16, 4e9  # multiplications for the Gram matrix
_KEPT_IMAGE_VALUES = 64 << 20  # rows times rank, up to which U needs no read of its own


@dataclass(frozen=True)
class Target:
    rank: int
    tolerance: float
    seed: int


@dataclass(frozen=True)
class Factors:
    values: Array
    right: Array
    error: Array
    """For each singular value, its estimated relative error."""

    def padded(self, rank: int) -> "Factors":
        """With zeros for the components that the matrix does not have."""
        more = (0, rank - len(self.values))
        return Factors(
            np.pad(self.values, more), np.pad(self.right, ((0, 0), more)), np.pad(self.error, more)
        )


@dataclass(frozen=True)
class Checked:
    """Consecutive pieces that a caller handed over, checked as they are used."""

    pieces: Sequence[Array]
    first_row: int

    def __iter__(self) -> Iterator[Array]:
        first_row = self.first_row
        for piece in self.pieces:
            step = max(1, _BLOCK_VALUES // piece.shape[1])
            for start in range(0, len(piece), step):
                block = np.asarray(piece[start : start + step])
                yield checked(block, first_row + start, may_miss=True)
            first_row += len(piece)


def pieces_of(array: Array) -> list[Array]:
    return np.array_split(array, min(len(array), 2 * math.ceil(array.size / (2 * _PIECE_VALUES))))


def parts_of(pieces: Sequence[Any], sizes: Sequence[int], width: int) -> svd.Parts:
    """`pieces` are arrays or futures of so many rows each."""
    *starts, rows = itertools.accumulate(sizes, initial=0)
    groups = [task(Checked, [piece], start) for piece, start in zip(pieces, starts, strict=True)]
    return svd.Parts(groups, starts, (rows, width))


def in_memory(parts: svd.Parts) -> Steps[svd.Parts]:
    """The same parts, read once and kept on the workers."""
    return replace(parts, groups=(yield from keep(parts.map(_read))))


def _read(blocks: Iterable[Array], first_row: int) -> tuple[Array, ...]:
    return tuple(blocks)


def factorize(parts: svd.Parts, target: Target) -> Steps[Factors]:
    """At most `rank` components, and none that is zero."""
    found, error = yield from _svd(parts, target, keep_images=False)
    factors: Factors = yield from fetch(_factors(found, error))
    return factors


def with_left(
    parts: svd.Parts, target: Target, wants_left: bool
) -> Steps[tuple[Factors, Array, Array | None]]:
    """The factors, every row's leverage, and U if that is wanted."""
    keep_images = parts.shape[0] * target.rank <= _KEPT_IMAGE_VALUES
    found, error = yield from _svd(parts, target, keep_images)
    node = _factors(found, error)
    if found.images and keep_images:
        right = found.right(0, len(error))
        lefts = [task(_from_images, list(each), found.factors, right) for each in found.images]
        nodes = [task(_with_leverage, each, wants_left) for each in lefts]
    else:
        nodes = parts.map(_projected_with_leverage, node, wants_left)
    factors, *rows = yield from fetch_all([node, *nodes])
    leverage = np.concatenate([each for each, _ in rows])
    return factors, leverage, np.concatenate([each for _, each in rows]) if wants_left else None


def _svd(parts: svd.Parts, target: Target, keep_images: bool) -> Steps[tuple[svd.Svd, Array]]:
    if svd.is_exact(parts):
        if quick := (yield from _in_single_precision(parts, target)):
            return quick
        found = yield from svd.exactly(parts)
        return found, np.zeros(min(target.rank, len(found.head.values)))
    return (
        yield from svd.to_tolerance(parts, target.rank, target.tolerance, target.seed, keep_images)
    )


def _in_single_precision(parts: svd.Parts, target: Target) -> Steps[tuple[svd.Svd, Array] | None]:
    """Float32 products take half the time, and will do for a few components that lie well apart."""
    rows, width = parts.shape
    is_few = target.rank <= _FEW_COMPONENTS < width <= min(rows, svd.EXACT_UP_TO)
    if not is_few or rows * width**2 < _LONG_PRODUCT or target.tolerance < svd.SINGLE_PRECISION:
        return None
    gram = reduction(exact.total, parts.map(svd.gram, None, "float32"))
    if (found := (yield from fetch(task(exact.from_single_gram, gram, target.rank)))) is None:
        return None
    values, right, error = found
    is_enough = error.max() <= target.tolerance
    return (svd.Svd(svd.Head(values, 0.0, False), [], right, []), error) if is_enough else None


def _factors(found: svd.Svd, error: Array) -> Any:
    return task(signed, found.head.values[: len(error)], found.right(0, len(error)), error)


def signed(values: Array, right: Array, error: Array) -> Factors:
    return Factors(values, right * _signs(right), error)


def _signs(right: Array) -> Array:
    """An SVD leaves each component's sign open; fixing it makes results comparable."""
    return np.asarray(np.sign(right[np.abs(right).argmax(axis=0), np.arange(right.shape[1])]))


def project(blocks: Iterable[Array], first_row: int, factors: Factors) -> Array:
    """These rows of U."""
    to_left = factors.right / np.where(factors.values > 0, factors.values, 1)
    least = (
        np.float64
        if svd.is_steep(factors.values, int(np.count_nonzero(factors.values)))
        else np.float32
    )
    return np.concatenate(
        [b @ to_left.astype(np.result_type(b, least), copy=False) for b in blocks]
    )


def _from_images(images: list[Array], factors: krylov.Factors, right: Array) -> Array:
    return krylov.combine(images, factors.left[:, : right.shape[1]] * _signs(right))


def _with_leverage(left: Array, wants_left: bool) -> tuple[Array, Array | None]:
    return np.vecdot(left, left), left if wants_left else None


def _projected_with_leverage(
    blocks: Iterable[Array], first_row: int, factors: Factors, wants_left: bool
) -> tuple[Array, Array | None]:
    return _with_leverage(project(blocks, first_row, factors), wants_left)
