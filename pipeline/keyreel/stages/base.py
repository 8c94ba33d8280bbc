"""What a stage is. Importing this, or any stage's declaration, loads nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

from msgspec import convert
from msgspec.structs import replace

from keyreel.core.columns import Column
from keyreel.core.records import Recording, Source, merged
from keyreel.core.shortcuts import SpanReport
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.core.picture import Descriptor
    from keyreel.core.steps import Steps
    from keyreel.stages.context import Context

type Inputs = Mapping[str, Any]
"""By name, the results of the stages that one needs, and of its own `split`."""


@dataclass(frozen=True)
class Stored:
    """What a stage with a table computes. Later stages get it as a `Table`."""

    columns: Sequence[Column]
    rows: Mapping[str, Any]
    notes: object = None
    """Its small results."""
    dimension: str = "frame"


@dataclass(frozen=True)
class Stage:
    """One step for a recording. A subclass is a frozen dataclass whose fields are its settings.

    Its fingerprint covers its name, its version, those fields and the stages that it needs.
    """

    name: ClassVar[str]
    version: ClassVar[int]
    """Raise it when the same input and settings come to give another result."""
    resources: ClassVar[Mapping[str, float]] = {}
    """What its tasks need of a worker, such as {"GPU": 1}."""
    takes_matrices: ClassVar[bool] = False
    is_intermediate: ClassVar[bool] = False
    """Its result is for later stages alone, so it runs only when one of them does, and any table goes after."""

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        """The stage with its settings, or None if the request does not call for it."""
        raise NotImplementedError

    @property
    def needs(self) -> Sequence[str]:
        return ()

    @property
    def table(self) -> str | None:
        """The name under which it is stored and reused, if it is. It then computes a `Stored`."""
        return None

    def prepare(self, request: Request, sources: Sequence[Source]) -> Steps[Self]:
        """Do what all recordings of a run share, and return the stage to use for them."""
        yield from ()
        return self

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        """Further inputs for `compute`, as tasks that run in parallel. Here `inputs` are futures."""
        yield from ()
        return {}

    def compute(self, context: Context, inputs: Inputs) -> Any:
        """The stage's own task, on a worker."""
        raise NotImplementedError

    def record(self, recording: Recording, result: Any) -> Recording:
        """Put the result on record. By default, a table's notes are kept under the stage's name."""
        if self.table is None or result.notes is None:
            return recording
        return replace(recording, notes=recording.notes | {self.name: result.notes})


@dataclass(frozen=True)
class FrameStage(Stage):
    """A stage with a row for each sampled frame. All of a recording's share one decode."""

    exact: bool = field(kw_only=True)
    """Decode every frame, with exact pixels."""
    quick: bool = field(kw_only=True, default=False)

    def descriptor(self) -> Descriptor:
        raise NotImplementedError

    def compute(self, context: Context, inputs: Inputs) -> Any:
        return inputs["decode"][self.name]

    def record(self, recording: Recording, result: Any) -> Recording:
        report = convert(result.notes, SpanReport)
        unread = ((round(start, 3), round(end, 3)) for start, end in report.unread)
        return replace(
            recording,
            unread=merged([*recording.unread, *unread]),
            skipped_s=min(recording.skipped_s, report.skipped_s),
            unseen_s={
                n: s for n, s in (recording.unseen_s | {self.name: report.unseen_s}).items() if s
            },
        )
