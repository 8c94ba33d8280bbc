"""What users have said: marks on events, and verdicts on actions. No run changes these.

They lie in OUT/marks. Each verdict keeps its own few seconds of footage, so verdicts.csv is an
ordinary label file, and still trains a model after the recorder has overwritten the original.
"""

import csv
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from keyreel.core import files
from keyreel.core.errors import KeyreelError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import MARKS, VERDICTS, Recording
from keyreel.review import clips, footage, tables
from keyreel.store.catalog import Catalog
from keyreel.store.lock import locked

_CONTEXT_S = 7.0  # on each side of a span, which its points' context needs
_COLUMNS = ("video", "start_s", "end_s", "label", "group", "judged", "verdict", "event", "from_s")
_changing = threading.Lock()


class Mark(msgspec.Struct, omit_defaults=True):
    recordings: list[str]
    """All that its event lies in."""
    reviewed: bool = False
    starred: bool = False


def read(out: str) -> dict[str, Mark]:
    """By event."""
    path = f"{out}/{MARKS}/marks.json"
    try:
        return msgspec.json.decode(files.read(path) or b"{}", type=dict[str, Mark])
    except msgspec.DecodeError, UnicodeDecodeError:
        raise KeyreelError(
            f"{path} is damaged. Restore it, or remove it to lose the stars."
        ) from None


def starred_recordings(out: str) -> set[str]:
    return {key for mark in read(out).values() if mark.starred for key in mark.recordings}


def put(out: str, event: str, recordings: list[str], changes: dict[str, bool]) -> None:
    with _writing(out):
        found = read(out)
        found[event] = msgspec.structs.replace(found.get(event, Mark(recordings)), **changes)
        kept = {key: each for key, each in found.items() if each.reviewed or each.starred}
        files.write(f"{out}/{MARKS}/marks.json", msgspec.json.encode(kept), durable=True)


def verdicts(out: str) -> list[dict[str, str]]:
    try:
        text = (files.read(f"{out}/{VERDICTS}") or b"").decode("utf-8-sig")
        found = list(csv.DictReader(io.StringIO(text, newline="")))
        if all(list(row) == list(_COLUMNS) for row in found):
            return found
    except UnicodeDecodeError, csv.Error:
        pass
    raise KeyreelError(
        f"{out}/{VERDICTS} was saved in another form. Move it aside, and train on both."
    )


def judge(
    catalog: Catalog,
    out: str,
    recording: Recording,
    span: tuple[float, float],
    action: str,
    verdict: str,
    event: str,
) -> None:
    """`verdict` is "yes" or "no"; anything else takes an earlier one back. A new span has no `event`."""
    event = event or f"{recording.id[:10]}-{fingerprint(action, span)[:8]}"
    name, added = f"{files.slug(recording.video, fingerprint(event))}.mkv", []
    if verdict in ("yes", "no"):
        start_s = max(0, span[0] - _CONTEXT_S)
        pieces = footage.pieces_from(catalog, out, recording, start_s, span[1] + _CONTEXT_S)
        lead_s = span[0] - clips.write(pieces, f"{out}/{MARKS}/{name}", with_audio=False)[0]
        times = round(lead_s, 3), round(lead_s + span[1] - span[0], 3)
        label = action if verdict == "yes" else ""
        added.append((name, *times, label, recording.video, action, verdict, event, span[0]))
    with _writing(out):
        rows = [row.values() for row in verdicts(out) if row["event"] != event]
        files.write(f"{out}/{VERDICTS}", tables.encoded([_COLUMNS, *rows, *added]), durable=True)
    if not added:
        files.remove(f"{out}/{MARKS}/{name}")


@contextmanager
def _writing(out: str) -> Iterator[None]:
    with _changing, locked(f"{out}/{MARKS}"):
        yield
