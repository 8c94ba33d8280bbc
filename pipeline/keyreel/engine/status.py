"""A recording's status and message, from all that is on record of it."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from keyreel.core.clock import offset_text
from keyreel.core.records import Interval, Recording, Status

_SPANS_NAMED = 5
QUICK = "Read quickly: events under {} s may be missing. A run without --quick completes it."


def with_status(recording: Recording) -> Recording:
    status: Status = "partial" if recording.unread else "ok"
    if (problem := recording.problem) is not None:
        status = "pending" if problem.pending else "partial" if recording.has_results else "failed"
    return replace(recording, status=status, message=" ".join(_remarks(recording)))


def _remarks(recording: Recording) -> Iterator[str]:
    if recording.problem is not None:
        yield recording.problem.message
        if not recording.has_results:
            return
        yield "Its earlier results are kept."
    if recording.examined:
        first, last = map(offset_text, recording.examined)
        yield f"Only {first} to {last} of {offset_text(recording.duration_s)} was examined."
    if unseen_s := max(recording.unseen_s.values(), default=0):
        yield QUICK.format(math.ceil(unseen_s))
    if recording.clock.source == "undecided":
        yield "Its date may have the day or the month first. Say which with name_time."
    if recording.unread:
        yield f"Damaged or missing: {_listed(recording.unread)}. The rest was read; export it again if you can."
    if (summary := recording.summary) is None:
        return
    if recording.done.get("keyframes") == "":
        yield "Its summary is from before the file grew. Summarize it again."
    for kind in dict.fromkeys(each.kind for each in summary.blackouts):
        spans = [(each.start_s, each.end_s) for each in summary.blackouts if each.kind == kind]
        trouble = "The camera was turned" if kind == "turned" else f"The picture is {kind}"
        yield f"{trouble}: {_listed(spans)}. Check the camera."
    if summary.spectrum and summary.spectrum.capped:
        yield f"The singular-value band was cut at component {summary.spectrum.band[1]}, the most that is computed."


def _listed(spans: Sequence[Interval]) -> str:
    named = ", ".join(f"{start:.2f}-{end:.2f} s" for start, end in spans[:_SPANS_NAMED])
    return named + (
        f" and {len(spans) - _SPANS_NAMED} more spans" if len(spans) > _SPANS_NAMED else ""
    )
