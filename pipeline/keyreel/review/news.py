"""What is new: all that runs have found since a given one."""

from collections.abc import Sequence
from dataclasses import dataclass

from keyreel.review import moments
from keyreel.review.cards import Card
from keyreel.review.moments import Moment
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import EventIndex

_DAYS_READ = 400  # of cameras, the latest first, when a whole archive is new at once


@dataclass(frozen=True)
class News:
    shown: list[Moment]
    """The unusual first."""
    total: int


def since(
    catalog: Catalog,
    cards: Sequence[Card],
    run: int,
    count: int,
    actions: Sequence[str] | None = None,
) -> News:
    """`cards` has the latest day first. With `actions`, only those actions' hits count."""
    fresh = [card for card in cards if any(part.run > run for part in card.parts)]
    recordings = (
        r for card in fresh[:_DAYS_READ] for r in catalog.with_results(card.camera, card.date, run)
    )
    found = [
        each
        for each in moments.of_recordings(catalog, recordings)
        if each.run > run and (actions is None or each.action in ("", *actions))
    ]
    total = len(found) + sum(
        p.count for card in fresh[_DAYS_READ:] for p in card.parts if p.run > run
    )
    if not found:
        return News([], 0)
    from keyreel.review import digests

    # Key-frames that were asked for by count come before events that have no picture.
    index, pictured = (
        EventIndex(catalog),
        {each.id for each in found if each.image or not each.recording.codec},
    )
    days = {(each.recording.camera, each.recording.day) for each in found}
    entries = [e for day in sorted(days) for e in index.of_day(*day).values() if e.id in pictured]
    shown = digests.choose(catalog, entries, count)
    ids = {each.id for each in shown}
    rest = sorted((each for each in found if each.id not in ids), key=lambda each: not each.image)
    shown += rest[: count - len(shown)]
    first = [each for each in shown if each.is_unusual or each.action]
    return News(
        [*first, *sorted((e for e in shown if not (e.is_unusual or e.action)), key=_in_time)], total
    )


def _in_time(moment: Moment) -> tuple[object, ...]:
    return (
        (0, *moment.span)
        if moment.recording.started
        else (1, moment.recording.video, moment.time_s)
    )
