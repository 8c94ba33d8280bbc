"""Numbers and times as people read them, for pages and for the terminal."""

from datetime import datetime

from keyreel.core.clock import offset_text
from keyreel.core.records import Recording
from keyreel.review.cards import Counts
from keyreel.review.days import moment_in


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def length(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def when(result: Recording, seconds: float) -> str:
    """The wall clock where the video has one, and otherwise the offset."""
    moment = moment_in(result, seconds)
    return f"{moment:%H:%M:%S}" if moment else offset_text(seconds)


def tally(counts: Counts) -> str:
    parts = [
        counted(counts.videos, "video"),
        f"{length(counts.hours * 3600)} read",
    ]
    parts += [counted(counts.keyframes, "key-frame")] if counts.keyframes or not counts.hits else []
    parts += [counted(counts.hits, "action hit")] if counts.hits else []
    parts += [
        f"{getattr(counts, kind):,} {kind}"
        for kind in ("quiet", "partial", "failed", "pending")
        if getattr(counts, kind)
    ]
    return ", ".join(parts)


def moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M}"


def clock_source(result: Recording) -> str:
    return {
        "name": "by its name",
        "container": "by its container",
        "container's end": "by its container, which has the end",
        "container's local time": "by its container, which has local time",
        "export": "no start: its container has the time of an export",
    }.get(result.clock.source, "")
