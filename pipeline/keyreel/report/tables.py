"""The CSV tables under OUT. Rows are grouped by shard, so unchanged ones are copied, not rebuilt."""

import csv
import io
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import xxhash

from keyreel import files
from keyreel.records import VideoResult
from keyreel.store import sealed
from keyreel.store.ledger import FOLDER

Row = Sequence[object]
Lengths = dict[str, int]
"""Bytes of each shard's rows in one table, in the table's order."""


def _videos(result: VideoResult) -> Iterator[Row]:
    started = result.started.isoformat() if result.started else ""
    yield (
        result.video,
        result.status,
        result.duration_s,
        len(result.keyframes),
        result.message,
        started,
        result.skipped_s,
        result.store,
    )


def _keyframes(result: VideoResult) -> Iterator[Row]:
    for each in result.keyframes:
        yield (
            result.video,
            each.frame,
            each.time_s,
            each.start_s,
            each.end_s,
            each.score,
            each.image,
        )


def _actions(result: VideoResult) -> Iterator[Row]:
    for finding in result.findings or ():
        yield result.video, finding.action, finding.score, str(finding.detected).lower()


def _hits(result: VideoResult) -> Iterator[Row]:
    for action, hit in result.hits:
        yield result.video, action, hit.start_s, hit.end_s, hit.score, hit.image, result.path


TABLES: dict[str, tuple[str, Callable[[VideoResult], Iterator[Row]]]] = {
    "videos": ("video,status,duration_s,keyframes,message,started,skipped_s,store", _videos),
    "keyframes": ("video,frame,time_s,start_s,end_s,score,image", _keyframes),
    "actions": ("video,action,score,detected", _actions),
    "hits": ("video,action,start_s,end_s,score,image,path", _hits),
}


def rows_of(table: str, results: Iterable[VideoResult]) -> Iterator[Row]:
    return (row for result in results for row in TABLES[table][1](result))


def encoded(table: str, results: Iterable[VideoResult]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows_of(table, results))
    return text.getvalue().encode()


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        else cell
    )


class Tables:
    """Writes tables, and knows by their digests which are as it left them."""

    def __init__(self, out: str) -> None:
        self._out, self._path = out, f"{out}/{FOLDER}/tables.json"
        self._ours = sealed.read(self._path, dict[str, dict[str, Lengths]]) or {}

    def write(
        self,
        table: str,
        shards: Sequence[str],
        fresh: dict[str, bytes],
        load: Callable[[str], bytes],
    ) -> None:
        """Write one table from `fresh` rows, the old table's, and `load` for any shard in neither."""
        path, header = f"{self._out}/{table}.csv", TABLES[table][0].encode() + b"\r\n"
        old = files.read(path)
        old_digest = xxhash.xxh3_64_hexdigest(old or b"")
        old_lengths = self._ours.get(table, {}).get(old_digest)
        kept, place = {}, len(header)
        for shard, length in (old_lengths or {}).items():
            kept[shard] = memoryview(old or b"")[place : place + length]
            place += length
        known = kept | fresh
        parts = {shard: known[shard] if shard in known else load(shard) for shard in shards}
        content = b"".join([header, *parts.values()])
        if old and old_lengths is None and old != content:
            # Someone corrected it, perhaps to train on it, or it is not ours at all.
            aside = (
                f"{self._out}/{table}.edited-{time.strftime('%Y%m%d-%H%M%S')}-{old_digest[:4]}.csv"
            )
            files.write(aside, old, durable=True)
            logging.getLogger("keyreel").warning(
                "%s had been edited. Your version is now %s", path, aside
            )
        # Both versions are on record before the swap, so a crash leaves a table that is known.
        lengths = {shard: len(part) for shard, part in parts.items()}
        self._ours[table] = ({} if old_lengths is None else {old_digest: old_lengths}) | {
            xxhash.xxh3_64_hexdigest(content): lengths
        }
        sealed.write(self._path, self._ours)
        if content != old:
            files.write(path, content, durable=True)
