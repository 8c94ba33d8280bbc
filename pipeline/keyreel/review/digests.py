"""Choosing a digest: the unusual, the best hits, and then each kind of the routine before any twice."""

from collections.abc import Sequence
from itertools import chain, groupby, zip_longest

import numpy as np

from keyreel.review import moments
from keyreel.review.moments import Moment
from keyreel.stages.corpus import descriptor, selection
from keyreel.stages.corpus.history import PLAIN
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import Entry, EventIndex, When

_POOL = 4000  # events that are compared: half the oddest, and half spread over time
_HITS_SHARE = 3  # one in so many, at most, unless there is room


def of_time(catalog: Catalog, when: When, count: int) -> tuple[list[Moment], int]:
    """In order of time, with how many events and hits there are in all."""
    index = EventIndex(catalog)
    every = [each for label in (None, *catalog.actions()) for each in index.find(when, label)]
    chosen = choose(catalog, list({each.id: each for each in every}.values()), count)
    return sorted(chosen, key=lambda each: each.span), len(every)


def choose(catalog: Catalog, entries: Sequence[Entry], count: int) -> list[Moment]:
    """The unusual first, then hits, then the rest in order of time."""
    hits = _best_hits(catalog, [each for each in entries if each.action], count)
    events = sorted((each for each in entries if not each.action), key=lambda each: each.began)
    if len(events) > _POOL:
        oddest = sorted(events, key=lambda each: -(each.unusual or 0))[: _POOL // 2]
        events = list(dict.fromkeys([*oddest, *events[:: 2 * len(events) // _POOL]]))
    hits = hits[: max(count // _HITS_SHARE, count - len(events))]
    chosen = moments.of_entries(catalog, _distinct(catalog, events, count - len(hits)))
    odd = sorted(
        (each for each in chosen if each.is_unusual), key=lambda each: -(each.unusual or 0)
    )
    return [
        *odd,
        *hits,
        *sorted((e for e in chosen if not e.is_unusual), key=lambda each: each.span),
    ]


def _best_hits(catalog: Catalog, entries: list[Entry], count: int) -> list[Moment]:
    """Each action's best, in turn."""
    scores = {row["event"]: row["confidence"] for row in EventIndex(catalog).rows(entries)}
    ranked = sorted(entries, key=lambda each: (each.action, -scores.get(each.id, 0)))
    turns = zip_longest(*(list(found) for _, found in groupby(ranked, lambda each: each.action)))
    return moments.of_entries(catalog, list(filter(None, chain.from_iterable(turns)))[:count])


def _distinct(catalog: Catalog, events: list[Entry], count: int) -> list[Entry]:
    if len(events) <= count:
        return events
    index, places = EventIndex(catalog), {each.id: place for place, each in enumerate(events)}
    rows = np.zeros((len(events), descriptor.WIDTH), np.float32)
    for day in {(each.camera, each.day) for each in events}:
        ids, found = descriptor.unpacked(index.descriptors(*day))
        for key, row in zip(ids, found.get(PLAIN, ()), strict=True):
            if key in places:
                rows[places[key]] = row
    # Events with no descriptor differ by when they happened, and by nothing else.
    unknown = np.flatnonzero(~rows.any(axis=1))
    rows[unknown, :2] = np.c_[np.cos(unknown / len(events)), np.sin(unknown / len(events))]
    unusual = np.array([each.unusual or 0 for each in events])
    cameras = np.unique([each.camera for each in events], return_inverse=True)[1]
    return [events[place] for place in selection.digest(rows, unusual, cameras, count)]
