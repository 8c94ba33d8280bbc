"""Every video's latest result, kept so that a night need not read the results of earlier ones.

Results are kept in one JSON file per camera and day, a shard. The catalog says what is current
without opening them; it is written after them, and is rebuilt from them if it is lost.
"""

import time
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from keyreel import files
from keyreel.records import Source, Status, VideoResult
from keyreel.store import sealed

FOLDER = "ledger"


class Recipe(Struct, frozen=True):
    """Fingerprints of what was asked for. None leaves that part of an earlier result as it is."""

    summary: str | None
    actions: str | None


class Entry(Struct, array_like=True, gc=False):
    stamp: str
    summary: str | None
    actions: str | None
    status: Status
    shard: str
    attempts: int
    """Failures in a row that may pass; 0 for any other result."""
    tried: int

    def why_outdated(self, source: Source, recipe: Recipe) -> str:
        """Nothing, if it is the result of this very file and recipe."""
        if self.status == "pending":
            return "was pending"
        if self.stamp != stamp_of(source):
            return "file changed"
        if recipe.summary not in (None, self.summary):
            return "settings changed"
        return "" if recipe.actions in (None, self.actions) else "models changed"


class Record(Struct):
    entry: Entry
    serial: int
    """The commit that last changed it."""
    result: VideoResult


class _Catalog(Struct):
    serial: int = 0
    nightly: bool = False
    shards: dict[str, int] = {}
    """The commit that last changed each."""
    trash: dict[str, int] = {}
    """Files and folders that a commit left unused, to delete once no page shows them."""
    entries: dict[str, Entry] = {}


def stamp_of(source: Source) -> str:
    return files.digest(source.path, source.size, source.modified)


