"""Numbers and times as people read them, for pages and for the terminal."""

from keyreel.core.clock import offset_text, unix_time
from keyreel.core.records import Recording
from keyreel.review.cards import CameraHealth, Counts
from keyreel.review.days import moment_in

_GAPS_NAMED = 3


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


def camera_trouble(health: CameraHealth) -> str:
    parts = (
        [f"No recording since {health.silent_since:%Y-%m-%d %H:%M %Z}".strip()]
        if health.silent_since
        else []
    )
    parts += [
        "The camera was turned"
        if kind == "turned"
        else f"The picture was {kind} for {length(seconds)}"
        for kind, seconds in health.blackout_s.items()
    ]
    if health.gaps:
        named = ", ".join(
            f"{length(unix_time(end) - unix_time(start))} from {start:%Y-%m-%d %H:%M:%S}"
            for start, end in health.gaps[-_GAPS_NAMED:]
        )
        parts.append(
            f"{counted(len(health.gaps), 'gap')} in the recording"
            f"{', the latest' if len(health.gaps) > _GAPS_NAMED else ''}: {named}"
        )
    return ". ".join(parts) + ". Check the camera and its recorder."
