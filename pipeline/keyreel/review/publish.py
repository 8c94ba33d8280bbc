"""Bringing the pages and tables under OUT up to the catalog, rewriting only what changed."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from keyreel.core import files
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Recording
from keyreel.review import pages, tables
from keyreel.review.alarms import Alarm, alarms
from keyreel.review.cards import LISTED, Card, Counts, card_of, ids_of
from keyreel.review.days import Day
from keyreel.store import root
from keyreel.store.catalog import Catalog

_DAYS_IN_FULL = 120
_VIDEOS_ON_A_CARD = 24
_WORST_FIRST = ("failed", "partial", "pending", "ok")


@dataclass(frozen=True)
class Overview:
    cards: list[Card]
    """The latest day first."""
    counts: Counts
    alarms: list[Alarm]
    problems: list[Recording]
    """The first of `problem_count`, worst first."""
    problem_count: int


def _day(catalog: Catalog, camera: str, date: str) -> Day | None:
    """None if no footage lies in it."""
    day = Day(camera, date, catalog.of_day(camera, date), catalog.beside(camera, date))
    return day if day.timed else None


def overview(catalog: Catalog) -> Overview:
    cards = []
    for (camera, day), text in catalog.cards().items():
        if text is not None:
            cards.append(msgspec.json.decode(text, type=Card))
        elif found := _day(catalog, camera, day):  # a run has changed it and is not done
            cards.append(card_of(found))
    cards.sort(key=lambda card: card.camera)
    cards.sort(key=lambda card: card.date, reverse=True)
    problems = [key for card in cards for key in card.problems][:LISTED]
    return Overview(
        cards,
        Counts.total([card.counts for card in cards]),
        alarms(cards, catalog.last_nightly_run(), catalog.dismissed()),
        sorted(catalog.with_ids(problems), key=lambda each: _WORST_FIRST.index(each.status)),
        sum(card.problem_count for card in cards),
    )


def publish(
    catalog: Catalog, out: str, new: Counts, notices: Sequence[str], commit: Callable[[], None]
) -> Overview:
    """`new` is what this run did; `notices` are troubles that belong to no one video."""
    design = fingerprint(
        [
            path.read_bytes()
            for folder in (pages.TEMPLATES, pages.ASSETS)
            for path in sorted(folder.iterdir())
        ]
    )
    rewrites_all = catalog.get("design") != design or not files.exists(f"{out}/index.html")
    if rewrites_all:
        for asset in pages.ASSETS.iterdir():
            files.write(f"{out}/assets/{asset.name}", asset.read_bytes())
    changed, unpublished = (
        list(catalog.cards()) if rewrites_all else catalog.changed_days(),
        catalog.unpublished(),
    )
    tables.write_all(catalog, out, {day for _, day in changed}, commit)
    for camera, date in [*changed, *_days_beside(catalog, changed)]:
        day = _day(catalog, camera, date)
        videos = day.videos if day else []
        _write_video_pages(out, [each for each in videos if rewrites_all or each.id in unpublished])
        _write_day(catalog, out, camera, date, day)
    whole = overview(catalog)
    for card in (card for card in whole.cards[_DAYS_IN_FULL:] if card.html):
        card.html = ""
        catalog.put_card(card.camera, card.date, msgspec.json.encode(card).decode())
    hit_counts: Counter[str] = Counter()
    for card in whole.cards:
        hit_counts.update(card.hit_counts)
    tables_folder = "tables/" if tables.are_by_day(catalog) else ""
    if changed:
        _write_action_pages(catalog, out, hit_counts, tables_folder)
    page = pages.render(
        "index.html",
        whole=whole,
        new=new,
        since=catalog.last_finished_run()[0],
        hit_counts=hit_counts,
        notices=notices,
        tables=tables_folder,
    ).encode()
    if files.read(f"{out}/index.html") != page:
        files.write(f"{out}/index.html", page)
    for path in catalog.unused():
        (root.remove_group if path.endswith("/") else files.remove)(
            files.under(out, path.rstrip("/"))
        )
    catalog.mark_published()
    catalog.set("design", design)
    return whole


def _days_beside(catalog: Catalog, changed: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Unchanged days whose timelines end at a recording that has changed, as in an outage over midnight."""
    cards, is_changed, found = catalog.cards(), set(changed), {}
    for pair in pairwise(sorted(cards)):
        if pair[0][0] == pair[1][0] and len(others := set(pair) - is_changed) == 1:
            key = others.pop()
            card = msgspec.json.decode(cards[key] or "", type=Card)
            found[key] = card.beside != ids_of(*catalog.beside(*key))
    return [key for key, has_changed in found.items() if has_changed]


def _write_video_pages(out: str, recordings: list[Recording]) -> None:
    def write(recording: Recording) -> None:
        files.write(
            f"{out}/{recording.page}",
            pages.render("video.html", out=out, result=recording).encode(),
        )
        for path in recording.summary.exports if recording.summary else ():
            if path.endswith(".vtt"):
                files.write(f"{out}/{path}", pages.chapters(recording).encode())

    with ThreadPoolExecutor(16 if files.is_remote(out) else 1) as pool:  # S3 is all latency
        list(pool.map(write, recordings))


def _write_day(catalog: Catalog, out: str, camera: str, date: str, day: Day | None) -> None:
    path = pages.day_page(camera, date)
    if day is None:
        catalog.put_card(camera, date, None)
        files.remove(f"{out}/{path}")
        return
    card = card_of(day)
    recaps = [each.path for each in catalog.recaps(camera, date)]
    values = {"out": out, "day": day, "card": card, "recaps": recaps}
    files.write(f"{out}/{path}", pages.render("day.html", **values).encode())
    card.html = pages.render(
        "card.html", root="", listed=len(day.videos) <= _VIDEOS_ON_A_CARD, **values
    )
    catalog.put_card(camera, date, msgspec.json.encode(card).decode())


def _write_action_pages(
    catalog: Catalog, out: str, hit_counts: Counter[str], tables_folder: str
) -> None:
    for action, total in hit_counts.items():
        best = catalog.best_hits(action, LISTED)
        recordings = {each.id: each for each in catalog.with_ids({key for key, _ in best})}
        hits = {hit.id: (each, hit) for each in recordings.values() for _, hit in each.hits}
        page = pages.render(
            "action.html",
            out=out,
            action=action,
            hits=[hits[key] for _, key in best],
            total=total,
            tables=tables_folder,
        )
        files.write(f"{out}/{pages.action_page(action)}", page.encode())
    for action in set(catalog.actions()) - hit_counts.keys():
        files.remove(f"{out}/{pages.action_page(action)}")
    catalog.set("actions", msgspec.json.encode(sorted(hit_counts)).decode())
