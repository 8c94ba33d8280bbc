"""Opening an output's catalog: its second copy, recovery from damage, and snapshots on S3.

Every change is committed to two files. A seal, written when both are closed, says that they are
as Keyreel left them; a file that differs from it is checked whole before it is believed. SQLite's
rollback journal is used, since write-ahead logging does not work on a network share.
"""

import contextlib
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from keyreel.core import files
from keyreel.core.errors import DamagedCatalogError, KeyreelError
from keyreel.core.records import Recording
from keyreel.store.catalog import Catalog
from keyreel.store.database import sqlite_errors
from keyreel.store.root import check_format

FOLDER = "catalog"
MAIN, COPY, _SEAL = "catalog.sqlite", "copy.sqlite", "seal.json"
_BUSY_S = 600.0  # how long one process waits for another's transaction
_CHECKED_AT_ONCE = 5000  # recordings


class _Seal(msgspec.Struct):
    stamps: dict[str, str] = {}
    recordings: int = 0
    last_number: int = 0


def exists(out: str) -> bool:
    return any(files.exists(f"{out}/{FOLDER}/{name}") for name in (MAIN, COPY, _SEAL))


def create(out: str, fill: Callable[[Catalog], object] = lambda catalog: None) -> None:
    """Write a new catalog, which appears whole or not at all."""
    with _working_folder(out) as folder:
        _build(folder, fill)
        _upload(out, folder)


def read[T](out: str, query: Callable[[Catalog], T]) -> T:
    """Answer from the catalog or, if that is damaged, from its copy. Nothing is written."""
    seal = _read_seal(out)
    with _working_folder(out) as folder:
        names = [MAIN, COPY]
        if not files.is_remote(out):
            names.sort(key=lambda name: _stamp(out, f"{folder}/{name}") != seal.stamps.get(name))
        for name in names:
            _download(out, folder, name)
            if os.path.exists(path := f"{folder}/{name}"):
                with contextlib.suppress(DamagedCatalogError), _opened(path) as catalog:
                    catalog.query("PRAGMA query_only = ON")
                    return query(catalog)
    raise KeyreelError(
        f"The catalog in {out}/{FOLDER} is damaged. Run Keyreel on this output: it recovers what it can."
    )


class OpenCatalog:
    """The catalog of an output whose lock the caller holds."""

    def __init__(self, out: str, folder: str, confirm_lock: Callable[[], None]) -> None:
        self._out, self._folder, self._confirm_lock = out, folder, confirm_lock
        self.notices = _make_sound(out, folder)
        names = [MAIN] if files.is_remote(out) else [MAIN, COPY]
        self.catalog = Catalog(*(_connect(f"{folder}/{name}") for name in names))

    def commit(self) -> None:
        self._confirm_lock()
        self.catalog.commit()
        _upload(self._out, self._folder)

    def seal(self) -> None:
        self.commit()
        count, last = len(self.catalog), _last_number(self.catalog)
        self.catalog.close()
        stamps = {
            name: _stamp(
                self._out, f"{self._folder}/{MAIN if files.is_remote(self._out) else name}"
            )
            for name in (MAIN, COPY)
        }
        files.write(
            f"{self._out}/{FOLDER}/{_SEAL}", msgspec.json.encode(_Seal(stamps, count, last))
        )


@contextlib.contextmanager
def writing(out: str, confirm_lock: Callable[[], None]) -> Iterator[OpenCatalog]:
    """What was not committed is dropped if the block fails."""
    with _working_folder(out) as folder:
        opened = OpenCatalog(out, folder, confirm_lock)
        with contextlib.closing(opened.catalog):
            try:
                yield opened
            except DamagedCatalogError:  # though it was as sealed, so the next opening must check
                seal = msgspec.structs.replace(_read_seal(out), stamps={})
                files.write(f"{out}/{FOLDER}/{_SEAL}", msgspec.json.encode(seal))
                raise
            opened.seal()


def _make_sound(out: str, folder: str) -> list[str]:
    """Leave two equal, sound files in the working folder, and say what had to be done for it."""
    seal, commits = _read_seal(out), {}
    for name in (MAIN, COPY):
        _download(out, folder, name)
        is_sealed = _stamp(out, f"{folder}/{name}") == seal.stamps.get(name)
        if (count := _commits(f"{folder}/{name}", is_sealed)) is not None:
            commits[name] = count
            if is_sealed and files.is_remote(out):
                break
    if not commits:
        return [_salvage(out, folder, seal)]
    best = max(commits, key=commits.__getitem__)
    notices = []
    if MAIN not in commits:
        _set_aside(out, folder, MAIN)
        notices.append(
            f"{out}/{FOLDER}/{MAIN} was damaged or missing. It was restored from its copy, "
            "and no finished run's results are missing. Check the disk."
        )
    other = COPY if best == MAIN else MAIN
    if commits.get(other) != commits[best]:
        copy(f"{folder}/{best}", f"{folder}/{other}")
    return notices


def _commits(path: str, is_sealed: bool) -> int | None:
    """How many commits a file has had, or None if it is missing or damaged."""
    if not os.path.exists(path):
        return None
    try:
        with _opened(path) as catalog:
            if not is_sealed:
                _verify(catalog)
            return int(catalog.get("commits", 0))
    except DamagedCatalogError, ValueError, TypeError:
        return None


