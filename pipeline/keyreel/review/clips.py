"""Writing a stretch of a camera's footage as one file, packet for packet."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from keyreel.core import files
from keyreel.core.clock import unix_time, wall_seconds
from keyreel.core.errors import KeyreelError, VideoError
from keyreel.review import footage
from keyreel.review.footage import Piece
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import When

FORMATS = {".mp4": "mp4", ".mkv": "matroska", ".mov": "mov", ".ts": "mpegts"}
_GAP_S = 1.5  # names give whole seconds


def write(pieces: Sequence[Piece], path: str, with_audio: bool = True) -> tuple[float, float, str]:
    """Returns where it truly starts in the first recording, its length, and its SHA-256."""
    parts, running = [piece.frames() for piece in pieces], hashlib.sha256()
    kind = FORMATS[path[path.rindex(".") :].lower()]
    stream = pieces[0].video.in_helper("remux:joined", parts, kind, with_audio)
    start_s, length_s = next(stream)
    with files.replacing(path, durable=True) as file:
        for block in stream:
            running.update(block)
            file.write(block)
    return start_s, length_s, running.hexdigest()


def pieces_of(catalog: Catalog, out: str, when: When) -> tuple[list[Piece], list[dict[str, str]]]:
    """The footage of a camera between two times, and the gaps in that."""
    low, high = wall_seconds(when.start), wall_seconds(when.end)
    listed = catalog.query(
        "SELECT id, started, duration_s FROM recordings WHERE camera = ? AND day BETWEEN ? AND ? "
        "AND started NOT NULL AND duration_s ORDER BY file != 'present'",
        when.camera,
        *when.days,
    )
    timed = [(datetime.fromisoformat(started), length_s, key) for key, started, length_s in listed]
    timed = [each for each in timed if low - each[1] < wall_seconds(each[0]) < high]
    pieces, gaps, reach, cause = list[Piece](), list[dict[str, str]](), low, "No recording"

    def note_gap(until: float) -> None:
        if until - reach > _GAP_S:
            first, last = (
                f"{datetime.fromtimestamp(each, UTC):%Y-%m-%d %H:%M:%S}" for each in (reach, until)
            )
            gaps.append({"from": first, "to": last, "cause": cause})

    for recording in catalog.with_ids(
        key for *_, key in sorted(timed, key=lambda each: unix_time(each[0]))
    ):
        start = wall_seconds(recording.moment)
        if pieces and pieces[-1].recording.started == recording.started:
            continue  # a copy of the same footage
        try:
            video = footage.video_of(recording, out)
        except VideoError as error:
            cause = str(error)
            continue
        note_gap(start)
        pieces.append(
            Piece(recording, video, max(0, low - start), min(recording.duration_s, high - start))
        )
        cause = f"Damaged in {recording.video}"
        for first_s, last_s in recording.unread:
            reach = max(low, start + first_s)
            note_gap(min(high, start + last_s))
        reach, cause = start + recording.duration_s, "No recording"
    if not pieces:
        raise KeyreelError(f"{when.camera} has no footage in those times. {cause.rstrip('.')}.")
    note_gap(high)
    return pieces, gaps


class _Record(msgspec.Struct):
    recordings: list[str]


def check_replaceable(catalog: Catalog, out: str, path: str) -> None:
    """An earlier clip may be all that is left of its footage."""
    if not files.exists(path):
        return
    try:
        ids = msgspec.json.decode(files.read(f"{path}.json") or b"", type=_Record).recordings
    except msgspec.DecodeError:
        raise KeyreelError(
            f"{path} exists and is not an earlier clip. Choose another name, or remove it."
        ) from None
    try:
        if len([footage.video_of(each, out) for each in catalog.with_ids(ids)]) == len(ids):
            return
        cause = f"{out} does not know it."
    except VideoError as error:
        cause = str(error)
    raise KeyreelError(
        f"{path} may be all that is left of its footage ({cause}) Choose another name, or remove it."
    )


def export(pieces: Sequence[Piece], gaps: list[dict[str, str]], path: str) -> dict[str, Any]:
    """The clip, and beside it a record of what it is."""
    start_s, length_s, checksum = write(pieces, path)
    first = pieces[0].recording
    record = {
        "file": path,
        "sha256": checksum,
        "camera": first.camera,
        "started": first.started and first.moment_at(start_s).isoformat(timespec="milliseconds"),
        "start_s": round(start_s, 3),
        "duration_s": round(length_s, 3),
        "videos": [each.recording.video for each in pieces],
        "recordings": [each.recording.id for each in pieces],
        "gaps": gaps,
    }
    files.write(f"{path}.json", msgspec.json.format(msgspec.json.encode(record)), durable=True)
    return record
