"""A camera's lasting changes: a coarse look at its snapshots, then a close one where they differ."""

import bisect
import contextlib
import functools
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate, islice
from typing import Any

import cv2

from keyreel.core import files, regions
from keyreel.core.captions import Caption
from keyreel.core.clock import unix_time, wall_seconds
from keyreel.core.errors import DamagedStoreError, KeyreelError, VideoError
from keyreel.core.picture import fit, to_full_range
from keyreel.core.records import Box, Recording, merged
from keyreel.review import footage
from keyreel.stages.snapshots import changes, snapshot
from keyreel.stages.snapshots.changes import HOLD_S, LINGERING_S, Region, View
from keyreel.store import reuse
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import EventIndex, When

_COARSE_VIEWS, _WIDEST_STEP_S = 1500, 1800.0
_AFTER_EVENT_S = (2 * snapshot.SLOT_S, HOLD_S)
_SHOWN_PIXELS = 480 * 270


class _Footage:
    """A camera's recordings on one clock: their own, or end to end if they have none."""

    def __init__(self, catalog: Catalog, out: str, when: When) -> None:
        self._catalog, self._out = catalog, out
        found = catalog.query(
            "SELECT id, started, duration_s FROM recordings WHERE camera = ? AND day BETWEEN ? AND ? "
            "AND duration_s ORDER BY day, video",
            when.camera,
            *when.days,
        )
        low, high = (unix_time(each) for each in (when.start, when.end))
        if clocked := [each for each in found if each[1]]:
            timed = [(_wall_s(started), length_s, key) for key, started, length_s in clocked]
            timed = sorted(each for each in timed if each[0] < high and each[0] + each[1] > low)
            self._limits = low, high
        else:
            starts = accumulate((length_s for *_, length_s in found), initial=0.0)
            timed = [(at, each[2], each[0]) for at, each in zip(starts, found, strict=False)]
            self._limits = -1.0, float("inf")
        self.timed, self._starts, self.has_snapshots = timed, [each[0] for each in timed], False
        self._views_of = functools.lru_cache(maxsize=128)(self._read)

    def _read(self, place: int) -> list[tuple[float, snapshot.Snapshot]]:
        offset_s, _, key = self.timed[place]
        (recording,) = self._catalog.with_ids([key])
        if (table := reuse.latest(recording.groups_under(self._out), "snapshots")) is None:
            return []
        self.has_snapshots, (low, high) = True, self._limits
        try:
            found = snapshot.read(table)
        except DamagedStoreError as error:
            raise KeyreelError(
                f"{error} Delete that folder, and summarize its video again."
            ) from None
        return [
            (offset_s, s)
            for s in found
            if offset_s + s.last_s >= low and offset_s + s.first_s <= high
        ]

    def _place(self, moment: float) -> int:
        return max(0, bisect.bisect_right(self._starts, moment) - 1)

    def at(self, moments: list[float]) -> Iterator[View]:
        """The latest view at each of these ascending times, but none twice in a row unless it lasted."""
        last = None
        for moment in moments:
            if found := self._views_of(place := self._place(moment)):
                number = max(0, bisect.bisect(found, moment, key=lambda v: v[0] + v[1].first_s) - 1)
                view = View(self.timed[place][2], *found[number])
                if (place, number) != last or moment <= view.end:
                    yield view
                last = place, number

    def between(self, start: float, end: float) -> list[View]:
        """With a recording more on each side, since a pause may lie there."""
        places = range(max(0, self._place(start) - 1), min(len(self.timed), self._place(end) + 2))
        views = [View(self.timed[at][2], *each) for at in places for each in self._views_of(at)]
        inside = [n for n, each in enumerate(views) if each.end >= start and each.start <= end]
        return views[max(0, inside[0] - 3) : inside[-1] + 4] if inside else []


def _wall_s(text: str) -> float:
    return wall_seconds(datetime.fromisoformat(text))


def find(catalog: Catalog, out: str, when: When, box: Box) -> list[dict[str, Any]]:
    found, region = _Footage(catalog, out, when), Region(box)
    if not found.timed:
        raise KeyreelError(f"{when.camera} has no recording in those times. Check --from and --to.")
    doubts = changes.steps(found.at(_moments(found, EventIndex(catalog), when, box)), region)
    if not found.has_snapshots:
        raise KeyreelError(
            f"No snapshots are stored for {when.camera}. Summarize its videos with this release."
        )
    margin_s = LINGERING_S + HOLD_S
    return [
        {
            "before": _still(catalog, out, change.before, is_last=True),
            "after": _still(catalog, out, change.after, is_last=False),
            "score": round(change.score, 3),
        }
        for start, end in merged((a - margin_s, b + margin_s) for a, b in doubts)
        for change in changes.changes(found.between(start, end), region)
    ]


def _moments(found: _Footage, index: EventIndex, when: When, box: Box) -> list[float]:
    """Even steps through the footage, and the moments after whatever came near the region."""
    total_s = sum(length_s for _, length_s, _ in found.timed)
    step_s, moments, due = (
        min(max(snapshot.SLOT_S, total_s / _COARSE_VIEWS), _WIDEST_STEP_S),
        [],
        None,
    )
    for start, length_s, _ in found.timed:
        due = start if due is None else max(due, start)
        while due < start + length_s:
            moments.append(due)
            due += step_s
    moments.append(sum(found.timed[-1][:2]))
    if step_s > HOLD_S / 2:
        ends = (_wall_s(each.ended) for each in index.find(when, cells=regions.cells_of(box)))
        moments += [end + later for end in ends for later in _AFTER_EVENT_S]
    return sorted(moments)


def _clear_moment(
    catalog: Catalog, views: Sequence[View], is_last: bool
) -> tuple[Recording, snapshot.Snapshot, float, int]:
    """The nearest frame in which nobody is passing, or else the nearest."""
    recordings = {each.id: each for each in catalog.with_ids({view.recording for view in views})}
    slots = (
        (recordings[view.recording], view.snapshot, *slot)
        for view in views
        for slot in view.slots(is_last)
    )
    return min(
        islice(slots, round(HOLD_S / snapshot.SLOT_S)),
        key=lambda slot: any(e.start_s <= slot[2] <= e.end_s for e in slot[0].events),
    )


def _still(catalog: Catalog, out: str, views: Sequence[View], is_last: bool) -> dict[str, Any]:
    """The frame itself while its footage is there, and otherwise the snapshot."""
    recording, shot, time_s, frame = _clear_moment(catalog, views, is_last)
    image = f"stills/{recording.folder}/change-{frame:07d}.jpg"
    if not files.exists(f"{out}/{image}"):
        files.write(f"{out}/{image}", _decoded(recording, out, frame) or _enlarged(recording, shot))
    return {
        "video": recording.video,
        "time_s": round(time_s, 3),
        "image": image,
        "caption": Caption.of(recording).at(time_s),
    }


def _decoded(recording: Recording, out: str, frame: int) -> bytes | None:
    with contextlib.suppress(VideoError, DamagedStoreError):
        video = footage.video_of(recording, out)
        ((places, frames),) = video.groups_of([frame])
        ((_, still, _),) = video.in_helper("stills:render", video.run(places), frames)
        return bytes(still)
    return None


def _enlarged(recording: Recording, shot: snapshot.Snapshot) -> bytes:
    image = cv2.resize(
        shot.decoded(), fit(recording.size, _SHOWN_PIXELS), interpolation=cv2.INTER_CUBIC
    )
    return cv2.imencode(".jpg", to_full_range(image))[1].tobytes()
