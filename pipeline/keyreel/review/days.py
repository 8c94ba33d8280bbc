"""One camera's day across its files: timeline, gaps, and the best key-frames for its recap."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import accumulate, takewhile
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keyreel.core import clock
from keyreel.core.clock import offset_text, unix_time
from keyreel.core.records import Interval, KeyFrame, Recording

_RECAP_FRAMES = 12
GAP_S = 10.0
"""Files further apart than this leave a pause in the recording."""
_STEPS = 240
_SPRING_MONTHS, _CLOCK_CHANGE_HOURS = (3, 4, 9, 10), (22, 23, 0, 1, 2)
_BROKEN_FILES = 3  # in a row, from which the camera is at fault and not a file


def is_continuous(joins: int, pauses: int) -> bool:
    """Whether files mostly follow each other with no pause. Otherwise motion starts them."""
    return joins >= 2 * max(1, pauses)


class Fault(Struct, frozen=True):
    kind: Literal["broken", "covered", "black", "frozen", "turned", "gap"]
    start: datetime
    end: datetime
    run: int
    """The run that brought it to light."""
    page: str
    place: str = ""
    """The offset and the video, where that has no clock."""

    @property
    def length_s(self) -> float:
        return unix_time(self.end) - unix_time(self.start)

    def extended(self, later: "Fault") -> "Fault | None":
        """Both as one, if the later one continues this."""
        pause_s = unix_time(later.start) - unix_time(self.end)
        if later.kind != self.kind or pause_s > (0 if self.kind == "gap" else GAP_S):
            return None
        return replace(
            self, end=max(self.end, later.end, key=unix_time), run=max(self.run, later.run)
        )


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
    def __init__(
        self,
        camera: str,
        date: str,
        videos: Sequence[Recording],
        beside: tuple[Recording | None, Recording | None] = (None, None),
    ) -> None:
        """`videos` began on this day. `beside` are the nearest that began on an earlier and a later one."""
        self.camera, self.date, (self.before, self.after) = camera, date, beside
        self.videos = sorted(videos, key=lambda r: unix_time(r.started) if r.started else math.inf)
        reaching_in = [self.before] if self.before and date in self.before.days else []
        self.timed = [*reaching_in, *(each for each in self.videos if each.started)]
        self.clocked = any(each.duration_s for each in self.timed) or len(self.timed) >= len(videos)
        if self.clocked:
            self.starts = [unix_time(each.moment) for each in self.timed]
        else:
            self.timed = self.videos
            self.starts = [*accumulate((each.duration_s for each in self.timed), initial=0.0)][:-1]
        self.ends = [
            start + result.duration_s for start, result in zip(self.starts, self.timed, strict=True)
        ]

    @cached_property
    def joins(self) -> list[tuple[Recording, Recording, float]]:
        """Each file with the one that it follows, and the seconds between. An unread file covers those."""
        if not self.clocked or not self.timed:
            return []
        earlier = [self.before] if self.before and self.before is not self.timed[0] else []
        reach, *others = [*earlier, *self.timed, *filter(None, [self.after])]
        found = []
        for each in others:
            end = reach.moment_at(reach.duration_s)
            pause_s = unix_time(each.moment) - unix_time(end)
            is_known = reach.status == "ok" or (reach.status == "partial" and not reach.problem)
            if is_known and bool(end.tzinfo) == bool(each.moment.tzinfo):
                found.append((reach, each, 0.0 if _is_spring(end, pause_s) else pause_s))
            reach = each if pause_s + each.duration_s >= 0 else reach
        return found

    @cached_property
    def pauses(self) -> list[Fault]:
        return [
            Fault("gap", a.moment_at(a.duration_s), b.moment, b.run, b.page)
            for a, b, seconds in self.joins
            if seconds > GAP_S
        ]

    @cached_property
    def gaps(self) -> list[tuple[datetime, datetime]]:
        """Where a camera that records all the time did not, as far as that lies in this day."""
        if not is_continuous(len(self.joins) - len(self.pauses), len(self.pauses)):
            return []
        first, last = self._midnights
        return [
            (max(each.start, first, key=unix_time), min(each.end, last, key=unix_time))
            for each in self.pauses
            if unix_time(each.end) > unix_time(first) and unix_time(each.start) < unix_time(last)
        ]

    @cached_property
    def _midnights(self) -> tuple[datetime, datetime]:
        result = self.timed[0]
        zone = clock.zone(result.timezone) if result.timezone else result.moment.tzinfo
        first = datetime.fromisoformat(self.date).replace(tzinfo=result.moment.tzinfo and zone)
        return first, first + timedelta(days=1)

    @cached_property
    def span(self) -> tuple[datetime, datetime]:
        """The wall clock at both ends of its timeline."""
        latest = self.timed[self.ends.index(max(self.ends))]
        ends = [self.timed[0].moment, latest.moment_at(latest.duration_s)]
        ends += [moment for gap in self.gaps for moment in gap]
        first, last = self._midnights
        return (
            max(min(ends, key=unix_time), first, key=unix_time),
            min(max(ends, key=unix_time), last, key=unix_time),
        )

    @cached_property
    def _limits(self) -> tuple[float, float]:
        if not self.clocked:
            return 0.0, max(self.ends)
        return unix_time(self.span[0]), unix_time(self.span[1])

    @property
    def length_s(self) -> float:
        return self._limits[1] - self._limits[0]

    def share(self, moment: float) -> float:
        return min(max((moment - self._limits[0]) / (self.length_s or 1), 0), 1)

    @cached_property
    def curve(self) -> list[int]:
        peaks = [0] * _STEPS
        for start, result in zip(self.starts, self.timed, strict=True):
            values = result.summary.curve if result.summary else ()
            step = result.duration_s / max(1, len(values))
            for place, value in enumerate(values):
                if value and self._limits[0] <= start + (place + 0.5) * step <= self._limits[1]:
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
        return [each for each in marks if each.start < 1 and each.end > 0][:500]

    def best_frames(self) -> list[tuple[Recording, KeyFrame]]:
        """The best key-frames in order of time, taken from as many different files as may be."""
        videos = self.videos
        parts = [event for result in videos for event in result.events if event.whole]
        shown = {event.image for result in videos for event in result.events if not event.whole}
        repeated = {e.image for e in parts} - {e.whole.image for e in parts if e.whole} - shown

        ranked = []
        for place, result in enumerate(videos):
            frames = sorted(
                (f for f in result.keyframes if f.image not in repeated),
                key=lambda f: -f.score,
            )
            ranked += [
                (-(frame.score + 0.05) / (1 + rank), place, frame.frame, frame)
                for rank, frame in enumerate(frames)
            ]
        best = sorted(sorted(ranked)[:_RECAP_FRAMES], key=lambda each: each[1:3])
        return [(videos[place], frame) for _, place, _, frame in best]

    def faults(self) -> Iterator[Fault]:
        """Dead pictures, and runs of files that could not be read."""
        latest: dict[str, Fault] = {}
        for result in self.videos:
            for each in result.summary.blackouts if result.summary else ():
                start, end = result.moment_at(each.start_s), result.moment_at(each.end_s)
                place = "" if result.started else f"{offset_text(each.start_s)} in {result.video}"
                fault = Fault(each.kind, start, end, result.run, result.page, place)
                if (earlier := latest.get(each.kind)) and not (longer := earlier.extended(fault)):
                    yield earlier
                latest[each.kind] = (earlier and longer) or fault
        yield from latest.values()
        if broken := self.broken:
            yield Fault(
                "broken", broken[0].moment, broken[-1].moment, broken[-1].run, broken[-1].page
            )

    @cached_property
    def broken(self) -> list[Recording]:
        """The camera's latest files by the end of this day, if it writes nothing that can be read."""
        files = (r for r in (self.before, *self.videos) if r and r.source and r.status != "pending")
        latest = list(takewhile(lambda r: r.status == "failed", list(files)[::-1]))[::-1]
        goes_on = len(latest) > 1 and latest[0] is self.before
        return latest if goes_on or len(latest) >= _BROKEN_FILES else []


def _is_spring(end: datetime, pause_s: float) -> bool:
    """Names with no zone leap an hour when summer time begins."""
    is_the_night = (
        end.month in _SPRING_MONTHS and end.hour in _CLOCK_CHANGE_HOURS and end.weekday() >= 4
    )
    return end.tzinfo is None and is_the_night and abs(pause_s - 3600) <= GAP_S


def flaws_and_hits(result: Recording) -> list[tuple[str, str, Interval]]:
    """What a timeline marks in one video: a kind, its label and its span."""
    blackouts = result.summary.blackouts if result.summary else ()
    return [
        *(("unread", "Unread", span) for span in result.unread),
        *(("dead", each.kind.capitalize(), (each.start_s, each.end_s)) for each in blackouts),
        *(("hit", action, (hit.start_s, hit.end_s)) for action, hit in result.hits),
    ]