class Ledger:
    def __init__(self, out: str) -> None:
        self.out = out
        self._folder = f"{out}/{FOLDER}"
        self._open: dict[str, dict[str, Record]] = {}
        self._changed: set[str] = set()
        self._stale = False
        self.damaged: list[str] = []
        """Shards whose results were lost."""
        self.catalog = sealed.read(f"{self._folder}/catalog.json", _Catalog) or self._rebuilt()

    @property
    def entries(self) -> dict[str, Entry]:
        return self.catalog.entries

    def records(self, shard: str) -> list[Record]:
        """A shard's records in order of name. Nothing is cached, so all may be read in turn."""
        found = self._open[shard] if shard in self._open else self._read(shard)
        return [found[name] for name in sorted(found)]

    def results(self, names: Iterable[str] | None = None) -> list[VideoResult]:
        wanted = self.entries.keys() if names is None else self.entries.keys() & set(names)
        shards = sorted({self.entries[name].shard for name in wanted})
        return [
            r.result for shard in shards for r in self.records(shard) if r.result.video in wanted
        ]

    def put(self, source: Source, recipe: Recipe, result: VideoResult) -> VideoResult:
        """Record a result. Parts that it lacks are kept from an earlier one for the same file."""
        stamp, attempts = stamp_of(source), int(result.may_pass)
        summary, actions = recipe.summary, recipe.actions
        old = self._take(source.name)
        if old is not None and (old.entry.stamp == stamp or result.status == "pending"):
            attempts += old.entry.attempts * result.may_pass
            kept, done = old.result, old.entry.status in ("ok", "partial")
            if result.summary is None:
                result = replace(result, summary=kept.summary)
                summary = old.entry.summary if summary is None and done else summary
            if result.findings is None:
                result = replace(result, findings=kept.findings)
                actions = old.entry.actions if actions is None and done else actions
            if result.status in ("failed", "pending"):
                result = replace(
                    result, duration_s=kept.duration_s, size=kept.size, started=kept.started
                )
        for path in (*result.files(), page_of(source.name), _stills_of(source.name)):
            self.catalog.trash.pop(path, None)
        self._discard((old.result.files() if old else set()) - result.files())
        shard = f"{result.camera}\n{result.day}"
        entry = Entry(stamp, summary, actions, result.status, shard, attempts, int(time.time()))
        self._editable(shard)[source.name] = Record(entry, self.catalog.serial + 1, result)
        self.entries[source.name] = entry
        return result

    def drop(self, name: str, *, delete_files: bool) -> None:
        if (old := self._take(name)) is not None:
            self._discard(
                [page_of(name), *([_stills_of(name), *old.result.files()] if delete_files else [])]
            )

    def changed_after(self, serial: int) -> list[VideoResult]:
        shards = [shard for shard, at in self.catalog.shards.items() if at > serial]
        return [
            record.result
            for shard in shards
            for record in self.records(shard)
            if record.serial > serial
        ]

    def mark_nightly(self) -> None:
        """A workflow names videos in its own way, so it starts without those of a single call."""
        if not self.catalog.nightly:
            for name in list(self.entries):
                self.drop(name, delete_files=False)
            self.catalog.nightly = self._stale = True

    def forget_trash(self, published: int) -> None:
        self.catalog.trash = {path: at for path, at in self.catalog.trash.items() if at > published}

    def commit(self) -> None:
        if not self._changed and not self._stale:
            return
        self.catalog.serial += 1
        for shard in sorted(self._changed):
            if records := self.records(shard):
                sealed.write(self._path(shard), records, durable=True)
                self.catalog.shards[shard] = self.catalog.serial
            else:
                self.catalog.shards.pop(shard, None)
                files.remove(self._path(shard))
        sealed.write(f"{self._folder}/catalog.json", self.catalog, durable=True)
        self._open, self._changed, self._stale = {}, set(), False

    def _discard(self, paths: Iterable[str]) -> None:
        self.catalog.trash |= dict.fromkeys(paths, self.catalog.serial + 1)

    def _take(self, name: str) -> Record | None:
        if (entry := self.entries.get(name)) is None:
            return None
        record = self._editable(entry.shard).pop(name, None)
        self.entries.pop(name, None)
        return record

    def _editable(self, shard: str) -> dict[str, Record]:
        if shard not in self._open:
            self._open[shard] = self._read(shard) if shard in self.catalog.shards else {}
        self._changed.add(shard)
        return self._open[shard]

    def _path(self, shard: str) -> str:
        return f"{self._folder}/{files.slug(shard)}.shard.json"

    def _read(self, shard: str) -> dict[str, Record]:
        records = sealed.read(self._path(shard), list[Record])
        if records is None:
            # It may be all that is left of footage that was rotated away.
            files.write(f"{self._path(shard)}.damaged", files.read(self._path(shard)) or b"")
            self.damaged.append(self._path(shard))
            # Forgetting these videos makes the next run do again those that still exist.
            lost = [name for name, entry in self.entries.items() if entry.shard == shard]
            for name in lost:
                del self.entries[name]
            self._open[shard] = {}
            self._changed.add(shard)
        # A run that died between a shard and the catalog left records that were never committed.
        found = {record.result.video: record for record in records or ()}
        return {
            name: record
            for name, record in found.items()
            if name in self.entries and self.entries[name].shard == shard
        }

    def _rebuilt(self) -> _Catalog:
        catalog = _Catalog()
        shards = [name for name in files.names_in(self._folder) if name.endswith(".shard.json")]
        for name in shards:
            for record in sealed.read(f"{self._folder}/{name}", list[Record]) or ():
                catalog.entries[record.result.video] = record.entry
                catalog.shards[record.entry.shard] = 0
        # A serial past any that was published makes the pages be written anew.
        catalog.serial, self._stale = (int(time.time()), True) if shards else (0, False)
        catalog.shards = dict.fromkeys(catalog.shards, catalog.serial)
        catalog.nightly = files.exists(f"{self.out}/runs")
        return catalog


def _stills_of(video: str) -> str:
    return f"stills/{files.slug(video)}/"


def page_of(video: str) -> str:
    return f"videos/{files.slug(video)}.html"
