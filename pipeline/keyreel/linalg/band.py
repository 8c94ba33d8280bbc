"""The middle of three Jenks classes of singular values."""

import jenkspy
import numpy as np

from keyreel.core.arrays import Array


def middle_band(head: Array, count: int, tail_sum: float = 0.0) -> tuple[int, int]:
    """The band's first component and the one past its last, among `count` singular values.

    `head` holds the leading ones, descending. The rest matter only through their number and
    their sum, so each stands in as their mean. With fewer than three distinct values there is no
    middle, and the band is empty.
    """
    if not len(head):
        return 0, 0
    unseen = count - len(head)
    tail = np.full(unseen, min(tail_sum / max(unseen, 1), head[-1]))
    values = np.round(np.concatenate([head, tail]) / head[0], 9)
    if len(np.unique(values)) < 3:
        return 0, 0
    _, small, middle, _ = jenkspy.jenks_breaks(values[::-1], n_classes=3)
    return int((values > middle).sum()), min(int((values > small).sum()), len(head))
