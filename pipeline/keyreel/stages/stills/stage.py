"""The `stills` stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from keyreel.stages.base import Inputs, Stage
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.core.steps import Steps
    from keyreel.stages.context import Context


@dataclass(frozen=True)
class Stills(Stage):
    name = "stills"
    version = 1

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls() if request.summary else None

    @property
    def needs(self) -> Sequence[str]:
        return ("keyframes",)

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.stills import tasks

        return {"written": (yield from tasks.writers(context, inputs["keyframes"]))}

    def compute(self, context: Context, inputs: Inputs) -> None:
        """Its parts have written the pictures."""
