"""One subject, or group, as the blobs in which it was seen."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from keyreel.core import linking
from keyreel.core.arrays import Array
from keyreel.core.grid import GRID
from keyreel.stages.events.tracks import BOX, ROW

TOGETHER_CELLS = 2.0
"""Boxes this close may be parts of one body."""
BODY_SHARE = 0.25
"""Of a subject's largest area; less that moves is a hand or a head."""
_KEPT_ROWS = 100
_CELL = 1 / np.tile(GRID[::-1], 2)


@dataclass(eq=False)
class Subject:
    blobs: Array
    """One for each row in which it was seen."""
    evidence: float
    resting_box: Array | None = None
    """Where it still was after its last motion, if it had not left."""
    calm_from: int = 0
    """The row after the last in which an earlier subject moved."""
    _past: list[Array] = field(default_factory=list)
    _outline_rows: int = 0

    @property
    def rows(self) -> Array:
        return self.blobs[:, ROW].astype(int)

    @property
    def stays(self) -> bool:
        return self.resting_box is not None

    @property
    def wait_s(self) -> float:
        return linking.LONGEST_STAY_S if self.stays else linking.HIDDEN_S

    def set_aside(self, row: int) -> None:
        """Until `restore`, keep only the first and the extreme blobs of those long before this row.

        Otherwise each piece of someone who stirs for hours would cost as much as all before it.
        """
        count = int(np.searchsorted(self.blobs[:, ROW], row)) - _KEPT_ROWS
        if count > _KEPT_ROWS:
            old = self.blobs[:count]
            outline = old[np.union1d(old.argmin(axis=0), old.argmax(axis=0))]
            self._past.append(old[self._outline_rows :].copy())
            self.blobs, self._outline_rows = np.r_[outline, self.blobs[count:]], len(outline)

    def restore(self) -> None:
        self.blobs = np.concatenate([*self._past, self.blobs[self._outline_rows :]])
        self._past, self._outline_rows = [], 0

    def path(self, times: Array, which: Array | slice) -> list[linking.Point]:
        """It ends with the whole of a resting subject, not with the hand that moved last."""
        boxes = self.blobs[which, BOX].copy()
        if self.resting_box is not None:
            boxes[self.rows[which] == self.rows[-1]] = self.resting_box
        points = np.column_stack([times[self.rows[which]], boxes * _CELL]).round(3)
        return list(map(tuple, points.tolist()))


def gaps(boxes: Array, others: Array) -> Iterator[float]:
    others = np.broadcast_to(others, boxes.shape)
    return map(linking.gap, boxes.tolist(), others.tolist(), strict=True)
