"""The part of the catalog that says what the pages show, and what is yet to be written or deleted."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from keyreel.store.database import Database


class Recap(NamedTuple):
    path: str
    moments: dict[str, list[float]]
    """The times shown, by the id of their recording."""


class Publication(Database):
    def __init__(self, *connections: sqlite3.Connection) -> None:
        super().__init__(*connections)
        self._touched: set[tuple[str, str]] = set()

    def touch_day(self, camera: str, day: str) -> None:
        if (camera, day) not in self._touched:
            self._touched.add((camera, day))
            self.change("INSERT OR IGNORE INTO cameras VALUES (?)", camera)
            self.change("REPLACE INTO days VALUES (?, ?, NULL)", camera, day)

    def changed_days(self) -> list[tuple[str, str]]:
        return self.query("SELECT camera, day FROM days WHERE card IS NULL ORDER BY 1, 2")

    def cards(self) -> dict[tuple[str, str], str | None]:
        return {(camera, day): card for camera, day, card in self.query("SELECT * FROM days")}

    def put_card(self, camera: str, day: str, card: str | None) -> None:
        """None takes a day that has no recordings left off the record."""
        self._touched.discard((camera, day))
        if card is not None:
            self.change("REPLACE INTO days VALUES (?, ?, ?)", camera, day, card)
            return
        self.change("DELETE FROM days WHERE camera = ? AND day = ?", camera, day)
        if not self.query("SELECT 1 FROM days WHERE camera = ? LIMIT 1", camera):
            self.change("DELETE FROM cameras WHERE name = ?", camera)

    def unpublished(self) -> dict[str, bool]:
        """By id, whether each is news."""
        return dict(self.query("SELECT * FROM unpublished"))

    def mark_unused(self, paths: Iterable[str]) -> None:
        self.change_many("INSERT OR IGNORE INTO unused VALUES (?)", [(each,) for each in paths])

    def mark_used(self, paths: Iterable[str]) -> None:
        self.change_many("DELETE FROM unused WHERE path = ?", [(each,) for each in paths])

    def unused(self) -> list[str]:
        """Relative to OUT, or absolute. A folder ends in a slash."""
        return [path for (path,) in self.query("SELECT path FROM unused")]

    def mark_published(self) -> None:
        for name in ("unpublished", "unused"):
            self.change(f"DELETE FROM {name}")

    # Recaps of days

    def recaps(self, camera: str, day: str) -> list[Recap]:
        sql = "SELECT path, moments FROM recaps WHERE camera = ? AND day = ? ORDER BY rowid"
        return [
            Recap(path, msgspec.json.decode(each)) for path, each in self.query(sql, camera, day)
        ]

    def all_recaps(self) -> list[tuple[str, str, str]]:
        """Each one's path, camera and day."""
        return self.query("SELECT path, camera, day FROM recaps")

    def put_recap(self, camera: str, day: str, recap: Recap) -> None:
        moments = msgspec.json.encode(recap.moments).decode()
        self.change("REPLACE INTO recaps VALUES (?, ?, ?, ?)", recap.path, camera, day, moments)
        self.mark_used([recap.path])
        self.touch_day(camera, day)

    def remove_recap(self, path: str) -> None:
        self.change("DELETE FROM recaps WHERE path = ?", path)
        self.mark_unused([path])
