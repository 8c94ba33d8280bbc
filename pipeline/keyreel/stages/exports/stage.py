"""The `exports` stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import msgspec

from keyreel.core.records import Recording, Summary
from keyreel.stages.base import Inputs, Stage
from keyreel.stages.request import Request

if TYPE_CHECKING:
    from keyreel.stages.context import Context


@dataclass(frozen=True)
class Exports(Stage):
    name = "exports"
    version = 2
    sheet: bool
    chapters: bool
    recap: bool
    clock: tuple[object, ...]
    """What decides the times that are written on them."""

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        asked = request.exports.sheet, request.exports.chapters, request.exports.recap == "video"
        return (
            cls(*asked, request.camera.clock_settings) if request.summary and any(asked) else None
        )

    @property
    def needs(self) -> Sequence[str]:
        return ("keyframes", "stills")

    def compute(self, context: Context, inputs: Inputs) -> list[str]:
        """Chapters are only named here: they are text, and are written with the pages."""
        from keyreel.stages.exports import tasks

        keyframes = msgspec.convert(inputs["keyframes"].notes, Summary).keyframes
        paths = [f"chapters/{context.folder}.vtt"] if self.chapters and keyframes else []
        if self.sheet and keyframes:
            paths.append(f"sheets/{context.folder}.jpg")
            tasks.write_sheet(context, keyframes, f"{context.request.out}/{paths[-1]}")
        if self.recap and keyframes:
            paths.append(f"recaps/{context.folder}.mp4")
            moments = [each.time_s for each in keyframes]
            tasks.write_recap(
                [(context.video, context.caption, moments)], f"{context.request.out}/{paths[-1]}"
            )
        return paths

    def record(self, recording: Recording, result: list[str]) -> Recording:
        assert recording.summary is not None
        exports = tuple(dict.fromkeys([*recording.summary.exports, *result]))
        summary = msgspec.structs.replace(recording.summary, exports=exports)
        return msgspec.structs.replace(recording, summary=summary)
