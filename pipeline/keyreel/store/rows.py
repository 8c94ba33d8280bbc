"""A recording as rows of the catalog's tables, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import xxhash

from keyreel.core import clock
from keyreel.core.errors import DamagedCatalogError
from keyreel.core.records import Event, Finding, Hit, KeyFrame, Recording, Whole

type Row = Sequence[Any]
PARTS = ("events", "keyframes", "findings", "hits")
"""The tables whose rows belong to a recording. Each row begins with its number and a position."""
COLUMNS = tuple(
    "id video camera source path file stamp status message duration_s started skipped_s store run".split()
)
_EVENT = tuple(
    "id start_s end_s frame time_s confidence image closeup label label_confidence look embedder "
    "embedding stays".split()
)
_KEYFRAME = ("frame", "time_s", "start_s", "end_s", "score", "image")
_FINDING = ("action", "score", "detected", "model", "model_fingerprint")
_HIT = ("id", "start_s", "end_s", "score", "peak_s", "image")
_NO_BOX = (None,) * 4
_PLAUSIBLE_AGE_S = 366 * 86_400


def of(recording: Recording) -> tuple[Row, dict[str, list[Row]]]:
    """Its row of `recordings` without the number, and its rows of each part without the first two."""
    details = msgspec.to_builtins(recording)
    # Converting gives every value its declared type, as SQLite will, so that checksums agree.
    recording = msgspec.convert(details, Recording)
    details |= {"duration_s": recording.duration_s, "skipped_s": recording.skipped_s}
    details["started"] = recording.started and recording.started.isoformat()
    if details["summary"]:
        del details["summary"]["keyframes"], details["summary"]["events"]
    details["findings"] = details["findings"] and ()
    findings = recording.findings or ()
    parts: dict[str, list[Row]] = {
        "events": [
            (
                *_values(e, _EVENT),
                *(e.box or _NO_BOX),
                _json(e.track),
                e.whole and _json(e.whole),
                _clock_time(recording, e),
            )
            for e in recording.events
        ],
        "keyframes": [(*_values(k, _KEYFRAME), *(k.box or _NO_BOX)) for k in recording.keyframes],
        "findings": [_values(each, _FINDING) for each in findings],
        "hits": [
            (number, finding.action, *_values(hit, _HIT), _clock_time(recording, hit), is_near)
            for number, finding in enumerate(findings)
            for is_near, hits in enumerate((finding.hits, finding.near_misses))
            for hit in hits
        ],
    }
    parts = {name: list(map(_as_stored, rows)) for name, rows in parts.items()}
    values = [details.pop(name) for name in COLUMNS]
    done, problem = _json(details.pop("done")), details.pop("problem")
    row = _as_stored(
        (
            *values,
            done,
            problem and _json(problem),
            recording.day,
            _dated(recording),
            _json(details),
        )
    )
    return (*row, _checksum(row, parts)), parts


def recording_from(row: Row, parts: Mapping[str, list[Row]]) -> Recording:
    *row, checksum = row
    if _checksum(row, parts) != checksum:
        raise DamagedCatalogError("a row fails its checksum")
    done, problem, _, _, details = row[len(COLUMNS) :]
    values = msgspec.json.decode(details) | dict(zip(COLUMNS, row, strict=False))
    values |= {
        "done": msgspec.json.decode(done),
        "problem": problem and msgspec.json.decode(problem),
    }
    recording = msgspec.convert(values, Recording)
    changes: dict[str, Any] = {}
    if recording.summary is not None:
        events = (
            Event(
                **_named((*each[: len(_EVENT) - 1], bool(each[len(_EVENT) - 1])), _EVENT),
                box=_box(each[len(_EVENT) :]),
                track=tuple(map(tuple, msgspec.json.decode(each[-3]))),
                whole=each[-2] and msgspec.json.decode(each[-2], type=Whole),
            )
            for each in parts["events"]
        )
        keyframes = (
            KeyFrame(**_named(each, _KEYFRAME), box=_box(each[len(_KEYFRAME) :]))
            for each in parts["keyframes"]
        )
        changes["summary"] = msgspec.structs.replace(
            recording.summary, events=tuple(events), keyframes=tuple(keyframes)
        )
    if recording.findings is not None:
        changes["findings"] = tuple(
            Finding(
                **_named((*each[:2], bool(each[2]), *each[3:]), _FINDING),
                hits=_hits(parts["hits"], number, is_near=False),
                near_misses=_hits(parts["hits"], number, is_near=True),
            )
            for number, each in enumerate(parts["findings"])
        )
    return msgspec.structs.replace(recording, **changes)


def _hits(rows: list[Row], finding: int, is_near: bool) -> tuple[Hit, ...]:
    return tuple(
        Hit(**_named(row[2:], _HIT)) for row in rows if (row[0], row[-1]) == (finding, is_near)
    )


def _dated(recording: Recording) -> float:
    """The later of its start and its file's time. If both are long before it was first seen, that."""
    latest = max(clock.unix_time(recording.moment), recording.modified)
    return latest if latest > recording.first_seen - _PLAUSIBLE_AGE_S else recording.first_seen


def _clock_time(recording: Recording, event: Event | Hit) -> str | None:
    moment = clock.after(recording.started, event.start_s, recording.timezone)
    return moment.isoformat(timespec="milliseconds") if moment else None


def _values(record: object, names: Sequence[str]) -> Row:
    return [getattr(record, name) for name in names]


def _named(row: Row, names: Sequence[str]) -> dict[str, Any]:
    return dict(zip(names, row, strict=False))


def _box(row: Row) -> Any:
    return None if row[0] is None else tuple(row[:4])


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _as_stored(row: Row) -> Row:
    """SQLite has no booleans and no negative zero."""
    return [each + 0 if type(each) in (bool, float) else each for each in row]


def _checksum(row: Row, parts: Mapping[str, list[Row]]) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.msgpack.encode([row, *(parts[name] for name in PARTS)]))
