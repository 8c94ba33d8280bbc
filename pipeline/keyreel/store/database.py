"""The catalog's SQLite connections: queries, changes and commits."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from keyreel.core.errors import DamagedCatalogError
from keyreel.store.rows import Row

_DISK_ERRORS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_READONLY: errno.EROFS,
}


@contextlib.contextmanager
def sqlite_errors() -> Iterator[None]:
    """Tell a failing disk from a damaged file."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError) as error:
        if number := _DISK_ERRORS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
            raise OSError(number, f"the catalog: {error}") from None
        raise DamagedCatalogError(str(error)) from None


class Database:
    """Queries read the first connection. Changes go to all: the others are copies."""

    def __init__(self, *connections: sqlite3.Connection) -> None:
        self._connections = connections
        self._changing = 0

    def commit(self) -> None:
        """Nothing is committed once a change has been cut off half-way, as by a signal."""
        if self._connections[0].in_transaction and not self._changing:
            self.set("commits", self.get("commits", 0) + 1)
            with sqlite_errors(), self.as_one():
                for connection in self._connections:
                    connection.commit()

    @contextlib.contextmanager
    def as_one(self) -> Iterator[None]:
        """Changes that are committed together or not at all."""
        self._changing += 1
        yield
        self._changing -= 1

    @property
    def is_in_memory(self) -> bool:
        return not self.query("PRAGMA database_list")[0][2]

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def query(self, sql: str, *values: object) -> list[Any]:
        with sqlite_errors():
            return self._connections[0].execute(sql, values).fetchall()

    def change(self, sql: str, *values: object) -> None:
        self.change_many(sql, [values])

    def change_many(self, sql: str, all_values: Sequence[Row]) -> None:
        with sqlite_errors(), self.as_one():
            for connection in self._connections if all_values else ():
                connection.executemany(sql, all_values)

    def get(self, key: str, default: Any = None) -> Any:
        found = self.query("SELECT value FROM meta WHERE key = ?", key)
        return found[0][0] if found else default

    def set(self, key: str, value: object) -> None:
        if self.get(key) != value:
            self.change("REPLACE INTO meta VALUES (?, ?)", key, value)
