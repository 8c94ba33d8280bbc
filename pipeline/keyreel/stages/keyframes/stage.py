"""The `keyframes` stage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import msgspec

from keyreel.core.own_function import OwnFunction
from keyreel.core.records import Event, Recording, Summary, event_id
from keyreel.core.settings import SummarySettings
from keyreel.stages.base import Inputs, Stage, Stored
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.core.steps import Steps
    from keyreel.stages.context import Context
    from keyreel.store.table import Table


@dataclass(frozen=True)
class Keyframes(Stage):
    name = "keyframes"
    version = 2
    takes_matrices = True
    settings: SummarySettings
    method: OwnFunction | None
    features_stage: str
    corpus: str = ""
    """Set if the frames of many inputs were chosen together: the fingerprint of that choice."""
    shares: Mapping[str, Sequence[int]] = field(default_factory=dict, compare=False)
    """The rows that were then chosen, by path."""

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        if (settings := request.summary) is None:
            return None
        # A model counts by its content, through the `support` stage, wherever it lies.
        settings = msgspec.structs.replace(settings, model=settings.model and "")
        return cls(settings, request.method, request.features_stage)

    @property
    def needs(self) -> Sequence[str]:
        support = ["support"] if self.settings.action else []
        return list(dict.fromkeys(["motion", self.features_stage, "events", *support]))

    @property
    def table(self) -> str:
        return "summary"

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        from keyreel.stages.keyframes import tasks

        if self.corpus:
            return {
                "choice": (
                    yield from tasks.given(context, inputs, self.shares.get(context.path, ()))
                )
            }
        return {
            "choice": (yield from tasks.choice_for(context, inputs, self.settings, self.method))
        }

    def compute(self, context: Context, inputs: Inputs) -> Stored:
        from keyreel.stages.keyframes import tasks

        return tasks.stored_summary(context, inputs, self.settings.k, bool(self.corpus))

    def record(self, recording: Recording, result: Table) -> Recording:
        change = msgspec.structs.replace
        summary = msgspec.convert(result.notes, Summary)
        images = {
            k.frame: still_of(recording.folder, k.frame)
            for k in summary.keyframes
            if recording.codec
        }
        keyframes = tuple(
            change(each, image=images.get(each.frame, "")) for each in summary.keyframes
        )
        events = tuple(
            change(each, id=event_id(recording.id, each.id), image=images.get(each.frame, ""))
            for each in summary.events
        )
        known = {each.id: each for each in recording.events}
        events = tuple(_with_labels_of(known.get(each.id), each) for each in events)
        summary, done = change(summary, keyframes=keyframes, events=events), recording.done
        if recording.summary and recording.keyframes == keyframes:
            summary = change(summary, exports=recording.summary.exports)
        else:  # earlier exports show other frames
            done = {name: each for name, each in done.items() if name != "exports"}
        return change(recording, summary=summary, done=done)


def _with_labels_of(earlier: Event | None, event: Event) -> Event:
    """A later summary without vision keeps what vision has said."""
    names = ("label", "label_confidence", "embedder", "embedding")
    return msgspec.structs.replace(event, **{n: getattr(earlier, n) for n in names if earlier})


def still_of(folder: str, frame: int) -> str:
    return f"stills/{folder}/{frame:07d}.jpg"
