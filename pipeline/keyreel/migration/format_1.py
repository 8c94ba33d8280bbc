"""Format 1, which 0.1.0 wrote: JSON files under ledger/, one for each folder and day.

Its stills, its stored tables and its models need no change, and stay where they are.
"""

import contextlib
import posixpath
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
import xxhash
from msgspec.structs import replace

from keyreel.core import files
from keyreel.core.clock import zone
from keyreel.core.naming import Naming
from keyreel.core.records import Clock, ClockSource, Event, Problem, Recording, event_id
from keyreel.core.version import STORE_FORMAT
from keyreel.store import runs
from keyreel.store.catalog import Catalog
from keyreel.store.publication import Recap
from keyreel.store.root import check_format

_INDEX = "catalog.json"
_SHARD = ".shard.json"
_RETIRED = msgspec.json.encode({"format": STORE_FORMAT, "checksum": "", "content": None})
"""Stands in place of the index, so that 0.1.0 refuses the output."""


class _Envelope(msgspec.Struct):
    format: int
    checksum: str
    content: msgspec.Raw


def is_at(out: str) -> bool:
    names = files.names_in(f"{out}/ledger")
    if _INDEX not in names:
        return any(name.endswith(_SHARD) for name in names)
    with files.open_binary(f"{out}/ledger/{_INDEX}") as file:
        return file.read(len(_RETIRED) + 1) != _RETIRED


def load(out: str, catalog: Catalog) -> list[str]:
    """Put all its results in an empty catalog. Returns an account of any that cannot be read."""
    index, last_run = _read(f"{out}/ledger/{_INDEX}") or {}, _last_run(out)
    entries = index.get("entries", {})
    nightly = index.get("nightly", "sources" in (last_run.get("settings") or {}))
    store, notices, seen = last_run.get("store") or "store", [], set[str]()
    naming = Naming([name.partition("/")[2] if nightly else name for name in entries])
    for path, records in _shards(out):
        if records is None:
            notices.append(
                f"{path} was damaged, so its results could not be carried over. Videos that still "
                "exist are read again; the stills of the others and the earlier tables are kept."
            )
            continue
        # A run that was killed may have left a video in two shards. The index names the right one.
        recordings = [
            _with_name_read(_recording(each, store, nightly), naming)
            for each in records
            if (name := each["result"]["video"]) not in seen or entries.get(name) == each["entry"]
        ]
        for recording in recordings:
            seen.add(recording.video)
            catalog.put(recording, is_news=False)
        if recordings:
            _carry_day_over(out, _recording(records[0], store, nightly), recordings, catalog)
    if not notices:  # otherwise the tables hold rows that the catalog lacks, and are set aside
        for name, hashes in (_read(f"{out}/ledger/tables.json") or {}).items():
            catalog.set(f"hashes of {name}.csv", " ".join(hashes))
    if last_run:
        run = runs.begin(
            catalog, "run" if nightly else "summarize", datetime.fromisoformat(last_run["began"])
        )
        runs.finish(catalog, run, msgspec.json.encode(last_run).decode())
    return notices


def retire(out: str) -> None:
    """Remove the old records, but for any that could not be read."""
    for path, records in _shards(out):
        if records is not None:
            files.remove(path)
    for name in ("published.json", "tables.json"):
        files.remove(f"{out}/ledger/{name}")
    files.remove_tree(f"{out}/ledger/models")
    files.write(f"{out}/ledger/{_INDEX}", _RETIRED, durable=True)


def _shards(out: str) -> Iterator[tuple[str, Any]]:
    for name in files.names_in(f"{out}/ledger"):
        if name.endswith(_SHARD):
            yield f"{out}/ledger/{name}", _read(f"{out}/ledger/{name}")


def _read(path: str) -> Any:
    """The content of a checksummed file, or None if it is missing or damaged."""
    try:
        envelope = msgspec.json.decode(files.read(path) or b"", type=_Envelope)
    except msgspec.DecodeError, UnicodeDecodeError:
        return None
    check_format(path, envelope.format)
    is_sound = xxhash.xxh3_64_hexdigest(memoryview(envelope.content)) == envelope.checksum
    return msgspec.json.decode(envelope.content) if is_sound else None


def _last_run(out: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        record = msgspec.json.decode(files.read(f"{out}/summary.json") or b"")
        datetime.fromisoformat(record["began"])
        return {name: value for name, value in record.items() if name != "videos"}
    return {}


def _with_name_read(recording: Recording, naming: Naming) -> Recording:
    """It knew no cameras but folders, and no times in names without a pattern."""
    name = recording.video.partition("/")[2] if recording.source else recording.video
    named = naming.of(name, recording.modified, recording.name_time, recording.source)
    if recording.started or not named.start:
        source: ClockSource = (
            "name" if named.fits_pattern else "container" if recording.started else ""
        )
        return replace(recording, camera=named.camera, clock=Clock(source=source))
    started = named.start
    if recording.timezone:
        shown = zone(recording.timezone)
        started = started.astimezone(shown) if started.tzinfo else started.replace(tzinfo=shown)
    return replace(recording, camera=named.camera, started=started, clock=Clock(source="name"))


def _recording(record: dict[str, Any], store: str, nightly: bool) -> Recording:
    old, (*_, attempts, tried) = record["result"], record["entry"]
    name, folder = old["video"], files.slug(old["video"])
    recording = msgspec.convert(old | {"id": folder[-12:], "camera": ""}, Recording)
    problem = None
    if recording.status in ("failed", "pending"):
        problem = Problem(
            message=recording.message,
            pending=recording.status == "pending",
            retryable=old["may_pass"],
            attempts=attempts,
            tried=tried,
        )
    summary, findings = recording.summary, recording.findings
    # It kept no events. The stretch that each key-frame stands for is what is known of them.
    events = tuple(
        Event(
            id=event_id(recording.id, each.frame),
            **{
                n: getattr(each, n) for n in ("start_s", "end_s", "frame", "time_s", "box", "image")
            },
        )
        for each in recording.keyframes
    )
    findings = tuple(
        replace(
            f,
            hits=tuple(replace(h, id=event_id(recording.id, f.action, h.start_s)) for h in f.hits),
        )
        for f in findings or ()
    )
    return replace(
        recording,
        source=name.partition("/")[0] if nightly else "",
        file="unverified" if recording.status == "pending" else "present",
        first_seen=min(float(tried), time.time()),
        folder=folder,
        groups=tuple(
            f"{each}/{recording.store}"
            for each in dict.fromkeys([store, "store"])
            if recording.store
        ),
        summary=summary and replace(summary, events=events),
        findings=findings or None,
        problem=problem,
    )


def _carry_day_over(
    out: str, first: Recording, recordings: list[Recording], catalog: Catalog
) -> None:
    """Its pages and recaps were by folder, which need not be the camera. `first` is as it had it."""
    name = files.slug(f"{posixpath.dirname(first.video)} {first.day}")
    if all(files.slug(f"{each.camera} {each.day}") != name for each in recordings):
        catalog.mark_unused([f"days/{name}.html"])
    if files.exists(f"{out}/recaps/{name}.day.mp4"):
        moments = {
            each.id: [frame.time_s for frame in each.keyframes]
            for each in recordings
            if each.keyframes
        }
        catalog.put_recap(
            recordings[0].camera, recordings[0].day, Recap(f"recaps/{name}.day.mp4", moments)
        )
