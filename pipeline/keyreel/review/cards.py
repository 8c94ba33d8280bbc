"""What the overview needs to know of each camera and day, kept so that it need not read them all."""

import time
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby, pairwise

from msgspec import Struct

from keyreel.core.clock import unix_time
from keyreel.core.records import Recording
from keyreel.review.days import GAP_S, Day, moment_in

LISTED = 200
"""Problems on the overview, and hits on an action's page."""
_SILENT_S = 26 * 3600
_BEHIND_S = 3600


class Counts(Struct, kw_only=True):
    videos: int = 0
    ok: int = 0
    partial: int = 0
    failed: int = 0
    pending: int = 0
    quiet: int = 0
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
            counts.keyframes += len(result.keyframes)
            counts.hits += len(result.hits)
            counts.hours += (
                result.duration_s - sum(end - start for start, end in result.unread)
            ) / 3600
            counts.skipped_hours += result.skipped_s / 3600
        return counts

    @classmethod
    def total(cls, parts: list["Counts"]) -> "Counts":
        return cls(
            **{name: sum(getattr(part, name) for part in parts) for name in cls.__struct_fields__}
        )


def is_quiet(result: Recording) -> bool:
    """It was read whole and summarized, its camera worked, and nothing happened."""
    is_summarized = result.status == "ok" and result.summary is not None
    return is_summarized and not (result.keyframes or result.hits or result.message)


class Card(Struct, kw_only=True):
    camera: str
    date: str
    run: int
    is_nightly: bool
    """A workflow lists its footage, so that should go on without gaps."""
    counts: Counts
    hit_counts: dict[str, int]
    problems: list[str]
    """Their ids."""
    gaps: list[tuple[datetime, datetime]]
    blackouts: dict[str, float]
    first: datetime | None
    last: datetime | None
    last_written: float
    longest_s: float
    html: str = ""
    """Empty once the day is too old to be shown in full."""


def card_of(day: Day) -> Card:
    hit_counts: Counter[str] = Counter()
    for finding in (finding for result in day.videos for finding in result.findings or ()):
        hit_counts[finding.action] += len(finding.hits)
    latest = day.timed[day.ends.index(max(day.ends))]
    return Card(
        camera=day.camera,
        date=day.date,
        run=max(result.run for result in day.videos),
        is_nightly=any(result.source for result in day.videos),
        counts=Counts.of(day.videos),
        hit_counts=dict(hit_counts),
        problems=[result.id for result in day.videos if result.status != "ok"][:LISTED],
        gaps=day.gaps,
        blackouts=day.blackouts,
        first=day.timed[0].started if day.clocked else None,
        last=moment_in(latest, latest.duration_s)
        if day.clocked and latest.status != "pending"
        else None,
        last_written=max(result.modified for result in day.videos),
        longest_s=max(result.duration_s for result in day.videos),
    )


class CameraHealth(Struct, kw_only=True):
    camera: str
    gaps: list[tuple[datetime, datetime]]
    """The latest ones, within days and between them."""
    blackout_s: dict[str, float]
    silent_since: datetime | None


def camera_health(cards: Iterable[Card], recent_days: int = 7) -> list[CameraHealth]:
    """Cameras that have something wrong on their latest days. Only a nightly run expects no gaps."""
    by_camera = {
        camera: list(days)[-recent_days:]
        for camera, days in groupby(
            sorted(cards, key=lambda card: (card.camera, card.date)), lambda card: card.camera
        )
    }
    last = {
        camera: days[-1].last or datetime.fromtimestamp(days[-1].last_written, UTC)
        for camera, days in by_camera.items()
    }
    # Times with and without a zone cannot be compared to within an hour, and one in the future is wrong.
    newest = {
        zoned: max(
            (
                unix_time(at)
                for at in last.values()
                if bool(at.tzinfo) == zoned
                and unix_time(at) < time.time() + (0 if zoned else _SILENT_S)
            ),
            default=0,
        )
        for zoned in (False, True)
    }
    found = []
    for camera, days in by_camera.items():
        nightly = days[-1].is_nightly
        between = [
            (a.last, b.first)
            for a, b in pairwise(days)
            if a.last and b.first and unix_time(b.first) - unix_time(a.last) > GAP_S
        ]
        gaps = sorted(
            [*between, *(gap for day in days for gap in day.gaps)],
            key=lambda gap: unix_time(gap[0]),
        )
        seconds: Counter[str] = Counter()
        for day in days:
            seconds.update(day.blackouts)
        behind = newest[bool(last[camera].tzinfo)] - unix_time(last[camera]) > max(
            _BEHIND_S, 3 * days[-1].longest_s
        )
        silent = (
            nightly
            and not days[-1].counts.pending
            and (behind or time.time() - days[-1].last_written > _SILENT_S)
        )
        gaps = gaps if nightly else []
        if gaps or seconds or silent:
            found.append(
                CameraHealth(
                    camera=camera,
                    gaps=gaps[-LISTED:],
                    blackout_s=dict(seconds),
                    silent_since=last[camera] if silent else None,
                )
            )
    return found
