"""Randomized SVD by block Lanczos on XᵀX, for a matrix that is read one block of rows at a time.

Each read of X multiplies one block of directions by XᵀX. The directions of all reads together
span a Krylov space (Musco and Musco 2015), from which the Nyström approximation takes singular
values and vectors without another read.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.core.arrays import Array

NEGLIGIBLE = 1e-6
"""A singular value below this share of the largest is rounding, and counts as zero."""
_SLOWEST = 0.8  # ratio of one half read's gain to that of the one before
_CAUTION, _CROWDING, _LEAST_GAP = 3.0, 0.3, 0.003  # fitted to power-law, flat and stepped spectra


@dataclass(frozen=True)
class Factors:
    """X ≈ U diag(values) Vᵀ in a basis Q: V = Q `right`, and U = X Q `left`."""

    values: Array
    right: Array
    left: Array
    multiplicity: Array
    """How many singular values each of `values` stands for: 1 once it has converged, give or take noise."""
    tail_sum: Array
    """Entry i estimates the sum of all singular values from the i-th on, seen or not."""


def first_directions(width: int, count: int, seed: int, dtype: str) -> Array:
    probes = np.random.default_rng(seed).random((width, count), np.float32) - 0.5
    directions = _orthonormal(probes.astype(dtype, copy=False))
    return directions if 4 * count < width else _orthonormal(directions)


def warm_directions(guess: Array, count: int, seed: int, dtype: str) -> Array:
    """Directions that begin with a guess at the leading vectors."""
    fresh = first_directions(len(guess), count, seed, dtype)[:, guess.shape[1] :]
    return _orthonormal(_orthonormal(np.hstack([guess.astype(dtype), fresh])))


def multiply(blocks: Iterable[Array], directions: Array) -> tuple[Array, Array, float]:
    """XᵀX·directions, X·directions and the squared Frobenius norm, for these rows of X."""
    product, images, energy = np.zeros(directions.shape[::-1], directions.dtype), [], 0.0
    for block in blocks:
        block = block.astype(directions.dtype, copy=False)
        images.append(block @ directions)
        product += images[-1].T @ block
        energy += float(np.vecdot(block, block).sum(dtype=np.float64))
    return product.T, np.concatenate(images), energy


def extend(basis: Sequence[Array], product: Array) -> tuple[Array, Array]:
    """The next directions, and `product` in the basis that includes them."""
    known = sum(block.shape[1] for block in basis)
    count = min(product.shape[1], len(product) - known)
    scale = float(np.abs(product).max()) or 1.0
    rest = product[:, :count] / scale
    # Noise at the level of rounding supplies fresh directions once the rank of X is exhausted.
    noise = np.random.default_rng(known).random(rest.shape, np.float32) - 0.5
    rest += noise * max(np.finfo(rest.dtype).eps, 1e-13)
    # In exact arithmetic only the last two blocks overlap the product. Further rounds mend rounding.
    for blocks in (basis[-2:], basis, *([basis] if 2 * known > len(product) else [])):
        for block in blocks:
            rest -= block @ (block.T @ rest)
        rest = _orthonormal(rest)
    coefficients = np.vstack([block.T @ product for block in (*basis[-2:], rest)])
    return rest, np.pad(
        coefficients.astype(np.float64), ((known + count - len(coefficients), 0), (0, 0))
    )


def _orthonormal(columns: Array) -> Array:
    """Cholesky QR in the least precision that their condition allows, and Householder's failing that."""
    for dtype, least_ratio in ((columns.dtype, 0.1), (np.float64, 1e-9)):
        values = columns.astype(dtype, copy=False)
        gram = (values.T @ values).astype(np.float64)
        spread = np.linalg.eigvalsh(gram)
        if len(spread) and spread[0] > least_ratio * spread[-1]:
            return np.asarray(
                values @ np.linalg.inv(np.linalg.cholesky(gram)).T.astype(dtype), columns.dtype
            )
    return np.asarray(np.linalg.qr(values).Q, columns.dtype)


def factors(coefficients: Sequence[Array], energy: float, width: int) -> Factors:
    """The SVD that the reads so far give, from what `extend` returned for each."""
    projected = _projected(coefficients)
    size = projected.shape[1]
    whitening, shift = _inverse_root(projected[:size])
    root = (projected + shift * np.eye(*projected.shape)) @ whitening
    squares, rotation = np.linalg.eigh(root.T @ root)
    squares, rotation = squares[::-1].clip(min=shift), rotation[:, ::-1]
    values = significant(np.sqrt(squares - shift))
    rotation = rotation[:, : len(values)]
    right = root @ rotation / np.sqrt(squares[: len(values)])
    left = whitening @ rotation * (np.sqrt(squares[: len(values)]) / values)
    probes = coefficients[0].shape[1]
    multiplicity = np.square(right[:probes]).sum(axis=0) * width / probes
    return Factors(values, right, left, multiplicity, _tail_sums(values, multiplicity, energy))


