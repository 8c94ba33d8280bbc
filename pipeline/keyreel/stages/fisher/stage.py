"""The `fisher` stage, for all three descriptors or for one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from keyreel.core.records import Source
from keyreel.stages.base import FrameStage
from keyreel.stages.request import Regions, Request

if TYPE_CHECKING:
    from keyreel.core.picture import Descriptor
    from keyreel.core.steps import Steps
    from keyreel.stages.fisher.encoding import Mixture


@dataclass(frozen=True)
class Fisher(FrameStage):
    name = "fisher"
    version = 1
    features: str
    regions: Regions
    mixtures_from: str | None
    mixtures: dict[str, Mixture] = field(default_factory=dict)

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        if request.summary is None or request.features_stage != cls.name:
            return None
        return cls(request.summary.features, request.regions, request.summary.mixtures, exact=True)

    @property
    def table(self) -> str:
        return self.features

    def prepare(self, request: Request, sources: Sequence[Source]) -> Steps[Self]:
        from keyreel.stages.fisher.mixtures import mixtures_for

        videos = sorted(
            (each for each in sources if not each.is_matrix), key=lambda each: each.name
        )
        if not videos:
            return self
        return replace(self, mixtures=(yield from mixtures_for(request, videos)))

    def descriptor(self) -> Descriptor:
        from keyreel.stages.fisher.descriptor import FisherFeatures
        from keyreel.video.masked import masked

        return masked(FisherFeatures(self.features, self.mixtures), *self.regions)
