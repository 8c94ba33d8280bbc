"""The catalog's tables that follow from events: their index, descriptors, and cameras' histories."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from keyreel.core.records import Track
from keyreel.store.catalog import Catalog

ID_LENGTH = 19
_LONGEST_RECORDING_DAYS = 31


class Entry(NamedTuple):
    """An event, whole, or a hit."""

    camera: str
    day: str
    """That of its recording."""
    id: str
    recording: str
    began: str
    """On the pages' clock, with no zone."""
    ended: str
    action: str
    label: str
    unusual: float | None
    reason: str
    cells: int
    """The cells of `regions.cells_of` that its track touches."""


class When(NamedTuple):
    camera: str | None = None
    start: datetime = datetime.min
    end: datetime = datetime.max

    @property
    def days(self) -> tuple[str, str]:
        """Of the recordings that may reach into it."""
        first = datetime.fromordinal(max(1, self.start.toordinal() - _LONGEST_RECORDING_DAYS))
        return first.date().isoformat(), self.end.date().isoformat()


def text_of(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds")


class EventIndex:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def put_day(self, camera: str, day: str, entries: Sequence[Entry]) -> None:
        self.catalog.change("DELETE FROM event_index WHERE camera = ? AND day = ?", camera, day)
        marks = ", ".join("?" * len(Entry._fields))
        self.catalog.change_many(f"REPLACE INTO event_index VALUES ({marks})", entries)

    def of_day(self, camera: str, day: str) -> dict[str, Entry]:
        found = self.catalog.query(
            "SELECT * FROM event_index WHERE camera = ? AND day = ?", camera, day
        )
        return {row[2]: Entry._make(row) for row in found}

    def find(
        self,
        when: When,
        label: str | None = None,
        cells: int | None = None,
        *,
        by_unusual: bool = False,
        limit: int | None = None,
        among: Sequence[tuple[str, str, str]] | None = None,
    ) -> list[Entry]:
        """Events that overlap `when`, in order of time. A label may name an action, for its hits.

        `among` has the camera, the day and the id of those to consider.
        """
        conditions: dict[str, Sequence[object]] = {
            "ended > ? AND began < ?": (text_of(when.start), text_of(when.end)),
            "action = ''" if label is None else "? IN (action, label)": ()
            if label is None
            else (label,),
        }
        if cells is not None:
            conditions["cells & ?"] = (cells,)
        if among is not None:
            listed = f"SELECT {_field(0)}, {_field(1)}, {_field(2)} FROM json_each(?)"
            conditions[f"(camera, day, id) IN ({listed})"] = (_json(among),)
        elif when != When():
            cameras = self.catalog.cameras() if when.camera is None else [when.camera]
            chosen = "camera IN (SELECT value FROM json_each(?)) AND day BETWEEN ? AND ?"
            conditions[chosen] = (_json(cameras), *when.days)
        found = self.catalog.query(
            f"SELECT * FROM event_index WHERE {' AND '.join(conditions)} "
            f"ORDER BY {'unusual DESC, ' * by_unusual}began, id LIMIT ?",
            *(value for values in conditions.values() for value in values),
            -1 if limit is None else limit,
        )
        return list(map(Entry._make, found))

    def with_id(self, event: str) -> Entry | None:
        """An event's id begins as its recording's does."""
        found = self.catalog.query(
            "SELECT x.* FROM recordings r CROSS JOIN event_index x USING (camera, day) "
            "WHERE r.id BETWEEN ?1 AND ?1 || '~' AND x.id = ?2",
            event[:10],
            event,
        )
        return Entry._make(found[0]) if found else None

    def rows(self, entries: Sequence[Entry]) -> list[dict[str, Any]]:
        """As events.csv has them. A hit's label is its action."""
        columns = self.catalog.table("events")[0]
        view = "hit_events" if any(each.action for each in entries) else "events_table"
        return [
            dict(zip(columns, row, strict=True)) for row in self._select(columns, view, entries)
        ]

    def tracks(self, entries: Sequence[Entry]) -> dict[str, Track]:
        found = self._select(["event", "_track"], "events_table", entries)
        return {key: msgspec.json.decode(track) for key, track in found}

    def _select(self, columns: Sequence[str], view: str, entries: Sequence[Entry]) -> list[Any]:
        selected = ", ".join(f't."{each}"' for each in columns)
        return self.catalog.query(
            f"SELECT {selected} FROM json_each(?) CROSS JOIN {view} t "
            f"ON t._id = {_field(0)} AND t.event = {_field(1)}",
            _json([(each.recording, each.id) for each in entries]),
        )

    # Descriptors and histories. A key is empty for the plain descriptor, or names an embedding.

    def descriptors(self, camera: str, day: str) -> dict[str, tuple[str, bytes]]:
        """By key, the events' ids end to end, and their rows."""
        sql = "SELECT key, ids, rows FROM descriptors WHERE camera = ? AND day = ?"
        return {key: (ids, rows) for key, ids, rows in self.catalog.query(sql, camera, day)}

    def put_descriptors(self, camera: str, day: str, ids: str, rows: dict[str, bytes]) -> None:
        self.catalog.change("DELETE FROM descriptors WHERE camera = ? AND day = ?", camera, day)
        self.catalog.change_many(
            "INSERT INTO descriptors VALUES (?, ?, ?, 0, ?, ?)",
            [(camera, day, key, ids, each) for key, each in rows.items()],
        )

    def all_descriptors(self, when: When, key: str) -> Iterator[tuple[str, str, str, bytes]]:
        """The camera, the day, the ids and the rows."""
        for camera in self.catalog.cameras() if when.camera is None else [when.camera]:
            yield from self.catalog.query(
                "SELECT camera, day, ids, rows FROM descriptors "
                "WHERE camera = ? AND day BETWEEN ? AND ? AND key = ?",
                camera,
                *when.days,
                key,
            )

    def judged(self, camera: str, day: str, events: int) -> None:
        sql = "UPDATE descriptors SET judged_by = ? WHERE camera = ? AND day = ? AND key = ''"
        self.catalog.change(sql, events, camera, day)

    def days_judged_by_fewer(self, camera: str, events: float, most: int) -> list[str]:
        found = self.catalog.query(
            "SELECT day FROM descriptors INDEXED BY by_history "
            "WHERE camera = ? AND key = '' AND judged_by < ? ORDER BY judged_by LIMIT ?",
            camera,
            events,
            most,
        )
        return [day for (day,) in found]

    def day_count(self, camera: str, most: int) -> int:
        sql = "SELECT 1 FROM descriptors WHERE camera = ? AND key = '' LIMIT ?"
        return len(self.catalog.query(sql, camera, most))

    def histories(self, camera: str) -> dict[str, bytes]:
        return dict(self.catalog.query("SELECT key, gram FROM histories WHERE camera = ?", camera))

    def put_histories(self, camera: str, grams: dict[str, bytes]) -> None:
        self.catalog.change("DELETE FROM histories WHERE camera = ?", camera)
        self.catalog.change_many(
            "INSERT INTO histories VALUES (?, ?, ?)", [(camera, *each) for each in grams.items()]
        )


def _field(place: int) -> str:
    return f"json_extract(value, '$[{place}]')"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
