"""Joining the parts of an event that crosses from one file into the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median

from msgspec import convert
from msgspec.structs import replace

from keyreel.core import clock, linking
from keyreel.core.records import Event, Recording, Track, Whole
from keyreel.store.catalog import Catalog

_CLOCK_SLACK_S = 3.0  # names give whole seconds, and recorders lose a few frames between files
_SAME_PICTURE_LEVELS = 4  # usual difference in grey between one file's end and the next's start
_JUMP_LEVELS = 25  # in any part of it; where nothing was moving, more shows that time has passed
_FILE_EDGE_S = 0.7
_MOST_TRACK_POINTS = 60


@dataclass(eq=False)
class _Part:
    recording: Recording
    event: Event
    offset_s: float
    """Of its recording, from the start of the unbroken run of files."""


def join_changed_days(catalog: Catalog) -> None:
    """Work out again which events are one, on the days that have changed and across their midnights."""
    for camera, day in catalog.changed_days():
        before, after = (
            (date.fromisoformat(day) + timedelta(side)).isoformat() for side in (-1, 1)
        )
        recordings = [
            each for name in (before, day, after) for each in catalog.of_day(camera, name)
        ]
        chains = [(chain, _whole(chain)) for chain in _chains(recordings)]
        wholes = {(p.recording.id, p.event.id): whole for chain, whole in chains for p in chain}
        inside = {event.id for each in recordings for event in each.events}
        reaches_after = {
            event.whole.id
            for each in recordings
            if each.day == day
            for event in each.events
            if event.whole
        }
        for recording in recordings:
            events = []
            for event in recording.events:
                whole, old = wholes.get((recording.id, event.id)), event.whole
                # On the days either side, what was joined with a day beyond them stays so.
                is_beyond = old and (
                    (recording.day == before and old.id not in inside)
                    or (
                        recording.day == after
                        and old.id not in reaches_after
                        and (not whole or whole.id == old.id)
                    )
                )
                events.append(event if is_beyond else replace(event, whole=whole))
            if recording.summary and tuple(events) != recording.events:
                catalog.put(recording.with_events(events), is_news=False)


def _chains(recordings: Sequence[Recording]) -> list[list[_Part]]:
    chains: list[list[_Part]] = []
    recent: list[list[_Part]] = []
    previous, offset_s = None, 0.0
    for recording in sorted(
        recordings, key=lambda r: (clock.unix_time(r.started) if r.started else 0, r.video)
    ):
        if previous and follows(previous, recording):
            offset_s += previous.duration_s
        else:
            recent, offset_s = [], 0.0
        recent = [
            c
            for c in recent
            if offset_s - c[-1].offset_s - c[-1].event.end_s <= linking.LONGEST_STAY_S
        ]
        for event in (event for event in recording.events if event.track):
            part = _Part(recording, event, offset_s)
            near = [
                (distance, -c[-1].offset_s - c[-1].event.end_s, n)
                for n, c in enumerate(recent)
                if (distance := _distance(c, part)) is not None
            ]
            if near:
                recent[min(near)[-1]].append(part)
            else:
                chains.append([part])
                recent.append(chains[-1])
        previous = recording
    return [chain for chain in chains if len(chain) > 1]


def follows(first: Recording, second: Recording) -> bool:
    """By their clocks or, if they have none, because one begins with the picture on which the other ends."""
    if first.summary is None or second.summary is None or first.size != second.size:
        return False
    if first.started and second.started:
        pause_s = (
            clock.unix_time(second.started) - clock.unix_time(first.started) - first.duration_s
        )
        return abs(pause_s) <= min(_CLOCK_SLACK_S, first.duration_s / 2)
    end, start = bytes.fromhex(first.summary.ends[1]), bytes.fromhex(second.summary.ends[0])
    if not (end and start):
        return False
    differences = [abs(a - b) for a, b in zip(end, start, strict=True)]
    is_moving = any(each.end_s >= first.duration_s - _FILE_EDGE_S for each in first.events)
    return median(differences) < _SAME_PICTURE_LEVELS and (
        is_moving or max(differences) < _JUMP_LEVELS
    )


def _distance(chain: list[_Part], part: _Part) -> float | None:
    (time, left, top, right, bottom), found = part.event.track[0], []
    for earlier in sorted(chain, key=lambda each: -each.offset_s - each.event.end_s):
        track, start = (
            earlier.event.track,
            (time + part.offset_s - earlier.offset_s, left, top, right, bottom),
        )
        is_cut = earlier.event.end_s >= earlier.recording.duration_s - _FILE_EDGE_S
        # Within a file the detector has decided, but for a subject whose arrival it did not see.
        if earlier.recording is not part.recording:
            found.append(linking.distance(track, earlier.event.stays, start, is_cut))
        if not _only_stirs(earlier.event):
            break
    return min((each for each in found if each is not None), default=None)


def _only_stirs(event: Event) -> bool:
    return not linking.is_leaving(event.track) and linking.is_near(event.track[0], event.track[-1])


def _whole(chain: list[_Part]) -> Whole:
    def worth(part: _Part) -> tuple[bool, float]:
        left, top, right, bottom = part.event.box or (0, 0, 0, 0)
        is_whole = min(left, top, 1 - right, 1 - bottom) > 0
        return bool(part.event.image), (right - left) * (bottom - top) * (1 if is_whole else 0.4)

    shown = max(chain, key=worth)
    best = shown.event
    named = max(
        (each.event for each in chain),
        key=lambda e: (e.label not in ("", "other"), e.label_confidence or 0),
    )
    track = sorted(
        (round(time + each.offset_s - chain[0].offset_s, 3), *box)
        for each in chain
        for time, *box in each.event.track
    )
    return Whole(
        id=chain[0].event.id,
        end_s=round(max(each.offset_s + each.event.end_s for each in chain) - chain[0].offset_s, 6),
        time_s=round(shown.offset_s + best.time_s - chain[0].offset_s, 6),
        confidence=max(each.event.confidence or 0 for each in chain),
        track=convert(track[:: 1 + len(track) // _MOST_TRACK_POINTS] + track[-1:], Track),
        label=named.label,
        label_confidence=named.label_confidence,
        **{
            n: getattr(best, n)
            for n in ("box", "image", "closeup", "look", "embedder", "embedding")
        },
    )
