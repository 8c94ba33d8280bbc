"""The `motion` stage. Every summary has it: it costs little, and tells a dead camera from a quiet one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from keyreel.stages.base import FrameStage
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.core.picture import Descriptor

_EXACT_FROM_SENSITIVITY = (
    2.0  # motion that counts from here on is nearly as faint as skipping allows
)


@dataclass(frozen=True)
class Motion(FrameStage):
    name = "motion"
    version = 2
    rate: float

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        if (summary := request.summary) is None:
            return None
        # Shortcuts in decoding are known to be safe for the default method alone.
        is_default = (
            summary.method == "events" and not request.method and request.features_stage == cls.name
        )
        is_keen = summary.sensitivity >= _EXACT_FROM_SENSITIVITY
        exact = request.camera.full_decode or is_keen or not is_default
        return cls(summary.rate, exact=exact, quick=request.camera.quick and not exact)

    @property
    def table(self) -> str:
        return ""

    def descriptor(self) -> Descriptor:
        from keyreel.stages.motion.activity import Activity

        return Activity(self.rate)
