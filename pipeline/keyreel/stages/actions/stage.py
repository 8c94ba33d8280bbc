"""The stages that use a model: `actions`, the `evidence` for its hits, and its `support` for a summary."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import msgspec

from keyreel.core import files
from keyreel.core.errors import KeyreelError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Finding, Hit, Recording, Source, event_id
from keyreel.stages.base import Inputs, Stage, Stored
from keyreel.stages.request import ModelFile, Regions, Request

if TYPE_CHECKING:
    from keyreel.core.arrays import Array
    from keyreel.core.steps import Steps
    from keyreel.stages.context import Context
    from keyreel.store.table import Table


@dataclass(frozen=True)
class _WithModels(Stage):
    models: tuple[ModelFile, ...]
    regions: Regions
    threshold: float

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls(request.models, request.regions, request.threshold) if request.models else None

    def prepare(self, request: Request, sources: Sequence[Source]) -> Steps[Self]:
        """Workers read a copy under OUT, so they need not reach the original."""
        yield from ()
        return replace(self, models=tuple(_copied(each, request.out) for each in self.models))


def needs_of(models: Sequence[ModelFile]) -> tuple[str, ...]:
    return ("points", "tokens") if any(each.embedder for each in models) else ("points",)


def _copied(model: ModelFile, out: str) -> ModelFile:
    content, copy = files.read(model.path) or b"", f"{out}/catalog/models/{model.fingerprint}.npz"
    if fingerprint(content) != model.fingerprint:
        raise KeyreelError(f"{model.path} changed while the run was starting. Run again.")
    if files.read(copy) != content:
        files.write(copy, content)
    return replace(model, copy=copy)


@dataclass(frozen=True)
class Actions(_WithModels):
    name = "actions"
    version = 1

    @property
    def needs(self) -> Sequence[str]:
        return needs_of(self.models)

    @property
    def table(self) -> str:
        return self.name

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.actions import tasks

        yield from ()
        return {"scans": [tasks.scans(context, inputs, each, each.actions) for each in self.models]}

    def compute(self, context: Context, inputs: Inputs) -> Stored:
        from keyreel.stages.actions import tasks

        return tasks.stored_findings(context, inputs, self.models)

    def record(self, recording: Recording, result: Table) -> Recording:
        """A model replaces what it found before, retrained or not. Other models' findings stay."""
        change = msgspec.structs.replace
        paths = {each.fingerprint: files.printable(each.path) for each in self.models}

        def placed(hits: Sequence[Hit]) -> tuple[Hit, ...]:
            return tuple(
                change(
                    each,
                    id=event_id(recording.id, each.id),
                    image=evidence_of(recording.folder, each),
                )
                for each in hits
            )

        found = [
            change(
                f,
                model=paths[f.model_fingerprint],
                hits=placed(f.hits),
                near_misses=placed(f.near_misses),
            )
            for f in msgspec.convert(result.notes, list[Finding])
        ]
        kept = [
            old
            for old in recording.findings or ()
            if old.model_fingerprint not in paths
            and not any(old.action == new.action and old.model in (new.model, "") for new in found)
        ]
        return change(recording, findings=(*kept, *found))


def evidence_of(folder: str, hit: Hit) -> str:
    """`hit` is as the stage stores it."""
    return f"stills/{folder}/hit-{fingerprint(hit)}.jpg"


@dataclass(frozen=True)
class Evidence(_WithModels):
    name = "evidence"
    version = 1

    @property
    def needs(self) -> Sequence[str]:
        return (*needs_of(self.models), "actions")

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.actions import evidence

        return {"written": (yield from evidence.writers(context, inputs, self.models))}

    def compute(self, context: Context, inputs: Inputs) -> None:
        """Its parts have written the pictures."""


@dataclass(frozen=True)
class Support(_WithModels):
    """One action's support for each row of the summary's features, 0 to 1."""

    name = "support"
    version = 1
    is_intermediate = True
    action: str = ""
    features_stage: str = ""

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        if request.favoured is None or request.summary is None or request.summary.action is None:
            return None
        return cls(
            (request.favoured,),
            request.regions,
            0.0,
            request.summary.action,
            request.features_stage,
        )

    @property
    def needs(self) -> Sequence[str]:
        return (*needs_of(self.models), self.features_stage)

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.actions import tasks

        yield from ()
        return {"scans": tasks.scans(context, inputs, self.models[0], (self.action,))}

    def compute(self, context: Context, inputs: Inputs) -> Array:
        from keyreel.stages.actions import tasks

        searcher = tasks.Searcher.of(context, inputs, self.models[0])
        return tasks.favour(
            searcher, inputs["scans"], self.action, inputs[self.features_stage].read("time")
        )
