"""The data from which the overview draws its timeline and answers its filters, as scripts under data/.

A browser loads a script from a disk, where it may not fetch. Each holds a few dozen pictures of one
camera's day, already rendered, so that a filter loads only those that it shows.
"""

from collections.abc import Sequence

import msgspec

from keyreel.core import files
from keyreel.core.clock import wall_seconds
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Recording
from keyreel.review import pages, words
from keyreel.review.cards import Card, Part, Ticks
from keyreel.review.moments import Moment

INDEX = "data/index.js"
_PART_MOMENTS, _TICKS = 64, 240
_NO_FOOTAGE, _QUIET, _EVENT, _HIT, _UNUSUAL = ".0123"


def items(found: Sequence[Moment], out: str) -> list[tuple[object, ...]]:
    """As the script wants them."""
    figure = pages.figure_maker(out)
    return [(m.id, *m.span, m.run, m.unusual or 0, m.tags, figure(m)) for m in found]


def write_day(out: str, camera: str, date: str, found: Sequence[Moment]) -> list[Part]:
    """Write a day's parts, and remove any that it no longer has."""
    ordered, parts = sorted(found, key=lambda each: each.span), list[Part]()
    stem = files.slug(f"{camera} {date}")
    for start in range(0, len(ordered), _PART_MOMENTS):
        some, name = ordered[start : start + _PART_MOMENTS], f"{stem}.{len(parts)}"
        content = _script("part", name, items(some, out))
        files.write(f"{out}/data/{name}.js", content)
        parts.append(
            Part(
                name,
                some[0].span[0],
                max(each.span[1] for each in some),
                len(some),
                max(each.run for each in some),
                max(each.unusual or 0 for each in some),
                sorted({tag for each in some for tag in each.tags}),
                fingerprint(content)[:6],
            )
        )
    number = len(parts)
    while files.exists(stale := f"{out}/data/{stem}.{number}.js"):
        files.remove(stale)
        number += 1
    return parts


def ticks(recordings: Sequence[Recording], found: Sequence[Moment]) -> Ticks | None:
    """The footage that began on a day, in equal steps, each with the most notable thing in it."""
    timed = [
        (wall_seconds(r.moment), r.duration_s) for r in recordings if r.started and r.duration_s
    ]
    if not timed:
        return None
    start, end = min(at for at, _ in timed), max(at + length_s for at, length_s in timed)
    marks = [_NO_FOOTAGE] * _TICKS

    def mark(first: float, last: float, kind: str) -> None:
        low, high = (int((each - start) / (end - start) * _TICKS) for each in (first, last))
        for place in range(max(0, low), min(high + 1, _TICKS)):
            marks[place] = max(marks[place], kind)

    for at, length_s in timed:
        mark(at, at + length_s, _QUIET)
    for each in (each for each in found if each.recording.started and each.kind != "frame"):
        mark(*each.span, _UNUSUAL if each.is_unusual else _HIT if each.action else _EVENT)
    return Ticks(start, end, "".join(marks))


def write_index(out: str, cards: Sequence[Card]) -> str:
    """Returns its fingerprint, which keeps a browser from using an older one."""
    ordered = sorted(cards, key=lambda card: (words.natural(card.camera), card.date))
    content = _script("days", [(card.camera, card.ticks, card.parts) for card in ordered])
    if files.read(f"{out}/{INDEX}") != content:
        files.write(f"{out}/{INDEX}", content)
    return fingerprint(content)[:6]


def _script(name: str, *values: object) -> bytes:
    """JSON in a string parses several times faster than the same as code."""
    text = msgspec.json.encode(msgspec.json.encode(values).decode())
    return b"keyreelData.%s(...JSON.parse(%s));\n" % (name.encode(), text)
