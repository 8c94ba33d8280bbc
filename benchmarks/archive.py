"""Cost against the size of the archive: many videos, many earlier results, and long recordings."""

import os
import shutil
import time
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
from distributed import Client

import keyreel
import material
from keyreel.api.output import Output, write_to
from keyreel.core.fingerprint import fingerprint
from matrices import cluster
from measuring import DATA, KEYREEL, fresh, main, show, timed, watching

_WORKFLOW = 'out = "review"\nsettle_s = 0\n[sources.site]\npath = "footage"\n[camera]\nname_time = "%Y%m%d_%H%M%S"\n'


def _site(name: str) -> tuple[Path, Path]:
    folder = fresh(name)
    (folder / "nightly.toml").write_text(_WORKFLOW)
    return folder, Path(shutil.copy(material.short_clip(), folder))


def _night(folder: Path, title: str, command: list[str] = KEYREEL) -> list[object]:
    found = timed([*command, "run", "nightly.toml"], folder)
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
    for count, name, command in (
        (10_000, "0.1.0", material.release()),
        (1000, "Keyreel", KEYREEL),
        (10_000, "Keyreel", KEYREEL),
    ):
        folder, clip = _site("many")
        material.copies(clip, count, folder / "footage")
        rows.append(_night(folder, f"{name}, {count:,} new", command))
    rows.append(_night(folder, "nothing new"))
    material.copies(clip, 10, folder / "footage", first=count)
    rows += [
        _night(folder, "ten new"),
        ["overview usable", _seconds_until_usable(folder / "review/index.html")],
    ]
    show("Videos of 2 s from 40 cameras", ["", "seconds", "client and scheduler, MB"], rows)


def _with_history(earlier: int) -> Path:
    """A site with so many recordings on record. They are copies of a real one, and their footage is gone."""

    def make(folder: Path) -> None:
        material.copies(material.short_clip(), 40, folder / "footage")
        (folder / "nightly.toml").write_text(_WORKFLOW)
        real = keyreel.run(folder / "nightly.toml").results[0]

        def fill(output: Output) -> None:
            for number in range(earlier):
                began = datetime(2026, 1, 1) + timedelta(minutes=5 * (number // 40))
                camera, key = f"site/camera{number % 40:02d}", fingerprint(number)
                name = f"{camera}/{began:%Y%m%d_%H%M%S}.mp4"
                names = {"id": key, "video": name, "camera": camera, "path": f"/footage/{name}"}
                copy = msgspec.structs.replace(
                    real, **names, file="gone", started=began, duration_s=300.0
                )
                output.catalog.put(copy, is_shown=False)
                output.catalog.touch_day(camera, copy.day)
            output.publish([], [], None)

        write_to(str(folder / "review"), None, "fill", fill)

    return material.once(f"history-{earlier}", make)


def long_history(repeats: int) -> None:
    """The sites are kept, since the largest takes a quarter of an hour and 15 GB to make."""
    rows = []
    for earlier in (0, 300_000, 3_000_000):
        folder = _with_history(earlier)
        rows.append(_night(folder, f"{earlier:,} on record, nothing new"))
        present = len(list(folder.glob("footage/*/*")))
        material.copies(material.short_clip(), 400, folder / "footage", first=present)
        rows.append(_night(folder, f"{earlier:,} on record, 400 new"))
    rows.append(["overview usable", _seconds_until_usable(folder / "review/index.html")])
    show(
        "A night's cost against the results on record",
        ["", "seconds", "client and scheduler, MB"],
        rows,
    )


def listing(repeats: int) -> None:
    """A dry run, which lists every file and reads its camera and start."""
    rows = []
    for count in (100_000, 1_000_000):
        folder, _ = _site("listing")
        for number in range(count):
            began = datetime(2026, 1, 1) + timedelta(seconds=10 * (number // 10))
            path = folder / f"footage/{began:%Y-%m-%d/%H}/camera{number % 10}/{began:%M.%S}.mp4"
            if not began.minute and not began.second:
                path.parent.mkdir(parents=True)
            path.touch()
        rows.append([count, timed([*KEYREEL, "run", "nightly.toml", "--dry-run"], folder).seconds])
    show("New files in hour folders", ["files", "seconds"], rows)


def whole_day(repeats: int) -> None:
    """A day of `room`, summarized again from its stored features, on two workers of 1 GB."""
    rows = []
    with cluster("1GB") as local, Client(local) as client:
        workers = list(client.run(os.getpid).values())
        for hours in (2.4, 24):
            video, out = (
                material.looped(DATA / "room/20200626_154313.mp4", round(3600 * hours)),
                fresh("day"),
            )
            keyreel.summarize(video, out, sensitivity=1.01)
            with watching(*workers, children=False) as watch:
                frames = len(keyreel.summarize(video, out).keyframes)
            rows.append(
                [hours, watch.seconds, frames, round(max(watch.each_mb.values(), default=0))]
            )
    show("Summarizing stored features", ["hours", "seconds", "key-frames", "worker MB"], rows)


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
    main([many_videos, long_history, listing, whole_day, storage])
