"""The `foreground` stage, and the `pictures` that it scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from keyreel.stages.base import FrameStage, Inputs, Stage
from keyreel.stages.motion.stage import Motion
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.core.picture import Descriptor
    from keyreel.core.steps import Steps
    from keyreel.stages.base import Stored
    from keyreel.stages.context import Context


@dataclass(frozen=True)
class Pictures(FrameStage):
    """Its rows are those of `motion`."""

    name = "pictures"
    version = 2
    is_intermediate = True  # they are ten times the size of all else, and their scores are enough
    rate: float

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        motion = Motion.for_request(request)
        return cls(motion.rate, exact=motion.exact, quick=motion.quick) if motion else None

    @property
    def table(self) -> str:
        return self.name

    def descriptor(self) -> Descriptor:
        from keyreel.stages.foreground.pictures import SmallPictures

        return SmallPictures(self.rate)


@dataclass(frozen=True)
class Foreground(Stage):
    """It has no settings: regions and sensitivity apply to its scores, so changing them decodes nothing."""

    name = "foreground"
    version = 2

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls() if request.summary else None

    @property
    def needs(self) -> Sequence[str]:
        return ("pictures",)

    @property
    def table(self) -> str:
        return self.name

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.foreground import tasks

        yield from ()
        return {"windows": tasks.windows(context, inputs["pictures"])}

    def compute(self, context: Context, inputs: Inputs) -> Stored:
        from keyreel.stages.foreground import tasks

        return tasks.stored_scores(inputs["windows"])
