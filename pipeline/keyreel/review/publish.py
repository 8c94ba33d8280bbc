"""Bringing the pages and tables under OUT up to the catalog, rewriting only what changed."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, pairwise

import msgspec

from keyreel.core import files
from keyreel.core.records import Recording
from keyreel.review import feed, moments, news, pages, tables, words
from keyreel.review.alarms import Alarm, alarms
from keyreel.review.cards import LISTED, Card, Counts, card_of, ids_of
from keyreel.review.days import Day
from keyreel.store import root, runs
from keyreel.store.catalog import Catalog

_DAYS_IN_FULL = 120
_VIDEOS_ON_A_CARD = 24
_NEW_SHOWN, _ON_A_DAY_PAGE = 24, 2000
_natural = functools.lru_cache(maxsize=4096)(words.natural)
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
    cards.sort(key=lambda card: _natural(card.camera))
    cards.sort(key=lambda card: card.date, reverse=True)
    problems = [key for card in cards for key in card.problems][:LISTED]
    return Overview(
        cards,
        Counts.total([card.counts for card in cards]),
        alarms(cards, runs.last_nightly(catalog), catalog.dismissed()),
        sorted(catalog.with_ids(problems), key=lambda each: _WORST_FIRST.index(each.status)),
        sum(card.problem_count for card in cards),
    )


def publish(
    catalog: Catalog, out: str, new: Counts, notices: Sequence[str], commit: Callable[[], None]
) -> Overview:
    """`new` is what this run did; `notices` are troubles that belong to no one video."""
    design = pages.design()
    rewrites_all = catalog.get("design") != design or not files.exists(f"{out}/index.html")
    for path, content in pages.outdated_assets(out).items():
        files.write(path, content)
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
        _write_list_of_days(out, whole.cards)
    _write_overview(
        catalog, out, whole, new=new, hit_counts=hit_counts, notices=notices, tables=tables_folder
    )
    for path in catalog.unused():
        (root.remove_group if path.endswith("/") else files.remove)(
            files.under(out, path.rstrip("/"))
        )
    catalog.mark_published()
    catalog.set("design", design)
    return whole


def _write_overview(catalog: Catalog, out: str, whole: Overview, **values: object) -> None:
    """What is new stays so until a run finds something newer."""
    last = runs.last_finished(catalog)[0]
    if has_news := any(part.run > last for card in whole.cards for part in card.parts):
        catalog.set("new since", last)
    since, (began, is_nightly) = catalog.get("new since", -1), runs.last_reading(catalog)
    page = pages.render(
        "index.html",
        out=out,
        whole=whole,
        news=news.since(catalog, whole.cards, since, _NEW_SHOWN),
        has_news=has_news or since < 0,
        since=since,
        began=began,
        is_nightly=is_nightly,
        cameras=sorted(catalog.cameras(), key=_natural),
        has_labels=bool(catalog.get("embedder")),
        version=feed.write_index(out, whole.cards),
        **values,
    )
    files.write(f"{out}/index.html", page.encode())


def _write_list_of_days(out: str, cards: Sequence[Card]) -> None:
    days = [
        (date, [(card.camera, pages.day_page(card.camera, date)) for card in found])
        for date, found in groupby(cards, lambda card: card.date)
    ]
    if not days:
        files.remove(f"{out}/days/index.html")
        return
    files.write(f"{out}/days/index.html", pages.render("days.html", out=out, days=days).encode())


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
        exports = recording.summary.exports if recording.summary else ()
        for path in (each for each in exports if each.endswith(".vtt")):
            files.write(f"{out}/{path}", pages.chapters(recording).encode())
        hits = [moments.of_hit(recording, *each) for each in recording.hits]
        hits += [moments.of_hit(recording, *each, is_near=True) for each in recording.near_misses]
        frames = [moments.of_frame(recording, each) for each in recording.keyframes]
        page = pages.render(
            "video.html", out=out, result=recording, frames=frames, hits=hits, exports=exports
        )
        files.write(f"{out}/{recording.page}", page.encode())

    with ThreadPoolExecutor(16 if files.is_remote(out) else 1) as pool:  # S3 is all latency
        list(pool.map(write, recordings))


def _write_day(catalog: Catalog, out: str, camera: str, date: str, day: Day | None) -> None:
    path, found = (
        pages.day_page(camera, date),
        moments.of_recordings(catalog, day.videos if day else ()),
    )
    parts = feed.write_day(out, camera, date, found)
    if day is None:
        catalog.put_card(camera, date, None)
        files.remove(f"{out}/{path}")
        return
    card = card_of(day)
    card.parts, card.ticks = parts, feed.ticks(day.videos, found)
    # An event belongs to the day on which it happens, whenever its file began.
    earlier = moments.of_recordings(
        catalog, [day.before] if day.before and day.timed[0] is day.before else []
    )
    shown = [
        m
        for m in (*earlier, *found)
        if not m.recording.started or f"{m.recording.moment_at(m.start_s):%Y-%m-%d}" == date
    ]
    recaps = [each.path for each in catalog.recaps(camera, date)]
    values = {"out": out, "day": day, "card": card, "recaps": recaps}
    files.write(
        f"{out}/{path}",
        pages.render("day.html", shown=shown[:_ON_A_DAY_PAGE], total=len(shown), **values).encode(),
    )
    card.html = pages.render(
        "card.html", root="", listed=len(day.videos) <= _VIDEOS_ON_A_CARD, **values
    )
    catalog.put_card(camera, date, msgspec.json.encode(card).decode())


def _write_action_pages(
    catalog: Catalog, out: str, hit_counts: Counter[str], tables_folder: str
) -> None:
    for action, total in hit_counts.items():
        hits, near = (_best(catalog, action, is_near) for is_near in (False, True))
        values = {"action": action, "hits": hits, "near_misses": near, "total": total}
        page = pages.render("action.html", out=out, tables=tables_folder, **values)
        files.write(f"{out}/{pages.action_page(action)}", page.encode())
    for action in set(catalog.actions()) - hit_counts.keys():
        files.remove(f"{out}/{pages.action_page(action)}")
    catalog.set("actions", msgspec.json.encode(sorted(hit_counts)).decode())


def _best(catalog: Catalog, action: str, is_near: bool) -> list[moments.Moment]:
    best = catalog.best_hits(action, LISTED, is_near)
    found = {
        hit.id: moments.of_hit(each, action, hit, is_near)
        for each in catalog.with_ids({key for key, _ in best})
        for _, hit in (*each.hits, *each.near_misses)
    }
    return [found[key] for _, key in best]
