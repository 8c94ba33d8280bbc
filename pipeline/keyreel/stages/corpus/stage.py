"""The `closeups` stage, and the `candidates` of a summary of a whole corpus."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from keyreel.core.own_function import OwnFunction
from keyreel.core.records import Recording
from keyreel.core.settings import SummarySettings
from keyreel.stages.base import Inputs, Stage
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.core.steps import Steps
    from keyreel.stages.context import Context
    from keyreel.stages.corpus.tasks import Offer


@dataclass(frozen=True)
class Closeups(Stage):
    """Each event's subject, cut from its still, and its colours."""

    name = "closeups"
    version = 1

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls() if request.summary else None

    @property
    def needs(self) -> Sequence[str]:
        return ("keyframes", "stills")

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.corpus import closeups

        yield from ()
        return {"parts": closeups.writers(context, inputs["keyframes"], inputs["stills"])}

    def compute(self, context: Context, inputs: Inputs) -> list[tuple[str, bytes]]:
        return [each for part in inputs["parts"] for each in part]

    def record(self, recording: Recording, result: list[tuple[str, bytes]]) -> Recording:
        pairs = zip(recording.events, result, strict=True)
        return recording.with_events(
            replace(e, closeup=path, look=look) for e, (path, look) in pairs
        )


@dataclass(frozen=True)
class Candidates(Stage):
    """What one input offers to a summary of many: its matrix and, for the default method, its best rows."""

    name = "candidates"
    version = 1
    takes_matrices = True
    settings: SummarySettings
    method: OwnFunction | None
    before: tuple[str, ...]
    """What the `keyframes` stage needs."""

    @property
    def needs(self) -> Sequence[str]:
        return self.before

    @property
    def is_default(self) -> bool:
        return self.settings.method == "events" and self.method is None

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.keyframes import tasks

        if not self.is_default:
            return {}
        automatic = replace(self.settings, k=None)
        return {"choice": (yield from tasks.choice_for(context, inputs, automatic, None))}

    def compute(self, context: Context, inputs: Inputs) -> Offer:
        from keyreel.stages.corpus import tasks

        return tasks.offer(context, inputs, self.settings)
