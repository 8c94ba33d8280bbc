"""NumPy's median and percentile for finite values, along one axis (the last by default), by sorting.

On the short rows of a detector's window, sorting is faster than NumPy's selection.
"""

from typing import Any

import numpy as np

from keyreel.core.arrays import Array


def percentile(values: Array, percent: float, axis: int = -1) -> Any:
    ordered = np.array(np.moveaxis(values, axis, -1) if axis != -1 else values, order="C")
    ordered.sort()
    below, share = divmod((ordered.shape[-1] - 1) * percent / 100, 1)
    low, high = ordered[..., int(below)], ordered[..., int(below) + (share > 0)]
    return low + (high - low) * share


def median(values: Array, axis: int = -1) -> Any:
    return percentile(values, 50, axis)