def _verify(catalog: Catalog) -> None:
    definitions = "SELECT sql FROM sqlite_master ORDER BY name"
    with contextlib.closing(Catalog.create()) as fresh:
        is_whole = (
            catalog.query("PRAGMA integrity_check") == [("ok",)]
            and catalog.query(definitions) == fresh.query(definitions)
            and not catalog.query(
                "SELECT camera, day FROM recordings EXCEPT SELECT camera, day FROM days"
            )
        )
    starts = range(0, _last_number(catalog) + 1, _CHECKED_AT_ONCE) if is_whole else ()
    readable = sum(
        len(catalog.where("number >= ? AND number < ?", start, start + _CHECKED_AT_ONCE))
        for start in starts
    )
    if not is_whole or readable != len(catalog):
        raise DamagedCatalogError("it is not whole")


def _salvage(out: str, folder: str, seal: _Seal) -> str:
    """Build a catalog of the recordings that can still be read from either file."""
    recovered: set[str] = set()

    def fill(catalog: Catalog) -> None:
        for name in (MAIN, COPY):
            for recording in _readable(f"{folder}/{name}", seal.last_number):
                if recording.folder not in recovered:
                    recovered.add(recording.folder)
                    catalog.put(recording, is_news=False)
            _set_aside(out, folder, name)

    _build(folder, fill)
    pages = {name.removesuffix(".html") for name in files.names_in(f"{out}/videos")}
    missing = max(
        len(set(filter(files.is_slug, pages)) - recovered), seal.recordings - len(recovered)
    )
    return (
        f"The catalog in {out}/{FOLDER} and its copy were both damaged or missing. Recordings recovered: "
        f"{len(recovered):,}; lost: {missing:,}. Lost ones whose footage still exists are read again. Of the "
        "others, the stills, the pages under videos/ and the earlier tables are kept. Check the disk."
    )


def _readable(path: str, last_number: int) -> Iterable[Recording]:
    if not os.path.exists(path):
        return
    with contextlib.suppress(DamagedCatalogError), _opened(path) as catalog:
        catalog.query("PRAGMA writable_schema = ON")  # lets SQLite read a file that is cut short
        with contextlib.suppress(DamagedCatalogError):
            last_number = max(last_number, min(_last_number(catalog), os.path.getsize(path)))
        for number in range(1, last_number + 1):
            with contextlib.suppress(DamagedCatalogError):
                yield from catalog.where("number = ?", number)


def _set_aside(out: str, folder: str, name: str) -> None:
    if os.path.exists(path := f"{folder}/{name}"):
        copy(path, f"{out}/{FOLDER}/{name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")


def _build(folder: str, fill: Callable[[Catalog], object]) -> None:
    files.make_folder(folder, durable=True)
    draft = files.draft_in(folder)
    try:
        with sqlite_errors(), contextlib.closing(Catalog.create(draft)) as catalog:
            fill(catalog)
            catalog.commit()
        for name in (COPY, MAIN):
            copy(draft, f"{folder}/{name}")
    finally:
        files.remove(draft)


def _last_number(catalog: Catalog) -> int:
    return int(catalog.query("SELECT coalesce(max(number), 0) FROM recordings")[0][0])


def _connect(path: str) -> sqlite3.Connection:
    with sqlite_errors():
        return sqlite3.connect(f"{Path(path).as_uri()}?mode=rw", timeout=_BUSY_S, uri=True)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Catalog]:
    with contextlib.closing(Catalog(_connect(path))) as catalog:
        with contextlib.suppress(DamagedCatalogError):
            check_format(path, catalog.query("PRAGMA user_version")[0][0])
        yield catalog


def _read_seal(out: str) -> _Seal:
    try:
        return msgspec.json.decode(files.read(f"{out}/{FOLDER}/{_SEAL}") or b"", type=_Seal)
    except msgspec.DecodeError, UnicodeDecodeError:
        return _Seal()


def _stamp(out: str, path: str) -> str:
    if not os.path.exists(path):
        return ""
    if files.is_remote(out):
        return files.hash_of(path)
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns}"


@contextlib.contextmanager
def _working_folder(out: str) -> Iterator[str]:
    """Where SQLite works: in place on a disk, and on a local snapshot for S3."""
    if files.is_remote(out):
        with tempfile.TemporaryDirectory(prefix="keyreel-") as folder:
            yield folder
    else:
        yield f"{out}/{FOLDER}"


def _download(out: str, folder: str, name: str) -> None:
    if files.is_remote(out):
        with contextlib.suppress(FileNotFoundError):
            copy(f"{out}/{FOLDER}/{name}", f"{folder}/{name}")


def _upload(out: str, folder: str) -> None:
    for name in (MAIN, COPY) if files.is_remote(out) else ():
        copy(f"{folder}/{MAIN}", f"{out}/{FOLDER}/{name}")


def copy(source: str, target: str) -> None:
    with files.open_binary(source) as reading, files.replacing(target, durable=True) as writing:
        shutil.copyfileobj(reading, writing, 8 << 20)
        if not files.is_remote(target):
            files.remove(f"{target}-journal")  # it would be played back into the new file
