"""The exact SVD of a matrix that has few columns, or few rows, through its Gram matrix."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from keyreel.core.arrays import Array
from keyreel.linalg.krylov import significant

_SUMMED_ROWS = 4096  # in one product, so that single precision does not drift
_VECTOR_ERROR = 1e-4  # the most allowed by a cautious bound
_UNDERFLOW = 1e-25  # below this, squares may have left the range of float32


def gram(blocks: Iterable[Array], dtype: str = "float64") -> Array:
    """With products in this precision."""

    def products() -> Iterator[Array]:
        for block in blocks:
            precise = block.astype(dtype, copy=False)
            step = _SUMMED_ROWS if precise.dtype == np.float32 else max(1, len(precise))
            yield from (
                rows.T @ rows for rows in np.split(precise, range(step, len(precise), step))
            )

    return total(products())


def total(matrices: Iterable[Array]) -> Array:
    """Their sum in float64. One alone stays as it is, and so is no larger to send."""
    return functools.reduce(functools.partial(np.add, dtype=np.float64), matrices)


def from_single_gram(matrix: Array, rank: int) -> tuple[Array, Array, Array] | None:
    """The leading values, vectors and errors, unless float32 products may have mixed two up."""
    from scipy.linalg import eigh

    matrix = matrix.astype(np.float64)
    squares, right = eigh(matrix, subset_by_index=(len(matrix) - rank - 1, len(matrix) - 1))
    noise = float(np.finfo(np.float32).eps) * np.sqrt(matrix.diagonal().max() * matrix.trace())
    if noise < _UNDERFLOW or noise >= _VECTOR_ERROR * np.diff(squares).min():
        return None
    return np.sqrt(squares[:0:-1]), right[:, :0:-1].copy(), noise / (2 * squares[:0:-1])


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
