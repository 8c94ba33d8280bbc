"""The catalog's record of runs."""

from datetime import datetime
from typing import Any

import msgspec

from keyreel.store.catalog import Catalog

_READING_FIRST = "command IN ('run', 'summarize', 'search') DESC, id DESC"


def begin(catalog: Catalog, command: str, began: datetime, log: str = "") -> int:
    number = int(catalog.query("SELECT coalesce(max(id), 0) + 1 FROM runs")[0][0])
    catalog.change(
        "INSERT INTO runs VALUES (?, ?, ?, ?, NULL)", number, command, began.isoformat(), log
    )
    return number


def finish(catalog: Catalog, number: int, record: str) -> None:
    catalog.change("UPDATE runs SET record = ? WHERE id = ?", record, number)


def last_finished(catalog: Catalog, reading: bool = False) -> tuple[int, dict[str, Any]]:
    """Its id and its record, or 0 and nothing. With `reading`, one that looked for footage, if any did."""
    order = _READING_FIRST if reading else "id DESC"
    found = catalog.query(
        f"SELECT id, record FROM runs WHERE record NOT NULL ORDER BY {order} LIMIT 1"
    )
    return (found[0][0], msgspec.json.decode(found[0][1])) if found else (0, {})


def last_nightly(catalog: Catalog) -> float:
    """When it began, in Unix seconds; 0 if there was none."""
    found = catalog.query("SELECT began FROM runs WHERE command = 'run' ORDER BY id DESC LIMIT 1")
    return datetime.fromisoformat(found[0][0]).timestamp() if found else 0.0


def last_reading(catalog: Catalog) -> tuple[datetime, bool]:
    """When the latest run that looked for footage began, and whether it was a nightly one."""
    ((began, command),) = catalog.query(
        f"SELECT began, command FROM runs ORDER BY {_READING_FIRST} LIMIT 1"
    )
    return datetime.fromisoformat(began), command == "run"


def unfinished_log(catalog: Catalog) -> str | None:
    """The log of the latest run, if that is going on or was stopped."""
    found = catalog.query("SELECT record, log FROM runs ORDER BY id DESC LIMIT 1")
    return found[0][1] if found and found[0][0] is None and found[0][1] else None
