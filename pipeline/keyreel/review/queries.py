"""Answering a question about events from the catalog."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, islice

from keyreel.core import regions
from keyreel.core.errors import KeyreelError
from keyreel.core.records import LABELS, Box
from keyreel.core.settings import unknown
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import Entry, EventIndex, When

_AT_ONCE = 500


@dataclass(frozen=True)
class Question:
    when: When
    label: str | None = None
    region: Box | None = None
    like: str | None = None
    by_unusual: bool = False
    limit: int | None = None


def indexed[T](query: Callable[[Catalog], T]) -> Callable[[Catalog], T]:
    """The same query, also for an older output, whose catalog exists in memory alone."""

    def run(catalog: Catalog) -> T:
        if catalog.is_in_memory:
            from keyreel.engine.ranking import rank_changed_days

            rank_changed_days(catalog)
        return query(catalog)

    return run


def answer(catalog: Catalog, out: str, question: Question) -> list[Entry]:
    index, when, label, region = EventIndex(catalog), question.when, question.label, question.region
    _check_label(catalog, label)
    cells = regions.cells_of(region) if region else None
    found: Iterable[Entry]
    if question.like is not None:
        from keyreel.review import similar

        nearest = similar.nearest(index, out, question.like, when)
        found = (
            each
            for some in batched(nearest, _AT_ONCE, strict=False)
            for each in _in_order(index, some, question, cells)
        )
    elif region:
        found = _in_growing_batches(index, question, cells)
    else:
        found = index.find(when, label, by_unusual=question.by_unusual, limit=question.limit)
    return list(islice(_through(index, found, region) if region else found, question.limit))


def _check_label(catalog: Catalog, label: str | None) -> None:
    if label in LABELS and not catalog.get("embedder") and label not in catalog.actions():
        raise KeyreelError(
            "No event has a label. Summarize with --vision, or add [vision] to the workflow."
        )
    if label is not None and label not in (known := [*LABELS, *catalog.actions()]):
        raise KeyreelError(unknown("label", label, known))


def _in_order(
    index: EventIndex, keys: Sequence[tuple[str, str, str]], question: Question, cells: int | None
) -> list[Entry]:
    found = {each.id: each for each in index.find(question.when, question.label, cells, among=keys)}
    return [found[key] for *_, key in keys if key in found]


def _in_growing_batches(
    index: EventIndex, question: Question, cells: int | None
) -> Iterator[Entry]:
    """Cells only say who may have passed, so it is not known how many are needed."""
    done, limit = 0, question.limit and max(_AT_ONCE, 8 * question.limit)
    while True:
        found = index.find(
            question.when, question.label, cells, by_unusual=question.by_unusual, limit=limit
        )
        yield from found[done:]
        if limit is None or len(found) < limit:
            return
        done, limit = limit, 16 * limit


def _through(index: EventIndex, entries: Iterable[Entry], region: Box) -> Iterator[Entry]:
    for some in batched(entries, _AT_ONCE, strict=False):
        tracks = index.tracks(some)
        yield from (
            each for each in some if regions.passes_through(tracks.get(each.id, ()), region)
        )
