"""The exact SVD of a matrix that has few columns, or few rows, through its float64 Gram matrix."""

from collections.abc import Iterable

import numpy as np

from keyreel.core.arrays import Array
from keyreel.linalg.krylov import significant


def gram(blocks: Iterable[Array]) -> Array:
    total: Array = np.zeros(())
    for block in blocks:
        precise = block.astype(np.float64, copy=False)
        total = total + precise.T @ precise
    return total


def from_gram(matrix: Array) -> tuple[Array, Array]:
    """Nonzero singular values, descending, and right singular vectors as columns."""
    squares, vectors = np.linalg.eigh(matrix)
    values = significant(np.sqrt(squares[::-1].clip(min=0)))
    return values, np.ascontiguousarray(vectors[:, ::-1][:, : len(values)])


def svd(matrix: Array) -> tuple[Array, Array]:
    """As `from_gram`, for a matrix in memory, through the smaller of its two Gram matrices."""
    if len(matrix) >= matrix.shape[1]:
        return from_gram(gram([matrix]))
    values, left = from_gram(gram([matrix.T]))
    return values, matrix.T @ (left / values)
