"""Numbers and times as people read them, for pages and for the terminal."""

import re
from datetime import datetime
from typing import TYPE_CHECKING

from keyreel.core.clock import offset_text
from keyreel.core.records import Recording
from keyreel.review.cards import Counts
from keyreel.review.days import moment_in

if TYPE_CHECKING:
    from keyreel.review.moments import Moment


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
    parts += [f"{counts.quick:,} read quickly, so brief events may be missing"] * bool(counts.quick)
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


def about(moment: "Moment") -> str:
    """What a picture shows, as far as that is known."""
    if moment.kind == "frame":
        return "key-frame"
    parts = [moment.action or moment.label, length(moment.end_s - moment.start_s)]
    parts += ["near miss"] * (moment.kind == "near miss")
    parts += [] if moment.score is None else [f"score {moment.score:.2f}"]
    parts += [f"unusual {moment.reason}".strip()] * moment.is_unusual
    return ", ".join(filter(None, parts))


def natural(name: str) -> list[tuple[str, int]]:
    """A key by which cam2 sorts before cam10."""
    return [
        (text.casefold(), int(digits or -1))
        for text, digits in re.findall(r"(\D*)(\d{0,18})", name)
    ]
