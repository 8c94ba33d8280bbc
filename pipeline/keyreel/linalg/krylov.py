"""Randomized SVD by block Lanczos on XᵀX, for a matrix that is read one block of rows at a time.

Each read of X multiplies one block of directions by XᵀX. The directions of all reads together
span a Krylov space (Musco and Musco 2015), from which the Nyström approximation takes singular
values and vectors without another read.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.columns import Array

NEGLIGIBLE = 1e-6
"""A singular value below this share of the largest is rounding, and counts as zero."""


@dataclass(frozen=True)
class Factors:
    """X ≈ U diag(values) Vᵀ in a basis Q: V = Q `right`, and U = X Q `left`."""

    values: Array
    right: Array
    left: Array
    tail_sum: Array
    """Entry i estimates the sum of all singular values from the i-th on, seen or not."""


def first_directions(width: int, count: int, seed: int, dtype: str) -> Array:
    probes = np.random.default_rng(seed).standard_normal((width, count), np.float32)
    return _orthonormal(probes.astype(dtype))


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
    for _ in range(2):
        for block in basis:
            rest -= block @ (block.T @ rest)
        rest = _orthonormal(rest)
    return rest, np.vstack([block.T @ product for block in (*basis, rest)]).astype(np.float64)


def _orthonormal(columns: Array) -> Array:
    """Cholesky QR, several times faster than Householder's, which takes over where it would fail."""
    precise = columns.astype(np.float64)
    gram = precise.T @ precise
    spread = np.linalg.eigvalsh(gram)
    if len(spread) and spread[0] > 1e-9 * spread[-1]:
        result = precise @ np.linalg.inv(np.linalg.cholesky(gram)).T
    else:
        result = np.linalg.qr(precise).Q
    return np.asarray(result, columns.dtype)


def factors(coefficients: Sequence[Array], energy: float) -> Factors:
    """The SVD that the reads so far give, from what `extend` returned for each."""
    size = sum(block.shape[1] for block in coefficients)
    projected = np.hstack([np.pad(c, ((0, len(coefficients[-1]) - len(c)), (0, 0))) for c in coefficients])
    projected[:size] = np.triu(projected[:size]) + np.triu(projected[:size], 1).T
    whitening, shift = _inverse_root(projected[:size])
    root = (projected + shift * np.eye(*projected.shape)) @ whitening
    squares, rotation = np.linalg.eigh(root.T @ root)
    squares, rotation = squares[::-1].clip(min=shift), rotation[:, ::-1]
    values = significant(np.sqrt(squares - shift))
    rotation = rotation[:, : len(values)]
    right = root @ rotation / np.sqrt(squares[: len(values)])
    left = whitening @ rotation * (np.sqrt(squares[: len(values)]) / values)
    return Factors(values, right, left, _tail_sums(values, right[: coefficients[0].shape[1]], energy))


def _inverse_root(gram: Array) -> tuple[Array, float]:
    """R⁻¹ for RᵀR = gram + shift·I, with the least shift that outweighs rounding."""
    shift = 1e-15 * float(np.trace(gram)) or 1e-30
    while True:
        try:
            return np.linalg.inv(np.linalg.cholesky(gram + shift * np.eye(len(gram)))).T, shift
        except np.linalg.LinAlgError:
            shift *= 30


def _tail_sums(values: Array, overlap: Array, energy: float) -> Array:
    """Lanczos quadrature, free of charge: the random start block is its set of probes.

    A vector's overlap with that block says how many singular values it stands for. That gives the
    tail's ratio of sum to energy, and the tail's energy is known exactly.
    """
    weights = np.square(overlap).sum(axis=0)
    sums, energies = (np.cumsum((weights * values**power)[::-1])[::-1] for power in (1, 2))
    left_over = (energy - np.cumsum(values**2) + values**2).clip(min=0)
    return np.asarray(left_over * sums / np.maximum(energies, 1e-300))


def significant(values: Array) -> Array:
    """The descending values that are more than rounding."""
    return values[values > max(NEGLIGIBLE * values[0], 1e-30)]


def combine(blocks: Sequence[Array], weights: Array) -> Array:
    """[blocks side by side] @ weights, without joining them."""
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    total = np.zeros((len(blocks[0]), weights.shape[1]), blocks[0].dtype)
    for block, start, stop in zip(blocks, edges, edges[1:], strict=False):
        total += block @ weights[start:stop].astype(block.dtype)
    return total
