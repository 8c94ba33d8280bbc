"""The `custom` stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from keyreel.core.own_function import OwnFunction
from keyreel.core.records import Source
from keyreel.stages.base import FrameStage
from keyreel.stages.request import Regions, Request
from keyreel.video import helper

if TYPE_CHECKING:
    from keyreel.core.picture import Descriptor
    from keyreel.core.steps import Steps


@dataclass(frozen=True)
class Custom(FrameStage):
    name = "custom"
    version = 1
    function: OwnFunction
    rate: float
    regions: Regions
    width: int = 0

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        if request.summary is None or request.features is None:
            return None
        return cls(request.features, request.summary.rate, request.regions, exact=True)

    @property
    def table(self) -> str:
        return self.name

    def prepare(self, request: Request, sources: Sequence[Source]) -> Steps[Self]:
        from keyreel.core.steps import fetch, task

        width = yield from fetch(task(_width_of, self.function, request.timeout_s))
        return replace(self, width=width)

    def descriptor(self) -> Descriptor:
        from keyreel.stages.custom.descriptor import CustomFeatures
        from keyreel.video.masked import masked

        return masked(CustomFeatures(self.function, self.rate, self.width), *self.regions)


def _width_of(function: OwnFunction, timeout_s: float) -> int:
    """In a helper, which then has any model loaded for the work itself."""
    job = "keyreel.stages.custom.descriptor:width_of"
    (width,) = helper.stream(job, function, timeout_s=timeout_s)
    return int(width)
