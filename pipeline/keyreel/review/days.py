"""One camera's day across its files: timeline, gaps, and the digest of its best key-frames."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import accumulate

from keyreel.core import clock
from keyreel.core.clock import unix_time
from keyreel.core.records import Interval, KeyFrame, Recording

DIGEST_SIZE = 12
GAP_S = 10.0
"""Files further apart than this leave a gap in the recording."""
_STEPS = 240


def moment_in(result: Recording, seconds: float) -> datetime | None:
    return clock.after(result.started, seconds, result.timezone)


@dataclass(frozen=True)
class Mark:
    """A stretch of a timeline, in shares of its width."""

    kind: str
    start: float
    end: float
    label: str


class Day:
    def __init__(self, results: Sequence[Recording]) -> None:
        self.camera, self.date = results[0].camera, results[0].day
        self.clocked = all(result.started for result in results if result.duration_s) and any(
            r.started for r in results
        )
        self.videos = sorted(
            results, key=lambda r: unix_time(r.started) if self.clocked and r.started else 0.0
        )
        self.timed = [result for result in self.videos if result.started or not self.clocked]
        if self.clocked:
            self.starts = [unix_time(result.started) for result in self.timed if result.started]
        else:
            self.starts = list(
                accumulate((result.duration_s for result in self.timed), initial=0.0)
            )[:-1]
        self.ends = [
            start + result.duration_s for start, result in zip(self.starts, self.timed, strict=True)
        ]
        self.length_s = max(self.ends) - self.starts[0]

    @cached_property
    def gaps(self) -> list[tuple[datetime, datetime]]:
        """Where the clock shows that nothing was recorded. A pending file covers what follows it."""
        if not self.clocked:
            return []
        gaps, reach = [], 0
        for place in range(1, len(self.timed)):
            before, after = self.timed[reach], self.timed[place]
            if self.starts[place] - self.ends[reach] > GAP_S and before.status != "pending":
                gaps.append((moment_in(before, before.duration_s), after.started))
            reach = place if self.ends[place] >= self.ends[reach] else reach
        return [(start, end) for start, end in gaps if start and end]

    def share(self, moment: float) -> float:
        return (moment - self.starts[0]) / (self.length_s or 1)

    @cached_property
    def curve(self) -> list[int]:
        peaks = [0] * _STEPS
        for start, result in zip(self.starts, self.timed, strict=True):
            values = result.summary.curve if result.summary else ()
            step = result.duration_s / max(1, len(values))
            for place, value in enumerate(values):
                if value:
                    low, high = (
                        int(self.share(start + at * step) * _STEPS) for at in (place, place + 0.99)
                    )
                    for index in range(min(low, _STEPS - 1), min(high + 1, _STEPS)):
                        peaks[index] = max(peaks[index], value)
        return peaks

    @cached_property
    def marks(self) -> list[Mark]:
        marks = [
            Mark(
                "gap",
                self.share(unix_time(start)),
                self.share(unix_time(end)),
                f"No recording {start:%H:%M:%S}–{end:%H:%M:%S}",
            )
            for start, end in self.gaps
        ]
        for start, result in zip(self.starts, self.timed, strict=True):
            marks += [
                Mark(
                    kind, self.share(start + a), self.share(start + b), f"{label} in {result.video}"
                )
                for kind, label, (a, b) in flaws_and_hits(result)
            ]
        return marks[:500]

    @cached_property
    def digest(self) -> list[tuple[Recording, KeyFrame]]:
        """The best key-frames in order of time, taken from as many different files as may be."""
        parts = [event for result in self.videos for event in result.events if event.whole]
        shown = {
            event.image for result in self.videos for event in result.events if not event.whole
        }
        repeated = {e.image for e in parts} - {e.whole.image for e in parts if e.whole} - shown
        ranked = []
        for place, result in enumerate(self.videos):
            frames = sorted(
                (f for f in result.keyframes if f.image not in repeated),
                key=lambda f: -f.score,
            )
            ranked += [
                (-(frame.score + 0.05) / (1 + rank), place, frame.frame, frame)
                for rank, frame in enumerate(frames)
            ]
        best = sorted(sorted(ranked)[:DIGEST_SIZE], key=lambda each: each[1:3])
        return [(self.videos[place], frame) for _, place, _, frame in best]

    @cached_property
    def blackouts(self) -> dict[str, float]:
        seconds: Counter[str] = Counter()
        for result in self.videos:
            for each in result.summary.blackouts if result.summary else ():
                seconds[each.kind] += each.end_s - each.start_s  # type: ignore[assignment]
        return {kind: round(value, 1) for kind, value in seconds.items()}


def flaws_and_hits(result: Recording) -> list[tuple[str, str, Interval]]:
    """What a timeline marks in one video: a kind, its label and its span."""
    blackouts = result.summary.blackouts if result.summary else ()
    return [
        *(("unread", "Unread", span) for span in result.unread),
        *(("dead", each.kind.capitalize(), (each.start_s, each.end_s)) for each in blackouts),
        *(("hit", action, (hit.start_s, hit.end_s)) for action, hit in result.hits),
    ]
