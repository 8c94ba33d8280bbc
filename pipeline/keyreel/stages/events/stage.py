"""The `events` stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from keyreel.stages.base import Inputs, Stage
from keyreel.stages.request import Regions, Request

if TYPE_CHECKING:
    from keyreel.core.steps import Steps
    from keyreel.stages.context import Context
    from keyreel.stages.events.tasks import Detection


@dataclass(frozen=True)
class Events(Stage):
    name = "events"
    version = 2
    is_intermediate = True  # `keyframes` stores them, with their pictures
    sensitivity: float
    regions: Regions

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls(request.summary.sensitivity, request.regions) if request.summary else None

    @property
    def needs(self) -> Sequence[str]:
        return ("motion", "foreground")

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.events import tasks

        yield from ()
        return {"blocks": tasks.observations(context, inputs["motion"], inputs["foreground"])}

    def compute(self, context: Context, inputs: Inputs) -> Detection:
        from keyreel.stages.events import tasks

        return tasks.detect(context, inputs["motion"], inputs["blocks"])
