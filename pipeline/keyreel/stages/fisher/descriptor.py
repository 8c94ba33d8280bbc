"""The key-frame paper's descriptor: three local descriptors, each pooled per frame as a Fisher vector."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from keyreel.core.arrays import Array, magnitude
from keyreel.core.columns import Column
from keyreel.core.picture import Picture, Row, Size, fit
from keyreel.stages.fisher import moments, trajectories
from keyreel.stages.fisher.encoding import Mixture
from keyreel.stages.fisher.flow import between

KINDS = {"trajectories": (8, trajectories.DESCRIPTOR), "sift": (24, 128), "moments": (32, 72)}
"""Gaussians and descriptor size for each, in the order of their parts of the vector."""
RATE = 25.0
_PIXELS = 320 * 240


def kinds_of(name: str) -> tuple[str, ...]:
    return tuple(KINDS) if name == "fisher" else (name,)


class LocalDescriptors:
    """For consecutive pictures, each kind's descriptors. A trajectory comes with its last frame."""

    def __init__(self, source_size: Size, kinds: Sequence[str]) -> None:
        width, height = fit(source_size, _PIXELS)
        self._size, self._kinds = (max(32, width), max(32, height)), kinds
        self._tracker = trajectories.Tracker(self._size)
        self._sift = cv2.SIFT.create(nfeatures=400)
        self._before: Array | None = None

    def push(self, picture: Picture) -> dict[str, Array]:
        gray, flow, found = picture.gray(self._size), None, {}
        if self._before is not None and set(self._kinds) != {"sift"}:
            flow = between(self._before, gray)
        self._before = gray
        if "trajectories" in self._kinds:
            found["trajectories"] = self._tracker.push(gray, flow)
        if "sift" in self._kinds:
            # SIFT doubles its input, so its first octave is at the working size.
            _, described = self._sift.detectAndCompute(cv2.pyrDown(gray), None)
            found["sift"] = np.zeros((0, 128), np.float32) if described is None else described / 512
        if "moments" in self._kinds:
            speed = (
                np.zeros(gray.shape, np.float32) if flow is None else magnitude(*cv2.split(flow))
            )
            found["moments"] = moments.describe(
                picture.rgb(moments.SIZE, stretched=False), cv2.resize(speed, moments.SIZE)
            )
        return found


@dataclass(frozen=True)
class FisherFeatures:
    name: str
    mixtures: dict[str, Mixture]
    rate: ClassVar[float] = RATE

    @property
    def context(self) -> tuple[int, int]:
        if "trajectories" in kinds_of(self.name):
            return trajectories.LENGTH + 1, trajectories.LENGTH
        return 1, 0

    @property
    def columns(self) -> tuple[Column, ...]:
        width = sum(2 * KINDS[kind][0] * KINDS[kind][1] for kind in kinds_of(self.name))
        return (
            Column(
                "features",
                "float32",
                f"Fisher vectors of {', '.join(kinds_of(self.name))}",
                {"feature": width},
            ),
        )

    def start(self, size: Size) -> "_FisherDescriber":
        return _FisherDescriber(self, size)


class _FisherDescriber:
    """A frame pools the trajectories that pass through it, so its row waits until they have ended."""

    def __init__(self, fisher: FisherFeatures, size: Size) -> None:
        self._fisher, self._local = fisher, LocalDescriptors(size, kinds_of(fisher.name))
        self._waiting: deque[dict[str, Array]] = deque()

    def push(self, picture: Picture) -> list[Row]:
        found = self._local.push(picture)
        self._waiting.append(
            {kind: self._fisher.mixtures[kind].statistics(values) for kind, values in found.items()}
        )
        return [self._next_row()] if len(self._waiting) > self._fisher.context[1] else []

    def finish(self) -> list[Row]:
        return [self._next_row() for _ in range(len(self._waiting))]

    def _next_row(self) -> Row:
        statistics = self._waiting.popleft()
        if "trajectories" in statistics:
            statistics["trajectories"] += sum(later["trajectories"] for later in self._waiting)
        return {
            "features": np.concatenate(
                [self._fisher.mixtures[kind].vector(values) for kind, values in statistics.items()]
            )
        }
