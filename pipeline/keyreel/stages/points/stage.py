"""The `points` stage."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from keyreel.stages.base import FrameStage
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.core.picture import Descriptor


@dataclass(frozen=True)
class Points(FrameStage):
    name = "points"
    version = 1

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        stage = cls(exact=request.camera.full_decode, quick=request.camera.quick)
        return stage if request.models or request.favoured else None

    @property
    def table(self) -> str:
        return self.name

    def descriptor(self) -> Descriptor:
        from keyreel.stages.points.descriptor import InterestPoints

        return InterestPoints()
