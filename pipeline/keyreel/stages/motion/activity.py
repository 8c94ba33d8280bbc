"""The default descriptor: appearance and motion on a small grid, a few times a second."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from keyreel.core.columns import Column
from keyreel.core.grid import CELLS, GRID, MOTION_SCALE
from keyreel.core.picture import Picture, Row, Size
from keyreel.video.difference import ReducedFrame, reduced_frame


@dataclass(frozen=True)
class Activity:
    rate: float = 5.0
    name: ClassVar[str] = "activity"
    context: ClassVar[tuple[int, int]] = (1, 0)
    columns: ClassVar[tuple[Column, ...]] = (
        Column(
            "features",
            "uint8",
            "mean luminance of 24 x 32 cells, then the motion in each since the previous row",
            {"feature": 2 * CELLS},
        ),
        Column("quality", "float32", "sharpness (RMS Laplacian)", {"measure": 1}),
    )

    def start(self, size: Size) -> "_ActivityDescriber":
        return _ActivityDescriber()


class _ActivityDescriber:
    def __init__(self) -> None:
        self._last: ReducedFrame | None = None

    def push(self, picture: Picture) -> list[Row]:
        before, now = self._last, reduced_frame(picture)
        self._last = now
        features = np.zeros((2, *GRID), np.uint8)
        features[0] = now.luma.mean + 128.5
        if before is not None and before is not now:
            # The square root keeps faint motion apart from noise within one byte.
            features[1] = np.minimum(np.sqrt(now.motion(before)) * MOTION_SCALE + 0.5, 255)
        return [{"features": features.ravel(), "quality": now.sharpness}]

    def finish(self) -> list[Row]:
        return []
