"""Cost against the size of the archive: many videos, many earlier results, and long recordings."""

import os
import shutil
import time
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
from distributed import Client
from keyreel.store.ledger import Recipe

import keyreel
import material
from keyreel.api.output import writing
from keyreel.core.columns import TIMELINE
from keyreel.core.records import Source
from keyreel.core.settings import SummarySettings
from keyreel.core.steps import fetch
from keyreel.engine.runner import Runner
from keyreel.stages.keyframes import methods
from keyreel.stages.motion.activity import Activity
from keyreel.store.matrix import StoredMatrix
from keyreel.store.table import Layout
from matrices import cluster
from measuring import DATA, KEYREEL, fresh, main, show, timed, watching

_WORKFLOW = 'out = "review"\nsettle_s = 0\n[sources.site]\npath = "footage"\n[camera]\nname_time = "%Y%m%d_%H%M%S"\n'


def _site(name: str) -> tuple[Path, Path]:
    folder = fresh(name)
    (folder / "nightly.toml").write_text(_WORKFLOW)
    return folder, Path(shutil.copy(material.short_clip(), folder))


def _night(folder: Path, title: str) -> list[object]:
    found = timed([*KEYREEL, "run", "nightly.toml"], folder)
    return [
        title,
        found.seconds,
        round(found.each_mb[min(found.each_mb)]) if found.each_mb else None,
    ]


def _seconds_until_usable(page: Path) -> float:
    """From asking for the overview until a filter has worked, in headless Chromium."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        tab, started = browser.new_page(), time.perf_counter()
        tab.goto(page.as_uri())
        tab.get_by_label("Camera").select_option(index=2)
        tab.locator("output", has_text="camera days").wait_for()
        return time.perf_counter() - started


def many_videos(repeats: int) -> None:
    rows = []
    for count in (1000, 10_000):
        folder, clip = _site("many")
        material.copies(clip, count, folder / "footage")
        rows.append(_night(folder, f"{count:,} new"))
    rows.append(_night(folder, "nothing new"))
    material.copies(clip, 10, folder / "footage", first=count)
    rows += [
        _night(folder, "ten new"),
        ["overview usable", _seconds_until_usable(folder / "review/index.html")],
    ]
    show("Videos of 2 s from 40 cameras", ["", "seconds", "client and scheduler, MB"], rows)


def long_history(repeats: int) -> None:
    """The earlier results are copies of a real one, put on record directly; their footage is gone."""
    folder, clip = _site("history")
    material.copies(clip, 1, folder / "footage")
    (real,), rows = keyreel.run(folder / "nightly.toml").results, []
    for title, earlier in (("no earlier results", 0), ("300,000 earlier results", 300_000)):
        with writing(folder / "review", None) as output:
            for number in range(earlier):
                began = datetime(2026, 1, 1) + timedelta(minutes=5 * (number // 40))
                name = f"site/camera{number % 40:02d}/{began:%Y%m%d_%H%M%S}.mp4"
                result = msgspec.structs.replace(real, video=name, started=began, duration_s=300.0)
                output.ledger.put(Source(name, name, 1, 0.0), Recipe("", ""), result)
            output.publish([], None)
        rows.append(_night(folder, f"{title}, nothing new"))
        material.copies(clip, 400, folder / "footage", first=1 + earlier)
        rows.append(_night(folder, f"{title}, 400 new"))
    rows.append(["overview usable", _seconds_until_usable(folder / "review/index.html")])
    show(
        "A night's cost against the results on record",
        ["", "seconds", "client and scheduler, MB"],
        rows,
    )
    shutil.rmtree(folder)


def whole_day(repeats: int) -> None:
    """Selection from stored features: those of `room`, repeated to length, on two workers of 1 GB."""
    room = keyreel.summarize(DATA / "room", fresh("room"))
    parts = [room.features(video) for video in room.videos.video]
    real = {
        name: np.concatenate([each[name].values for each in parts])
        for name in ("features", "quality", "state")
    }
    rows = []
    with cluster("1GB") as local, Client(local) as client:
        workers = list(client.run(os.getpid).values())
        for hours in (0.1, 2.4, 24):  # the first only warms the workers
            number = np.arange(round(hours * 18_000))
            values = {name: each[number % len(each)] for name, each in real.items()} | {
                "frame": 5 * number,
                "time": number / 5,
            }
            table = Layout(str(fresh("day")), (*TIMELINE, *Activity.columns), len(number)).save(
                "made", values, None
            )

            def plan(table=table):
                settings = SummarySettings()
                observed = yield from methods.observe(table, np.ones((24, 32), bool), settings)
                return (
                    yield from fetch(
                        (
                            yield from methods.by_events(
                                methods.Selection(StoredMatrix(table), settings, observed=observed)
                            )
                        )
                    )
                )

            with watching(*workers, children=False) as watch:
                choice = Runner(client).run(plan())
            rows.append(
                [
                    hours,
                    watch.seconds,
                    len(choice.rows),
                    round(max(watch.each_mb.values(), default=0)),
                ]
            )
    show("Summarizing stored features", ["hours", "seconds", "key-frames", "worker MB"], rows[1:])


def storage(repeats: int) -> None:
    rows = []
    for name, source in (
        ("room", DATA / "room"),
        ("busy 1080p", material.busy(300)),
        ("idle night", material.night("vbr", 600)),
    ):
        results = keyreel.summarize(source, out := fresh("storage"))
        size = sum(
            path.stat().st_size
            for path in out.rglob("*")
            if path.is_file() and "stills" not in path.parts
        )
        rows.append([name, size / 1e6 / (results.videos.duration_s.sum() / 3600)])
    show("Features and results, stills aside", ["", "MB an hour"], rows)


if __name__ == "__main__":
    main([many_videos, long_history, whole_day, storage])