def _projected(coefficients: Sequence[Array]) -> Array:
    """XᵀX times the directions that have been read, in the basis."""
    projected = np.hstack(
        [np.pad(c, ((0, len(coefficients[-1]) - len(c)), (0, 0))) for c in coefficients]
    )
    size = projected.shape[1]
    projected[:size] = np.triu(projected[:size]) + np.triu(projected[:size], 1).T
    return projected


def errors(coefficients: Sequence[Array], found: Factors, rank: int) -> Array:
    """The relative error of each leading value, from how its last gains have been shrinking.

    Ritz values lie half a read behind Nyström's, and both rise towards the truth.
    """
    projected, values = _projected(coefficients), found.values[:rank]
    size, earlier = projected.shape[1], projected.shape[1] - coefficients[-1].shape[1]

    def shortfall(count: int) -> Array:
        squares = np.linalg.eigvalsh(projected[:count, :count])[::-1][:rank].clip(min=0)
        return np.asarray(
            (1 - np.sqrt(np.pad(squares, (0, rank - len(squares)))) / values).clip(min=0)
        )

    gain = shortfall(size)
    rate = np.minimum(np.sqrt(gain / np.maximum(shortfall(earlier) - gain, 1e-300)), _SLOWEST)
    # Values that crowd together converge more slowly than their last gains suggest.
    beyond = found.values[min(len(found.values) - 1, (rank + coefficients[0].shape[1]) // 2)]
    gap = (1 - np.square(beyond / values)).clip(min=_LEAST_GAP)
    return np.asarray(gain * np.maximum(_CAUTION * rate / (1 - rate), _CROWDING / gap))


def rounding(values: Array, dtype: str) -> Array:
    """The relative error that products of this precision leave in each singular value."""
    return np.asarray(np.finfo(dtype).eps * (1 + np.square(values[:1] / values) / 8))


def _inverse_root(gram: Array) -> tuple[Array, float]:
    """R⁻¹ for RᵀR = gram + shift·I, with the least shift that outweighs rounding."""
    shift = 1e-15 * float(np.trace(gram)) or 1e-30
    while True:
        try:
            return np.linalg.inv(np.linalg.cholesky(gram + shift * np.eye(len(gram)))).T, shift
        except np.linalg.LinAlgError:
            shift *= 30


def _tail_sums(values: Array, weights: Array, energy: float) -> Array:
    """Lanczos quadrature, free of charge: the random start block is its set of probes.

    A vector's overlap with that block says how many singular values it stands for. That gives the
    tail's ratio of sum to energy, and the tail's energy is known exactly.
    """
    sums, energies = (np.cumsum((weights * values**power)[::-1])[::-1] for power in (1, 2))
    left_over = (energy - np.cumsum(values**2) + values**2).clip(min=0)
    return np.asarray(left_over * sums / np.maximum(energies, 1e-300))


def estimated_head(found: Factors) -> tuple[Array, float]:
    """Leading singular values past those that have converged, and the sum of the rest.

    Unconverged values are too sparse, each standing for several. Spreading them by their
    multiplicities gives the spectrum three times as far, if the block is wide enough to average.
    """
    converged, reach = len(found.values) // 6, len(found.values) * 3 // 5
    shares = found.multiplicity[converged:]
    places = converged + np.cumsum(shares) - shares / 2
    spread = np.interp(np.arange(converged, reach) + 0.5, places, found.values[converged:])
    return np.r_[found.values[:converged], spread], max(
        0.0, float(found.tail_sum[converged] - spread.sum())
    )


def significant(values: Array) -> Array:
    """The descending values that are more than rounding."""
    return values[values > max(NEGLIGIBLE * values.max(initial=0), 1e-30)]


def combine(blocks: Sequence[Array], weights: Array) -> Array:
    """[blocks side by side] @ weights, without joining them."""
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    total = np.zeros((len(blocks[0]), weights.shape[1]), blocks[0].dtype)
    for block, start, stop in zip(blocks, edges, edges[1:], strict=False):
        total += block @ weights[start:stop].astype(block.dtype)
    return total
