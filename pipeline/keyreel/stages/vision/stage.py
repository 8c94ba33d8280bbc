"""The `vision` stage, which says what each event was; and the `tokens` that action models learn from."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from keyreel.core.records import Recording
from keyreel.stages.base import FrameStage, Inputs, Stage, Stored
from keyreel.stages.request import Regions, Request
from keyreel.stages.vision.weights import Weights

if TYPE_CHECKING:
    from keyreel.core.picture import Descriptor
    from keyreel.core.steps import Steps
    from keyreel.stages.context import Context
    from keyreel.store.table import Table


@dataclass(frozen=True)
class Vision(Stage):
    name = "vision"
    version = 1
    detector: Weights
    embedder: Weights

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls(*request.vision) if request.summary and request.vision else None

    @property
    def needs(self) -> Sequence[str]:
        return ("keyframes",)

    @property
    def table(self) -> str:
        return self.name

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.vision import tasks

        return {
            "seen": (
                yield from tasks.lookers(context, inputs["keyframes"], self.detector, self.embedder)
            )
        }

    def compute(self, context: Context, inputs: Inputs) -> Stored:
        from keyreel.stages.vision import tasks

        return tasks.stored([each for batch in inputs["seen"] for each in batch])

    def record(self, recording: Recording, result: Table) -> Recording:
        return recording.with_events(
            replace(
                event,
                label=label,
                label_confidence=confidence,
                embedder=self.embedder.revision,
                embedding=b64decode(embedding),
            )
            for event, (label, confidence, embedding) in zip(
                recording.events, result.notes, strict=True
            )
        )


@dataclass(frozen=True)
class Tokens(FrameStage):
    name = "tokens"
    version = 1
    embedder: Weights
    regions: Regions

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        if (embedder := request.tokens_from) is None:
            return None
        return cls(
            embedder, request.regions, exact=request.camera.full_decode, quick=request.camera.quick
        )

    @property
    def table(self) -> str:
        return self.name

    def descriptor(self) -> Descriptor:
        from keyreel.stages.vision.tokens import PooledTokens
        from keyreel.video.masked import masked

        return masked(
            PooledTokens(self.embedder, self.embedder.config()["hidden_size"]), *self.regions
        )
