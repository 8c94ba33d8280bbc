"""The `snapshots` stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from keyreel.stages.base import Inputs, Stage, Stored
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.core.steps import Steps
    from keyreel.stages.context import Context


@dataclass(frozen=True)
class Snapshots(Stage):
    name = "snapshots"
    version = 1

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
        from keyreel.stages.snapshots import tasks

        yield from ()
        return {"blocks": tasks.blocks(context, inputs["pictures"])}

    def compute(self, context: Context, inputs: Inputs) -> Stored:
        from keyreel.stages.snapshots import tasks

        return tasks.stored([each for block in inputs["blocks"] for each in block])
