"""Indexing the events of changed days, and scoring them against their cameras' histories."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

import numpy as np

from keyreel.core import regions
from keyreel.core.arrays import Array
from keyreel.core.clock import unix_time
from keyreel.core.records import Event, Recording
from keyreel.stages.corpus import descriptor, history
from keyreel.stages.corpus.history import PLAIN
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import Entry, EventIndex, text_of

_GROWTH = 1.2  # of a history, after which the days that it judged are judged again
_SETTLED_EVENTS = 2000  # in a history, from which its scores stand
_REJUDGED_DAYS = 12  # for a camera in one run, so that a night's cost does not grow
_UNCLOCKED_APART_S = 1e6


def rank_changed_days(catalog: Catalog) -> None:
    index = EventIndex(catalog)
    for camera, keys in groupby(catalog.changed_days(), lambda key: key[0]):
        with catalog.as_one():
            _rank(index, camera, [day for _, day in keys])


def _rank(index: EventIndex, camera: str, days: Sequence[str]) -> None:
    stored = {key: np.frombuffer(each) for key, each in index.histories(camera).items()}
    grams = {key: each.reshape(math.isqrt(len(each)), -1) for key, each in stored.items()}
    for day in days:
        old = descriptor.unpacked(index.descriptors(camera, day))[1]
        new = _index_day(index, camera, day)
        for sign, found in ((-1, old), (1, new)):
            for key, rows in found.items():
                grams[key] = grams.get(key, 0) + sign * history.gram(rows)
    index.put_histories(camera, {key: each.tobytes() for key, each in grams.items() if each.any()})
    if PLAIN not in grams or (size := history.size_of(grams[PLAIN])) <= history.FEWEST_EVENTS:
        return
    for day in days:
        _judge(index, camera, day, grams, size)
    for day in index.days_judged_by_fewer(
        camera, min(size / _GROWTH, _SETTLED_EVENTS), _REJUDGED_DAYS
    ):
        _judge(index, camera, day, grams, size)
        index.catalog.touch_day(camera, day)


def _index_day(index: EventIndex, camera: str, day: str) -> dict[str, Array]:
    """Write its entries, unscored, and the descriptors of its events that have tracks."""
    recordings = index.catalog.with_results(camera, day)
    index.put_day(camera, day, [entry for each in recordings for entry in _entries(each)])
    tracked = [(r, event) for r in recordings for event in r.whole_events if event.track]
    rows = {}
    if tracked:
        events = [event for _, event in tracked]
        hours = [_hour(r.moment_at(e.start_s)) if r.started else math.nan for r, e in tracked]
        rows[PLAIN] = descriptor.describe(events, np.array(hours))
        for key, width in {e.embedder: len(e.embedding) for e in events if e.embedding}.items():
            content = b"".join(e.embedding if e.embedder == key else bytes(width) for e in events)
            rows[key] = np.frombuffer(content, np.int8).reshape(-1, width)
    ids = "".join(event.id for _, event in tracked)
    index.put_descriptors(camera, day, ids, {key: each.tobytes() for key, each in rows.items()})
    return rows


def _hour(moment: datetime) -> float:
    return moment.hour + moment.minute / 60


def _entries(recording: Recording) -> Iterator[Entry]:
    def entry(key: str, start_s: float, end_s: float, action: str, event: Event | None) -> Entry:
        began, ended = (text_of(recording.moment_at(each)) for each in (start_s, end_s))
        label, cells = (event.label, regions.cells_along(event.track)) if event else ("", 0)
        names = recording.camera, recording.day, key, recording.id
        return Entry(*names, began, max(began, ended), action, label, None, "", cells)

    yield from (entry(e.id, e.start_s, e.end_s, "", e) for e in recording.whole_events)
    yield from (entry(h.id, h.start_s, h.end_s, action, None) for action, h in recording.hits)


def _judge(index: EventIndex, camera: str, day: str, grams: dict[str, Array], size: int) -> None:
    ids, rows = descriptor.unpacked(index.descriptors(camera, day))
    if not ids:
        return
    entries = index.of_day(camera, day)
    times = np.array([unix_time(datetime.fromisoformat(entries[each].began)) for each in ids])
    # Files with no clock may all have been saved at once, and are no neighbours for that.
    files = np.unique([entries[each].recording for each in ids], return_inverse=True)[1]
    times += (
        _UNCLOCKED_APART_S * (1 + files) * ~rows[PLAIN][:, descriptor.PARTS["hour"]].any(axis=1)
    )
    days = index.day_count(camera, history.FEWEST_DAYS)
    for key, score, reason in zip(ids, *history.unusual(rows, grams, times, days), strict=True):
        if not math.isnan(score):
            entries[key] = entries[key]._replace(unusual=round(float(score), 4), reason=reason)
    index.put_day(camera, day, list(entries.values()))
    index.judged(camera, day, size)
