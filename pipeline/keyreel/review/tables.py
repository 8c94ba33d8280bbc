"""The CSV tables under OUT, written from the catalog."""

import csv
import io
import itertools
import logging
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

import xxhash

from keyreel.core import files
from keyreel.store.catalog import Catalog

TABLES = ("videos", "keyframes", "events", "actions", "hits", "near_misses")
MOST_IN_ONE_SET = 500_000
"""Recordings. Past this, writing whole tables would outweigh a night's work, so each day has its own."""
_FORMULA_STARTS = frozenset("=+-@\t\r")


def are_by_day(catalog: Catalog) -> bool:
    return len(catalog) > MOST_IN_ONE_SET or bool(catalog.get("tables by day"))


def write_all(
    catalog: Catalog, out: str, changed_days: Collection[str], commit: Callable[[], None]
) -> None:
    """Write the tables that are missing or out of date. One that was edited is set aside first."""
    has_actions = bool(catalog.query("SELECT 1 FROM findings LIMIT 1"))

    def write(folder: str, day: str | None, is_changed: bool) -> None:
        for table in TABLES:
            is_present = files.exists(f"{out}/{folder}{table}.csv")
            if is_changed if is_present else has_actions or table in TABLES[:3]:
                _write(catalog, out, f"{folder}{table}.csv", *catalog.table(table, day), commit)

    if not are_by_day(catalog):
        write("", None, bool(changed_days))
        return
    is_first = not catalog.get("tables by day")
    for day in sorted({day for _, day in catalog.cards()} if is_first else changed_days):
        write(f"tables/{day}/", day, True)
    if is_first:
        for table in TABLES:
            _set_aside_if_edited(catalog, out, f"{table}.csv", "")
            files.remove(f"{out}/{table}.csv")
        catalog.set("tables by day", True)
        logging.getLogger("keyreel").warning(
            "Past %s recordings, each day has its own tables. They are now under %s/tables/",
            f"{MOST_IN_ONE_SET:,}",
            out,
        )


def _write(
    catalog: Catalog,
    out: str,
    name: str,
    header: list[str],
    blocks: Iterable[list[Any]],
    commit: Callable[[], None],
) -> None:
    running = xxhash.xxh3_64()
    with files.replacing(f"{out}/{name}", durable=True) as file:
        for content in map(encoded, itertools.chain([[header]], blocks)):
            running.update(content)
            file.write(content)
        old = _set_aside_if_edited(catalog, out, name, running.hexdigest())
        # Both versions are on record before the swap, so a crash leaves a table that is known.
        catalog.set(f"hashes of {name}", f"{old} {running.hexdigest()}")
        commit()


def _set_aside_if_edited(catalog: Catalog, out: str, name: str, new_hash: str) -> str:
    """Someone may have corrected it to train on it, or it may hold rows that the catalog lost. Returns its hash."""
    path = f"{out}/{name}"
    if not files.exists(path):
        return ""
    found = files.hash_of(path)
    if found not in (new_hash, *catalog.get(f"hashes of {name}", "").split()):
        aside = (
            f"{path.removesuffix('.csv')}.edited-{time.strftime('%Y%m%d-%H%M%S')}-{found[:4]}.csv"
        )
        files.write(aside, files.read(path) or b"", durable=True)
        logging.getLogger("keyreel").warning(
            "%s was not as Keyreel wrote it. That version is now %s", path, aside
        )
    return found


def encoded(rows: Iterable[Iterable[object]]) -> bytes:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if type(cell) is str and cell[:1] in _FORMULA_STARTS else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode()
