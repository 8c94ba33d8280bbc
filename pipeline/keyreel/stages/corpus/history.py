"""How unusual events are: their ridge leverage against a camera's history, one part at a time.

With parts of unit length and a ridge of 1, leverage is 1 for what was never seen, and about
1 / (n + 1) for what was seen n times. A history is a Gram matrix, so a new night only adds to it.
"""

from collections.abc import Mapping

import numpy as np

from keyreel.core.arrays import Array
from keyreel.stages.corpus.descriptor import PARTS, UNIT

FEWEST_EVENTS = 20
_SLOT_S = 1200  # the events in an event's own slot, and in those beside it, do not judge it
FEWEST_DAYS = 4  # before the hour counts
_HAS_REASON = 0.25
PLAIN = ""
"""The key of the descriptor that needs no model. An embedding's is its model's revision."""


def gram(rows: Array) -> Array:
    """Whole numbers, so that a day can be taken out again exactly."""
    return np.asarray(rows.T.astype(np.float64) @ rows)


def size_of(history: Array) -> int:
    """The events in the history of the plain descriptor."""
    return round(float(np.trace(history[PARTS["place"], PARTS["place"]])) / UNIT**2)


def unusual(
    rows: Mapping[str, Array], histories: Mapping[str, Array], times: Array, days: int
) -> tuple[Array, list[str]]:
    """For a day's events, which are in the histories: 0 to 1 or NaN, and the part that stands out."""
    parts = [
        (name, rows[PLAIN][:, place], histories[PLAIN][place, place])
        for name, place in PARTS.items()
        if name != "hour" or days >= FEWEST_DAYS
    ]
    parts += [("look", rows[key], histories[key]) for key in rows if key != PLAIN]
    scores = np.stack(
        [_novelty(values, total, times // _SLOT_S) for _, values, total in parts], axis=1
    )
    is_known, scores = ~np.isnan(scores[:, 0]), np.nan_to_num(scores)
    # Of parts that stand out about as much, the earlier explains the later: a lorry covers new places.
    reasons = (scores >= 0.85 * scores.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.where(is_known, 1 - np.prod(1 - scores, axis=1), np.nan), [
        parts[part][0] if row[part] >= _HAS_REASON else ""
        for part, row in zip(reasons, scores, strict=True)
    ]


def _novelty(rows: Array, total: Array, slots: Array) -> Array:
    rows, found = rows / UNIT, np.full(len(rows), np.nan)
    for slot in np.unique(slots):
        near, own = rows[np.abs(slots - slot) <= 1], slots == slot
        others = total / UNIT**2 - near.T @ near
        if (count := np.trace(others)) > FEWEST_EVENTS - 0.5:
            inverse = np.linalg.inv(others + np.eye(len(others)))
            leverage = np.vecdot(rows[own] @ inverse, rows[own]).clip(max=1)
            # Any event has some leverage, and the more so the wider its part and the shorter the history.
            usual = (len(others) - np.trace(inverse)) / count
            found[own] = 0.99 * ((leverage - usual) / (1 - usual)).clip(min=0) + 0.009 * leverage
    return found
