"""Wall-clock times and offsets into a video."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


def check_zone(timezone: str) -> None:
    """Raise ValueError, with the remedy, if it cannot be used."""
    try:
        ZoneInfo(timezone)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"unknown timezone '{timezone}': use a name such as Europe/Oslo") from None


def zone(timezone: str | None) -> tzinfo:
    return ZoneInfo(timezone) if timezone else UTC


def unix_time(moment: datetime) -> float:
    """A time with no zone is compared as it reads."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def wall_seconds(moment: datetime) -> float:
    """What the clock read, as if that were UTC. Pages and questions compare times so."""
    return moment.replace(tzinfo=UTC).timestamp()


def after(start: datetime | None, seconds: float, timezone: str | None) -> datetime | None:
    """The wall clock so long after a start, right across a change of daylight saving time."""
    if start is not None and timezone and start.tzinfo:
        return datetime.fromtimestamp(start.timestamp() + seconds, zone(timezone))
    return start and start + timedelta(seconds=seconds)


def seconds_in(text: str) -> float:
    """A time within a video, written as 62.5, 1:02.5 or 0:01:02.5."""
    if not re.fullmatch(
        r"\+?(\d{1,9}\.?\d*|\.\d+)([eE][+-]?\d\d?)?|\d{1,6}(:[0-5]?\d){1,2}(\.\d*)?", text
    ):
        raise ValueError("is not a time. Write seconds (62.5) or minutes and seconds (1:02.5).")
    return round(
        sum(float(part) * 60**power for power, part in enumerate(text.split(":")[::-1])), 9
    )


def offset_text(seconds: float) -> str:
    """A time within a video, as 1:02.5 or 1:01:02.5."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours}:{minutes:02d}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"
    )
