"""A descriptor of learned tokens, pooled over each picture in which something moves."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.columns import Column
from keyreel.core.picture import Picture, Row, Size, fit
from keyreel.stages.vision import motion_crop
from keyreel.stages.vision.weights import Weights

POOLS = MOVING, SPREAD = range(2)
_SIZE = (224, 168)
_MOTION_PIXELS = 160 * 120


@dataclass(frozen=True)
class PooledTokens:
    embedder: Weights
    width: int
    rate: float = 2.5
    name: ClassVar[str] = "tokens"
    context: ClassVar[tuple[int, int]] = (1, 1)

    @property
    def columns(self) -> tuple[Column, ...]:
        return (
            Column(
                "box",
                "float32",
                "what moves, as shares of the picture; 0 if nothing does",
                {"side": 4},
            ),
            Column(
                "pooled",
                "float16",
                "patch tokens weighted by motion, and their standard deviation",
                {"pool": len(POOLS), "value": self.width},
            ),
        )

    def start(self, size: Size) -> "_TokenDescriber":
        return _TokenDescriber(self, fit(size, _MOTION_PIXELS))


class _TokenDescriber:
    """A row waits for the next picture, since what moves is what changes into it or out of it."""

    def __init__(self, descriptor: PooledTokens, size: Size) -> None:
        self._descriptor, self._size = descriptor, size
        self._last: tuple[Picture, Array] | None = None
        self._change = self._none = np.zeros(size[::-1], np.float32)

    def push(self, picture: Picture) -> list[Row]:
        last = self._last
        is_repeat = last is not None and last[0].planes is picture.planes
        self._last = last if last and is_repeat else (picture, picture.gray(self._size))
        if last is None:
            return []
        before = self._change
        self._change = self._none if is_repeat else motion_crop.change(last[1], self._last[1])
        return [self._row(last[0], np.maximum(before, self._change))]

    def finish(self) -> list[Row]:
        return [self._row(self._last[0], self._change)] if self._last else []

    def _row(self, picture: Picture, motion: Array) -> Row:
        if (box := motion_crop.moving_box(motion)) is None:
            return {"box": np.zeros(4), "pooled": np.zeros((len(POOLS), self._descriptor.width))}
        from keyreel.stages.vision import networks

        _, (patches,) = networks.embed(self._descriptor.embedder, [picture.rgb(_SIZE)])
        weights = cv2.resize(motion, patches.shape[1::-1], interpolation=cv2.INTER_AREA) + 1e-3
        moving = np.tensordot(weights / weights.sum(), patches, 2)
        return {"box": np.array(box), "pooled": np.stack([moving, patches.std(axis=(0, 1))])}
