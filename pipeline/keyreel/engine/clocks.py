"""A recording's start: from its name, or else from its container, checked against files' times."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from msgspec.structs import replace

from keyreel.core import clock
from keyreel.core.clock import unix_time
from keyreel.core.path_times import FIRST_YEAR
from keyreel.core.records import Clock, ClockSource, Recording
from keyreel.store.catalog import Catalog

_SLACK_S = 3.0  # between one file's end and the next one's start, or the time of its last write
_ZONE_STEP_S, _WIDEST_ZONE_S = 900, 14 * 3600
_WRITTEN_SOON_S = 1500  # after its end, for a file's time to tell which of a repeated hour it is in


def with_start(recording: Recording, named: datetime | None) -> Recording:
    """`named` is the time in its path, as it stands there."""
    if named is None:
        return _with(recording, *_from_container(recording))
    zone = recording.clock.name_timezone or recording.timezone
    if named.tzinfo is None and zone:
        named = named.replace(tzinfo=clock.zone(zone))
        if _is_repeated(named) and _is_written_after(recording, named.replace(fold=1)):
            named = named.replace(fold=1)
    return _with(recording, named, "name")


def _with(recording: Recording, start: datetime | None, source: ClockSource) -> Recording:
    """Corrected by the camera's offset, and in the zone of the pages."""
    if start is not None:
        shift = timedelta(seconds=recording.clock.offset_s)
        if start.tzinfo is None:
            start += shift
        else:
            shown = clock.zone(recording.timezone) if recording.timezone else start.tzinfo
            start = (start.astimezone(UTC) + shift).astimezone(shown)
    return replace(recording, started=start, clock=replace(recording.clock, source=source))


def _is_repeated(moment: datetime) -> bool:
    return moment.replace(fold=0).timestamp() < moment.replace(fold=1).timestamp()


def _is_written_after(recording: Recording, start: datetime) -> bool:
    late_s = recording.modified - start.timestamp() - recording.duration_s
    return abs(late_s - recording.clock.offset_s) < _WRITTEN_SOON_S


def _created(known: Clock) -> datetime | None:
    try:
        moment = datetime.fromisoformat(known.created)
    except ValueError:
        return None
    return moment if FIRST_YEAR <= moment.year < 2200 else None


def _from_container(recording: Recording) -> tuple[datetime | None, ClockSource]:
    """A file is last written when it ends, which shows what its container's time stands for."""
    if (created := _created(recording.clock)) is None:
        return None, ""
    if created.tzinfo is None:  # stamps of the wall clock
        zone = recording.clock.name_timezone or recording.timezone
        return created.replace(tzinfo=clock.zone(zone) if zone else None), "container"
    length = timedelta(seconds=recording.duration_s)
    cases: tuple[tuple[datetime, ClockSource], ...] = (
        (created, "container"),
        (created - length, "container's end"),
    )
    for start, source in cases:
        ahead_s = (start + length).timestamp() - recording.modified
        zone_s = _ZONE_STEP_S * round(ahead_s / _ZONE_STEP_S)
        if abs(ahead_s - zone_s) <= _SLACK_S and abs(zone_s) <= _WIDEST_ZONE_S:
            return start - timedelta(seconds=zone_s), "container's local time" if zone_s else source
    return created, "container"


def check_changed_days(catalog: Catalog) -> None:
    """Correct the starts that only a recording's neighbours show to be wrong."""
    for key in catalog.changed_days():
        recordings = [each for each in catalog.of_day(*key) if each.duration_s]
        by_id = {each.id: each for each in recordings}
        for each in (*_by_neighbours(recordings), *_in_the_second_hour(recordings)):
            if (each.started, each.clock) != (by_id[each.id].started, by_id[each.id].clock):
                catalog.put(each, is_news=False)


def _by_neighbours(recordings: Sequence[Recording]) -> list[Recording]:
    """One camera's files follow each other and never overlap."""
    stamped = [
        (created, each)
        for each in recordings
        if each.clock.source in ("container", "container's end", "export")
        and (created := _created(each.clock))
        and created.tzinfo
    ]
    stamped.sort(key=lambda each: each[0])
    starts = ends = overlaps = 0
    for (first, a), (second, b) in pairwise(stamped):
        apart_s = (second - first).total_seconds()
        starts += abs(apart_s - a.duration_s) <= _SLACK_S
        ends += abs(apart_s - b.duration_s) <= _SLACK_S
        overlaps += a.size == b.size and apart_s < min(a.duration_s, b.duration_s) / 2
    if len(stamped) > 2 and overlaps > len(stamped) / 2:
        return [_with(each, None, "export") for _, each in stamped]
    if ends > starts:
        return [
            _with(each, created - timedelta(seconds=each.duration_s), "container's end")
            for created, each in stamped
        ]
    return [_with(each, created, "container") for created, each in stamped] if starts > ends else []


def _in_the_second_hour(recordings: Sequence[Recording]) -> list[Recording]:
    """In autumn's repeated hour, a file that overlaps the one before it is of the second pass."""
    moved, reach = [], 0.0
    named = [
        (each.started, each) for each in recordings if each.started and each.clock.source == "name"
    ]
    named.sort(key=lambda each: unix_time(each[0]))
    for start, each in named:
        if not (zone := each.clock.name_timezone or each.timezone):
            continue
        shift = timedelta(seconds=each.clock.offset_s)
        local = (start.astimezone(UTC) - shift).astimezone(clock.zone(zone))
        if _is_repeated(local) and not local.fold and start.timestamp() < reach - _SLACK_S:
            moved.append(_with(each, local.replace(fold=1), "name"))
        else:
            reach = start.timestamp() + each.duration_s
    return moved
