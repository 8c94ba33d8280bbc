"""Bringing the pages and tables under OUT up to the ledger, rewriting only what changed."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgspec

from keyreel import files
from keyreel.records import VideoResult
from keyreel.report import pages, tables
from keyreel.report.cards import (
    LISTED,
    CameraHealth,
    Card,
    Counts,
    RankedHit,
    camera_health,
    card_of,
)
from keyreel.report.days import Day
from keyreel.store import sealed
from keyreel.store.ledger import FOLDER, Ledger, page_of

_DAYS_IN_FULL = 120
_VIDEOS_ON_A_CARD = 24


class _Published(msgspec.Struct):
    serial: int = 0
    design: str = ""
    cards: dict[str, Card] = {}
    actions: list[str] = []


@dataclass(frozen=True)
class Overview:
    counts: Counts
    cameras: list[CameraHealth]
    problems: list[VideoResult]


def _published(out: str) -> _Published:
    return sealed.read(f"{out}/{FOLDER}/published.json", _Published) or _Published()


def overview(out: str, nightly: bool) -> Overview:
    """The state of the archive as it was last published."""
    return _overview(list(_published(out).cards.values()), nightly)


def _overview(cards: list[Card], nightly: bool) -> Overview:
    problems = [
        result
        for card in sorted(cards, key=lambda card: card.date, reverse=True)
        for result in card.problems
    ]
    return Overview(
        Counts.total([card.counts for card in cards]),
        camera_health(cards, nightly),
        problems[:LISTED],
    )


def publish(
    ledger: Ledger, new: Sequence[VideoResult], notices: Sequence[str], day_recaps: bool
) -> Overview:
    """`new` is what this run did; `notices` are troubles that belong to no one video."""
    out, catalog, state = ledger.out, ledger.catalog, _published(ledger.out)
    design = files.digest(
        *(
            path.read_bytes()
            for folder in (pages.TEMPLATES, pages.ASSETS)
            for path in sorted(folder.iterdir())
        ),
        day_recaps,
    )
    since = state.serial if state.design == design and files.exists(f"{out}/index.html") else -1
    changed = [
        shard
        for shard, serial in catalog.shards.items()
        if serial > since or shard not in state.cards
    ]
    gone = {shard: state.cards.pop(shard) for shard in state.cards.keys() - catalog.shards.keys()}
    if since < 0:
        for asset in pages.ASSETS.iterdir():
            files.write(f"{out}/assets/{asset.name}", asset.read_bytes())

    fresh: dict[str, dict[str, bytes]] = {table: {} for table in tables.TABLES}
    for shard in changed:
        records = ledger.records(shard)
        results = [record.result for record in records]
        for table, rows in fresh.items():
            rows[shard] = tables.encoded(table, results)
        if results:
            _write_video_pages(out, [record.result for record in records if record.serial > since])
            serials = {record.result.video: record.serial for record in records}
            state.cards[shard] = _write_day(out, Day(results), serials, day_recaps)
    cards = sorted(state.cards.values(), key=lambda card: card.camera)
    cards.sort(key=lambda card: card.date, reverse=True)
    hits = _best_hits(cards)
    _write_tables(ledger, fresh, bool(changed or gone), bool(hits))
    for card in cards:  # hits far below those on show need not be carried from night to night
        card.best_hits = {
            action: [each for each in ranked if each.hit.score >= hits[action][-1].hit.score]
            for action, ranked in card.best_hits.items()
        }
    for card in cards[_DAYS_IN_FULL:]:
        card.html = ""

    hit_counts: Counter[str] = Counter()
    for card in cards:
        hit_counts.update(card.hit_counts)
    for action, ranked in hits.items():
        _write_if_changed(
            f"{out}/{pages.action_page(action)}",
            pages.render(
                "action.html",
                out=out,
                action=action,
                hits=ranked[:LISTED],
                total=hit_counts[action],
            ),
        )
    whole = _overview(cards, catalog.nightly)
    page = pages.render(
        "index.html",
        cards=cards,
        whole=whole,
        new=Counts.of(new),
        since=state.serial,
        hit_counts=hit_counts,
        notices=notices,
    )
    _write_if_changed(f"{out}/index.html", page)

    unused = [path for path, serial in catalog.trash.items() if serial > state.serial]
    unused += [pages.action_page(action) for action in state.actions if action not in hits]
    unused += [
        path
        for card in gone.values()
        for path in (pages.day_page(card.camera, card.date), day_recap(card.camera, card.date))
    ]
    for path in unused:
        (files.remove_tree if path.endswith("/") else files.remove)(f"{out}/{path}".rstrip("/"))
    if changed or gone or state.serial != catalog.serial:
        sealed.write(
            f"{out}/{FOLDER}/published.json",
            _Published(catalog.serial, design, state.cards, list(hits)),
        )
    return whole


def published_serial(out: str) -> int:
    return _published(out).serial


def day_recap(camera: str, date: str) -> str:
    return f"recaps/{files.slug(f'{camera} {date}')}.day.mp4"


def _write_tables(
    ledger: Ledger, fresh: dict[str, dict[str, bytes]], changed: bool, has_actions: bool
) -> None:
    writer = None
    for table, rows in fresh.items():
        present = files.exists(f"{ledger.out}/{table}.csv")
        if (changed and present) or (
            not present and (has_actions or table in ("videos", "keyframes"))
        ):

            def load(shard: str, table: str = table) -> bytes:
                return tables.encoded(table, (record.result for record in ledger.records(shard)))

            writer = writer or tables.Tables(ledger.out)
            writer.write(table, sorted(ledger.catalog.shards), rows, load)


def _write_video_pages(out: str, results: list[VideoResult]) -> None:
    def write(result: VideoResult) -> None:
        files.write(
            f"{out}/{page_of(result.video)}",
            pages.render("video.html", out=out, result=result).encode(),
        )
        for path in result.summary.exports if result.summary else ():
            if path.endswith(".vtt"):
                files.write(f"{out}/{path}", pages.chapters(result).encode())

    with ThreadPoolExecutor(16 if files.is_remote(out) else 1) as pool:  # S3 is all latency
        list(pool.map(write, results))


def _write_day(out: str, day: Day, serials: dict[str, int], recaps: bool) -> Card:
    card = card_of(day, max(serials.values()))
    recap = day_recap(day.camera, day.date)
    values = {
        "out": out,
        "day": day,
        "card": card,
        "serials": serials,
        "recap": recap if recaps and files.exists(f"{out}/{recap}") else "",
    }
    files.write(
        f"{out}/{pages.day_page(day.camera, day.date)}", pages.render("day.html", **values).encode()
    )
    card.html = pages.render(
        "card.html", root="", listed=len(day.videos) <= _VIDEOS_ON_A_CARD, **values
    )
    return card


def _best_hits(cards: list[Card]) -> dict[str, list[RankedHit]]:
    hits: dict[str, list[RankedHit]] = {}
    for card in cards:
        for action, ranked in card.best_hits.items():
            hits.setdefault(action, []).extend(ranked)
    return {
        action: sorted(hits[action], key=lambda each: -each.hit.score)[: 5 * LISTED]
        for action in sorted(hits)
    }


def _write_if_changed(path: str, page: str) -> None:
    if files.read(path) != page.encode():
        files.write(path, page.encode())
