"""What the overview needs to know of each camera and day, kept so that it need not read them all."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from statistics import median

from msgspec import Struct

from keyreel.core.clock import unix_time
from keyreel.core.records import Recording
from keyreel.review.days import GAP_S, Day, Fault, is_continuous

LISTED = 200
"""Problems on the overview, and hits on an action's page."""
_LATEST_FILES = 9
_LIVE_S = 3600  # from a file's last write to a run that sees it


class Counts(Struct, kw_only=True):
    videos: int = 0
    ok: int = 0
    partial: int = 0
    failed: int = 0
    pending: int = 0
    quiet: int = 0
    quick: int = 0
    keyframes: int = 0
    hits: int = 0
    hours: float = 0.0
    skipped_hours: float = 0.0

    @classmethod
    def of(cls, results: Iterable[Recording]) -> "Counts":
        counts = cls()
        for result in results:
            counts.videos += 1
            setattr(counts, result.status, getattr(counts, result.status) + 1)
            counts.quiet += is_quiet(result)
            counts.quick += bool(result.unseen_s)
            counts.keyframes += len(result.keyframes)
            counts.hits += len(result.hits)
            first, last = result.examined or (0, result.duration_s)
            unread_s = sum(
                max(0, min(end, last) - max(start, first)) for start, end in result.unread
            )
            counts.hours += (last - first - unread_s) / 3600
            counts.skipped_hours += result.skipped_s / 3600
        return counts

    @classmethod
    def total(cls, parts: list["Counts"]) -> "Counts":
        return cls(
            **{name: sum(getattr(part, name) for part in parts) for name in cls.__struct_fields__}
        )


def is_quiet(result: Recording) -> bool:
    """It was read whole and summarized, its camera worked, and nothing happened."""
    is_summarized = result.status == "ok" and bool(result.summary and not result.summary.is_share)
    return is_summarized and not (
        result.keyframes or result.events or result.hits or result.message
    )


class Part(Struct, array_like=True):
    """One script of a day's pictures, with the extremes of what it holds."""

    name: str
    began: float
    ended: float
    count: int
    run: int
    unusual: float
    tags: list[str]
    version: str


class Ticks(Struct, array_like=True):
    start: float
    end: float
    marks: str


class Card(Struct, kw_only=True):
    camera: str
    date: str
    run: int
    is_nightly: bool
    """A workflow lists its footage, so that should go on without gaps."""
    counts: Counts
    hit_counts: dict[str, int]
    problems: list[str]
    """The ids of the first that need attention."""
    problem_count: int
    gap_count: int
    faults: list[Fault]
    joins: int
    """Files that follow another with no pause."""
    pauses: int
    longest_pause_s: float
    first: datetime | None
    last: datetime
    last_page: str
    last_written: float
    last_seen: float
    """When a run last found a new file."""
    longest_s: float
    lead_s: float | None
    """How far its clock is ahead of its files' times; None if those are only the time of a copy."""
    is_live: bool
    """A run saw one of its files soon after it was recorded."""
    beside: tuple[str, ...]
    """The ids of the recordings before and after it, on which its timeline depends."""
    parts: list[Part] = []
    ticks: Ticks | None = None
    html: str = ""
    """Empty once the day is too old to be shown in full."""


def card_of(day: Day) -> Card:
    hit_counts: Counter[str] = Counter()
    for finding in (finding for result in day.videos for finding in result.findings or ()):
        hit_counts[finding.action] += len(finding.hits)
    every, latest = day.videos or day.timed, day.timed[day.ends.index(max(day.ends))]
    in_an_alarm = {each.id for each in day.broken}
    problems = [
        each.id
        for each in day.videos
        if each.status != "ok"
        and each.file not in ("gone", "replaced")
        and each.id not in in_an_alarm
    ]
    own = [seconds for _, later, seconds in day.joins if later is not day.after]
    pauses = day.pauses[: sum(seconds > GAP_S for seconds in own)]  # the last may be the next day's
    lead_s = _lead_s([each for each in day.timed if each.started and each.duration_s])
    # A motion-triggered camera has thousands of pauses, and its longest are all that could matter.
    kept = LISTED if is_continuous(len(own) - len(pauses), len(pauses)) else _LATEST_FILES
    return Card(
        camera=day.camera,
        date=day.date,
        run=max(result.run for result in every),
        is_nightly=any(result.source for result in every),
        counts=Counts.of(day.videos),
        hit_counts=dict(hit_counts),
        problems=problems[:LISTED],
        problem_count=len(problems),
        gap_count=len(day.gaps),
        faults=[
            *sorted(pauses, key=lambda each: -each.length_s)[:kept],
            *list(day.faults())[-LISTED:],
        ],
        joins=len(own) - len(pauses),
        pauses=len(pauses),
        longest_pause_s=max(own, default=0.0),
        first=day.timed[0].started if day.clocked else None,
        last=latest.moment_at(latest.duration_s)
        if day.clocked
        else max((each.moment for each in every), key=unix_time),
        last_page=latest.page,
        last_written=max(result.modified for result in every),
        last_seen=max(result.first_seen for result in every),
        longest_s=max(result.duration_s for result in every),
        lead_s=lead_s,
        is_live=lead_s is not None and any(r.first_seen - r.modified < _LIVE_S for r in every),
        beside=ids_of(day.before, day.after),
    )


def ids_of(*recordings: Recording | None) -> tuple[str, ...]:
    return tuple(
        f"{each.id} {each.status} {each.duration_s}" if each else "" for each in recordings
    )


def _lead_s(recordings: list[Recording]) -> float | None:
    """If files' times advance as their clock does, a recorder wrote them as it went."""
    latest = sorted(recordings, key=lambda each: each.modified)[-_LATEST_FILES:]
    ends = [unix_time(each.moment) + each.duration_s for each in latest]
    leads = [end - each.modified for end, each in zip(ends, latest, strict=True)]
    if len(latest) < 2:
        return None
    written_s, usual = latest[-1].modified - latest[0].modified, median(leads)
    return usual if median(abs(each - usual) for each in leads) < written_s / 10 - 0.5 else None
