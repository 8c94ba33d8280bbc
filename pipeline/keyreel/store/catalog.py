"""The catalog: every result of an output, in SQLite. `catalog_files.py` opens and protects it."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import Any, NamedTuple

import msgspec

from keyreel.core.records import NOT_A_FILE, Problem, Recording, unmarked_of
from keyreel.core.version import STORE_FORMAT
from keyreel.store import rows
from keyreel.store.publication import Publication
from keyreel.store.rows import PARTS, Row

_AT_ONCE = 500  # recordings


class FileState(NamedTuple):
    """Enough of a recording to say whether its file needs work."""

    id: str
    video: str
    camera: str
    file: str
    stamp: str
    done: str
    """As JSON, which most recordings have in common."""
    problem: str | None

    @classmethod
    def of(cls, recording: Recording) -> "FileState":
        done, problem = (
            msgspec.json.encode(each).decode() for each in (recording.done, recording.problem)
        )
        values = (getattr(recording, name) for name in cls._fields[:-2])
        return cls._make((*values, done, problem if recording.problem else None))

    def decoded_problem(self) -> Problem | None:
        return msgspec.json.decode(self.problem, type=Problem) if self.problem else None


class Catalog(Publication):
    @classmethod
    def create(cls, path: str = ":memory:", recordings: Iterable[Recording] = ()) -> "Catalog":
        connection = sqlite3.connect(path)
        schema = resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
        connection.executescript(f"BEGIN; PRAGMA user_version = {STORE_FORMAT}; {schema}")
        catalog = cls(connection)
        for recording in recordings:
            catalog.put(recording, is_news=False)
        return catalog

    def __len__(self) -> int:
        return int(self.get("recordings", 0))

    def __iter__(self) -> Iterator[Recording]:
        """All, in the order of the tables, a day at a time."""
        for camera, day in self.query("SELECT camera, day FROM days ORDER BY camera, day"):
            yield from self.of_day(camera, day)

    def where(self, condition: str, *values: object) -> list[Recording]:
        found = self.query(f"SELECT * FROM recordings WHERE {condition}", *values)
        recordings = []
        for start in range(0, len(found), _AT_ONCE):
            some = found[start : start + _AT_ONCE]
            parts: dict[int, dict[str, list[Row]]] = {
                r[0]: {name: [] for name in PARTS} for r in some
            }
            for name in PARTS:
                sql = f"SELECT * FROM {name} WHERE recording IN ({_marks(parts)}) ORDER BY 1, 2"
                for row in self.query(sql, *parts):
                    parts.get(row[0], {name: []})[name].append(row[2:])
            recordings += [rows.recording_from(row[1:], parts[row[0]]) for row in some]
        return recordings

    def with_ids(self, ids: Iterable[str]) -> Iterator[Recording]:
        """In that order, and without those that are not on record."""
        ids = list(ids)
        for some in (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE)):
            found = {each.id: each for each in self.where(f"id IN ({_marks(some)})", *some)}
            yield from (found[each] for each in some if each in found)

    def with_id_like(self, start: str) -> list[Recording]:
        """Folders and events are named by the first ten or more characters of their recording's id."""
        return self.where("id BETWEEN ?1 AND ?1 || '~'", start.ljust(10))

    def of_day(self, camera: str, day: str) -> list[Recording]:
        return self.where("camera = ? AND day = ? ORDER BY video, number", camera, day)

    def with_results(self, camera: str, day: str, after_run: int = -1) -> list[Recording]:
        """Those of a day that have events, key-frames or hits."""
        some = (
            f"EXISTS (SELECT 1 FROM {t} WHERE recording = number)"
            for t in ("events", "keyframes", "hits")
        )
        return self.where(
            f"camera = ? AND day = ? AND run > ? AND ({' OR '.join(some)}) ORDER BY video, number",
            camera,
            day,
            after_run,
        )

    def beside(self, camera: str, day: str) -> tuple[Recording | None, Recording | None]:
        """The camera's last recording with a clock that began before this day, and its first after it."""
        before, after = (
            self.where(
                f"camera = ?1 AND day = (SELECT {nearest}(day) FROM recordings WHERE camera = ?1 "
                f"AND day {side} ?2) AND started NOT NULL ORDER BY started {order} LIMIT 1",
                camera,
                day,
            )
            for nearest, side, order in (("max", "<", "DESC"), ("min", ">", "ASC"))
        )
        return next(iter(before), None), next(iter(after), None)

    def dismissed(self) -> dict[str, int]:
        """By camera, the run in which its alarms were put away."""
        return dict(msgspec.json.decode(self.get("dismissed", "{}")))

    def dismiss(self, camera: str, run: int) -> None:
        self.set("dismissed", msgspec.json.encode(self.dismissed() | {camera: run}).decode())

    def knows(self, video: str) -> bool:
        return bool(self.query("SELECT 1 FROM recordings WHERE video = ? LIMIT 1", video))

    def of_file(self, video: str, path: str) -> list[Recording]:
        """Those that have had this name or this path, the latest first."""
        return self.where("video = ? OR path = ? ORDER BY run DESC, number DESC", video, path)

    def listed(self, source: str) -> dict[str, FileState]:
        """By name, those whose files a workflow's source held when it was last listed."""
        sql = f"SELECT {', '.join(FileState._fields)} FROM recordings INDEXED BY listed"
        found = self.query(f"{sql} WHERE source = ? AND file IN ('present', 'unverified')", source)
        return {row[1]: FileState._make(row) for row in found}

    def older_than(
        self, source: str, moment: float, going: Sequence[str]
    ) -> list[tuple[str, str, str]]:
        """The id, name and camera of those from before then whose files are gone, or are among `going`."""
        return self.query(
            "SELECT id, video, camera FROM recordings INDEXED BY unlisted "
            "WHERE source = ?1 AND file IN ('gone', 'replaced') AND dated < ?2 UNION "
            "SELECT id, video, camera FROM recordings WHERE id IN (SELECT value FROM json_each(?3)) AND dated < ?2",
            source,
            moment,
            msgspec.json.encode(going).decode(),
        )

    def pictures(self, source: str) -> list[tuple[str, str]]:
        """For a source's recordings whose files are there: the name, and each picture or export."""
        listed = "FROM recordings INDEXED BY listed CROSS JOIN {} WHERE source = ?1"
        listed += " AND file IN ('present', 'unverified')"
        parts = [
            f"SELECT video, image {listed.format(t)} AND recording = number AND image != ''"
            for t in ("keyframes", "hits")
        ]
        exports = listed.format("json_each(details, '$.summary.exports')")
        return self.query(
            " UNION ALL ".join(
                [*parts, f"SELECT video, value {exports} AND done LIKE '%exports%'"]
            ),
            source,
        )

    def missing_inputs(self) -> list[Recording]:
        """The rows for names that a single call was given, and that led to no file."""
        found = self.where("source = '' AND file IN ('present', 'unverified') AND problem NOT NULL")
        return [each for each in found if each.bytes == NOT_A_FILE]

    def cameras(self) -> list[str]:
        return [name for (name,) in self.query("SELECT name FROM cameras ORDER BY name")]

    def put(self, recording: Recording, *, is_news: bool = True, is_shown: bool = True) -> None:
        """Add a recording or replace it. Unless the change `is_shown`, no page is written anew."""
        with self.as_one():
            self._put(recording, is_news, is_shown)

    def _put(self, recording: Recording, is_news: bool, is_shown: bool) -> None:
        row, parts = rows.of(recording)
        old = next(self.with_ids([recording.id]), None)
        number = self._delete_rows(recording.id) if old else self._next_number()
        self.change(f"INSERT INTO recordings VALUES (?, {_marks(row)})", number, *row)
        for name, found in parts.items():
            numbered = [(number, position, *each) for position, each in enumerate(found)]
            self.change_many(f"INSERT INTO {name} VALUES ({_marks(*numbered[:1])})", numbered)
        if not is_shown:
            return
        used = recording.files() | _own_paths(recording)
        unused = (old.files() if old else set()) - used
        self.mark_unused(unused | {unmarked_of(each) for each in unused if "/hit-" in each})
        self.mark_used(used | {unmarked_of(each) for each in used if "/hit-" in each})
        for each in filter(None, (old, recording)):
            self._touch_days(each)
        self.change(
            "INSERT INTO unpublished VALUES (?, ?) "
            "ON CONFLICT (id) DO UPDATE SET is_news = is_news OR excluded.is_news",
            recording.id,
            is_news,
        )

    def remove(self, recording: Recording) -> None:
        """Take it off the record. Its files and features go when the pages no longer show them."""
        with self.as_one():
            self._delete_rows(recording.id)
            self.set("recordings", len(self) - 1)
            self.change("DELETE FROM unpublished WHERE id = ?", recording.id)
            self.mark_unused(recording.files() | _own_paths(recording))
            self._touch_days(recording)

    def _touch_days(self, recording: Recording) -> None:
        for day in recording.days:
            self.touch_day(recording.camera, day)

    def _next_number(self) -> int:
        self.set("recordings", len(self) + 1)
        return int(self.query("SELECT coalesce(max(number), 0) + 1 FROM recordings")[0][0])

    def _delete_rows(self, recording_id: str) -> int:
        number: int = self.query("SELECT number FROM recordings WHERE id = ?", recording_id)[0][0]
        self.change("DELETE FROM recordings WHERE number = ?", number)
        for name in PARTS:
            self.change(f"DELETE FROM {name} WHERE recording = ?", number)
        return number

    def actions(self) -> list[str]:
        """Those that were searched for, as of the latest publication."""
        return list(msgspec.json.decode(self.get("actions", "[]")))

    def best_hits(self, action: str, count: int, is_near: bool = False) -> list[tuple[str, str]]:
        """The ids of each one's recording and of itself."""
        return self.query(
            "SELECT r.id, h.id FROM hits h CROSS JOIN recordings r ON number = recording "
            "WHERE action = ? AND is_near = ? ORDER BY score DESC LIMIT ?",
            action,
            is_near,
            count,
        )

    def table(self, name: str, day: str | None = None) -> tuple[list[str], Iterator[list[Any]]]:
        """A CSV table's header, and its rows in blocks: all, or those of one day."""
        columns = [c[1] for c in self.query(f"PRAGMA table_info({name}_table)") if c[1][0] != "_"]
        selected = ", ".join(f'"{each}"' for each in columns)
        sql = (
            f"SELECT {selected} FROM {name}_table WHERE _camera = ? AND _day = ? "
            "ORDER BY _video, _number, _position"
        )
        days = self.query(
            "SELECT camera, day FROM days WHERE ?1 IS NULL OR day = ?1 ORDER BY 1, 2", day
        )
        return columns, (self.query(sql, *each) for each in days)


def _own_paths(recording: Recording) -> set[str]:
    return {
        recording.page,
        f"stills/{recording.folder}/",
        *(f"{each}/" for each in recording.groups),
        *([recording.saved_array] if recording.saved_array else []),
    }


def _marks(values: Iterable[object] = ()) -> str:
    return ", ".join("?" for _ in values)
