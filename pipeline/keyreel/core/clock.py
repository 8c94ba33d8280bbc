"""Wall-clock start times, from a file's name or its container. None is ever guessed."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_DIRECTIVES = {
    "Y": r"\d{4}",
    "f": r"\d{1,6}",
    "s": r"\d{10}",
    "z": r"Z|[+-]\d\d:?\d\d",
} | dict.fromkeys("ymdHMS", r"\d\d")


def check(pattern: str | None, timezone: str | None) -> None:
    """Raise ValueError, with the remedy, for a pattern or a zone that cannot be used."""
    if timezone is not None:
        try:
            ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"unknown timezone '{timezone}': use a name such as Europe/Oslo"
            ) from None
    if pattern is not None:
        used = re.findall("%(.?)", pattern)
        complete = used == ["s"] or set("ymdh") <= set("".join(used).replace("M", "").lower())
        if not complete or not set(used) <= _DIRECTIVES.keys() or len(set(used)) < len(used):
            raise ValueError(
                f"name_time '{pattern}' needs %Y (or %y), %m, %d and %H, each once, and may have "
                "%M, %S, %f and %z; or %s alone for Unix seconds"
            )


def zone(timezone: str | None) -> tzinfo:
    return ZoneInfo(timezone) if timezone else UTC


def start_of(name: str, created: str, pattern: str | None, timezone: str | None) -> datetime | None:
    """When a video began. A time from a name has no zone unless one is set."""
    if pattern and (named := _from_name(name, pattern, timezone)):
        return named
    try:
        moment = datetime.fromisoformat(created)
    except ValueError:
        return None
    if not 2001 <= moment.year < 2200:  # a recorder whose clock was never set
        return None
    return moment.astimezone(zone(timezone)) if moment.tzinfo else moment


def _from_name(name: str, pattern: str, timezone: str | None) -> datetime | None:
    expression = re.sub("%(.)", lambda found: f"(?:{_DIRECTIVES[found[1]]})", re.escape(pattern))
    match = re.search(rf"(?<!\d){expression}", name)
    if match is None:
        return None
    if "%s" in pattern:
        return datetime.fromtimestamp(int(match[0][pattern.index("%s") :][:10]), zone(timezone))
    try:
        moment = datetime.strptime(match[0], pattern)
    except ValueError:
        return None
    if not 1970 < moment.year < 2200:
        return None
    if timezone is None:
        return moment
    return (
        moment.astimezone(zone(timezone))
        if moment.tzinfo
        else moment.replace(tzinfo=zone(timezone))
    )


def unix_time(moment: datetime) -> float:
    """A time with no zone is compared as it reads."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def after(start: datetime | None, seconds: float, timezone: str | None) -> datetime | None:
    """The wall clock so long after a start, right across a change of daylight saving time."""
    if start is not None and timezone and start.tzinfo:
        return datetime.fromtimestamp(start.timestamp() + seconds, zone(timezone))
    return start and start + timedelta(seconds=seconds)


def offset_text(seconds: float) -> str:
    """A time within a video, as 1:02.5 or 1:01:02.5."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours}:{minutes:02d}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"
    )
