"""What the pages show as pictures: events, further key-frames, hits and near misses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from keyreel.core.clock import wall_seconds
from keyreel.core.records import Box, Event, Hit, KeyFrame, Recording, thumbnail_of
from keyreel.stages.corpus import UNUSUAL
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import Entry, EventIndex

_SHORT_FILE_S = 60


@dataclass(frozen=True, kw_only=True)
class Moment:
    recording: Recording
    kind: Literal["event", "frame", "hit", "near miss"]
    id: str
    start_s: float
    end_s: float
    time_s: float
    """That of its picture."""
    image: str
    small: str
    box: Box | None = None
    label: str = ""
    action: str = ""
    score: float | None = None
    unusual: float | None = None
    reason: str = ""

    @property
    def run(self) -> int:
        """The run that first found it."""
        return self.recording.found_in.get(self.id, 0)

    @property
    def span(self) -> tuple[float, float]:
        """On the pages' clock."""
        began, ended = (
            wall_seconds(self.recording.moment_at(s)) for s in (self.start_s, self.end_s)
        )
        return round(began, 1), round(max(began, ended), 1)

    @property
    def tags(self) -> list[str]:
        return [f"label:{self.label}"] * bool(self.label) + [f"action:{self.action}"] * bool(
            self.action
        )

    @property
    def is_unusual(self) -> bool:
        return (self.unusual or 0) >= UNUSUAL


def of_recording(recording: Recording, entries: Mapping[str, Entry]) -> list[Moment]:
    """In order of time. An event that crosses files is shown once, with the file in which it begins."""
    taken = {event.frame for event in recording.events}
    # A further frame at a file's edge is only there because the file ends.
    parts = [(each.start_s, each.end_s) for each in recording.events if each.whole]
    frames = (
        of_frame(recording, each)
        for each in recording.keyframes
        if each.frame not in taken
        and not (
            recording.duration_s < _SHORT_FILE_S and any(a <= each.time_s <= b for a, b in parts)
        )
    )
    events = (of_event(recording, each, entries.get(each.id)) for each in recording.whole_events)
    hits = (of_hit(recording, *each) for each in recording.hits)
    return sorted([*events, *frames, *hits], key=lambda each: (each.start_s, each.time_s))


def of_frame(recording: Recording, frame: KeyFrame) -> Moment:
    return Moment(
        recording=recording,
        kind="frame",
        id=recording.key_of(frame),
        start_s=frame.time_s,
        end_s=frame.end_s,
        time_s=frame.time_s,
        image=frame.image,
        small=thumbnail_of(frame.image) if frame.image else "",
        box=frame.box,
    )


def of_event(recording: Recording, event: Event, entry: Entry | None) -> Moment:
    return Moment(
        recording=recording,
        kind="event",
        id=event.id,
        start_s=event.start_s,
        end_s=event.end_s,
        time_s=event.time_s,
        image=event.image,
        small=event.closeup or (thumbnail_of(event.image) if event.image else ""),
        box=event.box,
        label=event.label,
        unusual=entry.unusual if entry else None,
        reason=entry.reason if entry else "",
    )


def of_hit(recording: Recording, action: str, hit: Hit, is_near: bool = False) -> Moment:
    return Moment(
        recording=recording,
        kind="near miss" if is_near else "hit",
        id=hit.id,
        start_s=hit.start_s,
        end_s=hit.end_s,
        time_s=hit.peak_s,
        image=hit.image,
        small=thumbnail_of(hit.image) if hit.image else "",
        action=action,
        score=hit.score,
    )


def of_recordings(catalog: Catalog, recordings: Iterable[Recording]) -> list[Moment]:
    index, entries, found = (
        EventIndex(catalog),
        dict[tuple[str, str], dict[str, Entry]](),
        list[Moment](),
    )
    for recording in (
        each for each in recordings if each.keyframes or each.events or each.findings
    ):
        if (key := (recording.camera, recording.day)) not in entries:
            entries[key] = index.of_day(*key)
        found += of_recording(recording, entries[key])
    return found


def of_entries(catalog: Catalog, entries: Iterable[Entry]) -> list[Moment]:
    by_id = {each.id: each for each in entries}
    recordings = catalog.with_ids({each.recording for each in by_id.values()})
    found = {each.id: each for recording in recordings for each in of_recording(recording, by_id)}
    return [found[key] for key in by_id if key in found]


def with_id(catalog: Catalog, key: str) -> Moment | None:
    """Any kind's id begins as its recording's does."""
    for recording in catalog.with_id_like(key[:10]):
        near = (of_hit(recording, *each, is_near=True) for each in recording.near_misses)
        for moment in (*of_recording(recording, {}), *near):
            if moment.id == key:
                return moment
    return None
