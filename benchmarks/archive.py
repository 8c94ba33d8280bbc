"""Cost against the size of the archive: many videos, many earlier results, and long recordings."""

import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path

from distributed import Client

import keyreel
import material
import sites
from matrices import cluster
from measuring import DATA, KEYREEL, fresh, main, show, timed, watching


def _site(name: str) -> tuple[Path, Path]:
    folder = fresh(name)
    (folder / "nightly.toml").write_text(sites.WORKFLOW)
    return folder, Path(shutil.copy(material.short_clip(), folder))


def _night(folder: Path, title: str, command: list[str] = KEYREEL) -> list[object]:
    found = timed([*command, "run", "nightly.toml"], folder)
    return [
        title,
        found.seconds,
        round(found.each_mb[min(found.each_mb)]) if found.each_mb else None,
    ]


def many_videos(repeats: int) -> None:
    rows = []
    for count, name, command in (
        (10_000, "0.1.0", material.release()),
        (10_000, "Keyreel", KEYREEL),
    ):
        folder, clip = _site("many")
        material.copies(clip, count, folder / "footage")
        rows.append(_night(folder, f"{name}, {count:,} new", command))
    rows.append(_night(folder, "nothing new"))
    material.copies(clip, 10, folder / "footage", first=count)
    rows.append(_night(folder, "ten new"))
    show("Videos of 2 s from 40 cameras", ["", "seconds", "client and scheduler, MB"], rows)


def long_history(repeats: int) -> None:
    """The sites are kept, since the larger takes half an hour and 10 GB to make."""
    rows = []
    for earlier in (0, 3_000_000):
        folder = sites.with_history(earlier)
        rows.append(_night(folder, f"{earlier:,} on record, nothing new"))
        present = len(list(folder.glob("footage/*/*")))
        material.copies(material.short_clip(), 400, folder / "footage", first=present)
        rows.append(_night(folder, f"{earlier:,} on record, 400 new"))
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
    results = keyreel.summarize(
        material.as_recorded(material.night("vbr", 600, clock=True)), out := fresh("storage")
    )
    quiet = [each for each in results.results if not each.events]
    own = [path for path in out.rglob("*") if any(each.folder in str(path) for each in quiet)]
    show(
        "A quiet file of 10 s, its catalog row aside",
        ["files", "inodes", "KB on the disk"],
        [
            [
                len(quiet),
                len(own) / len(quiet),
                sum(p.stat().st_blocks for p in own) * 0.512 / len(quiet),
            ]
        ],
    )


if __name__ == "__main__":
    main([many_videos, long_history, listing, whole_day, storage])
