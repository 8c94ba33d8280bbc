"""Keyreel beside its peers: whole process, cold store, default settings."""

import contextlib
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keyreel
import material
from measuring import (
    DATA,
    KEYREEL,
    WORK,
    Watch,
    called,
    fresh,
    in_turn,
    main,
    show,
    show_race,
    timed,
)

_DECODE = [sys.executable, Path(__file__).with_name("decode_only.py")]


def _summarize(video: Path, *options: object) -> Watch:
    return timed([*KEYREEL, "summarize", video, "-o", "out", *options])


def _room_model() -> Path:
    path = fresh("model") / "room.model"
    keyreel.actions.train(DATA / "room/segments.csv", path, store=WORK / "store")
    return path


def _race(title: str, video: Path, repeats: int, *peers: str, **more: Callable[[], Watch]) -> None:
    commands = {
        "decoding alone": [*_DECODE, video],
        "DVR-Scan, tuned": [
            material.peer("dvr-scan"),
            "-i",
            video,
            *"-so --thumbnails highscore -df 8 -fs 4".split(),
        ],
    }
    others = {name: lambda name=name: timed(commands[name]) for name in peers}
    show_race(title, in_turn({"Keyreel": lambda: _summarize(video), **more, **others}, repeats))


def clock(repeats: int) -> None:
    video = material.night("vbr", 600, clock=True)
    pieces, model = material.as_recorded(video), _room_model()
    _race(
        "Idle night with a clock, variable rate, 10 minutes of 1080p",
        video,
        repeats,
        "DVR-Scan, tuned",
        in_files_of_10_s=lambda: _summarize(pieces),
        actions_search=lambda: timed([*KEYREEL, "actions", "search", model, video, "-o", "out"]),
    )


def night(repeats: int) -> None:
    _race("The same with no clock", material.night("vbr", 600), repeats, "DVR-Scan, tuned")


def constant_rate(repeats: int) -> None:
    video = material.night("cbr", 600)
    _race(
        "Idle night, constant rate, 10 minutes of 1080p",
        video,
        repeats,
        "decoding alone",
        "DVR-Scan, tuned",
        quick=lambda: _summarize(video, "--quick"),
    )


def busy(repeats: int) -> None:
    _race("Busy 1080p, 5 minutes", material.busy(300), repeats, "decoding alone", "DVR-Scan, tuned")


def against_release(repeats: int) -> None:
    videos = {
        "10 s, busy": material.busy(10),
        "56 s, busy": material.busy(),
        "5 minutes, busy": material.busy(300),
        "Idle night, variable rate": material.night("vbr", 600),
        "Idle night, constant rate": material.night("cbr", 240),
    }
    rows = []
    for title, video in videos.items():
        commands = {"ours": KEYREEL, "0.1.0": material.release()}
        runs = {
            name: partial(timed, [*each, "summarize", video, "-o", "out"])
            for name, each in commands.items()
        }
        ours, old = (each.seconds for each in in_turn(runs, repeats).values())
        rows.append([title, ours, old, ours / old])
    show("One video of 1080p, against 0.1.0", ["", "seconds", "0.1.0", "times 0.1.0"], rows)


def zarr_python(repeats: int) -> None:
    """What the store's own writing and reading of whole chunks saves."""
    through_zarr, rows = [sys.executable, Path(__file__).with_name("with_zarr_python.py")], []
    for name, video in (("busy", material.busy()), ("idle", material.night("vbr", 600))):
        for count in (1, 24):
            folder = material.copies(material.looped(video, 10), count, fresh("segments"))
            runs = {
                n: partial(timed, [*c, "summarize", folder, "-o", "out"])
                for n, c in enumerate((KEYREEL, through_zarr))
            }
            ours, theirs = (each.seconds for each in in_turn(runs, repeats).values())
            rows.append([f"{count} {name}", ours, theirs, theirs / ours])
    show("Files of 10 s at 1080p", ["", "seconds", "through zarr-python", "times ours"], rows)


def scaling(repeats: int) -> None:
    cores = len(os.sched_getaffinity(0))
    video = material.busy(600 if cores > 2 else 300)
    clips = material.copies(material.busy(10), 12 * cores, fresh("clips"))
    cases = {
        video.name: [*KEYREEL, "summarize", video, "-o", "out"],
        f"{12 * cores} clips of 10 s": [*KEYREEL, "summarize", clips, "-o", "out"],
        # Virtual cores that share hardware do not scale even this.
        f"decoding {video.name} alone": [*_DECODE, video],
    }
    counts, rows = sorted({1, min(4, cores), cores}), []
    for title, command in cases.items():
        runs = {n: partial(timed, ["taskset", "-c", f"0-{n - 1}", *command]) for n in counts}
        rows.append([title, *(each.seconds for each in in_turn(runs, repeats).values())])
    show("Seconds, by cores", ["", *counts], rows)


def start_up(repeats: int) -> None:
    clip = material.looped(material.busy(), 10)
    runs = {
        "keyreel --help": lambda: timed([*KEYREEL, "--help"]),
        "10 s of 1080p, start to page": lambda: _summarize(clip),
    }
    show(
        "Start-up",
        ["", "seconds"],
        [[name, each.seconds] for name, each in in_turn(runs, repeats).items()],
    )


def memory(repeats: int) -> None:
    rows = []
    for seconds in (600, 6000):
        found = _summarize(material.looped(material.night("vbr", 600), seconds))
        rows.append(
            [seconds, found.seconds, round(found.total_mb), round(max(found.each_mb.values()))]
        )
    show(
        "Memory against length",
        ["footage, s", "seconds", "peak MB, all", "peak MB, largest process"],
        rows,
    )


def search(repeats: int) -> None:
    model = _room_model()
    command = [*KEYREEL, "actions", "search", model, material.busy(300), "-o", "out"]
    found = in_turn({"": lambda: timed(command)}, repeats)[""]
    show(
        "actions search on 5 minutes of busy 1080p",
        ["seconds", "times real time"],
        [[found.seconds, 300 / found.seconds]],
    )


def _command_cases(model: Path, video: Path, labels: Path) -> dict[str, tuple[list, Callable]]:
    """Each command's arguments and its Python call. Both write to the current folder."""
    actions, explained = keyreel.actions, ["--action", "walk", "-o", "why.jpg", "--store", "s"]
    return {
        "summarize": ([video, "-o", "out"], lambda: keyreel.summarize(video, "out")),
        "run": (["w.toml"], lambda: keyreel.run("w.toml")),
        "actions search": (
            [model, video, "-o", "out"],
            lambda: actions.search(model, video, "out"),
        ),
        "actions explain": (
            [model, video, *explained],
            lambda: actions.explain(model, video, "walk", "why.jpg", store="s"),
        ),
        "evaluate": ([labels], lambda: keyreel.evaluate(labels)),
        "actions train": ([labels, "-o", "m"], lambda: actions.train(labels, "m")),
        "actions evaluate": ([labels], lambda: actions.evaluate(labels)),
    }


def commands(repeats: int) -> None:
    """Every command, from the command line and from Python, beside decoding its footage alone."""
    work, rows = fresh("commands"), []
    model = _room_model()
    header, *segments = (DATA / "room/segments.csv").read_text().splitlines()
    recordings = sorted((DATA / "room").glob("*.mp4"))
    for size, seconds, labelled in (("small", 10, recordings[:2]), ("large", 300, recordings)):
        video, labels = material.busy(seconds), work / f"{size}.csv"
        taught = [
            f"{DATA}/room/{row}"
            for row in segments
            if DATA / "room" / row.split(",")[0] in labelled
        ]
        labels.write_text("\n".join([header, *taught]))
        floors = {
            source: timed([*_DECODE, *videos]).seconds
            for source, videos in ((video, [video]), (labels, labelled))
        }
        workflow = (
            f'out = "out"\nsettle_s = 0\nmodels = ["{model}"]\n[sources.site]\npath = "{video}"\n'
        )
        for name, (arguments, function) in _command_cases(model, video, labels).items():
            found = []
            for from_python in (False, True):
                ((here := fresh("here")) / "w.toml").write_text(workflow)
                with contextlib.chdir(here):
                    command = [*KEYREEL, *name.split(), *arguments]
                    found.append(
                        (called(function) if from_python else timed(command, here)).seconds
                    )
            rows.append(
                [name, size, *found, found[0] / floors[labels if labels in arguments else video]]
            )
    here = fresh("here")
    rows.append(
        [
            "demo",
            "",
            timed([*KEYREEL, "demo", "-o", "d"], here).seconds,
            called(lambda: keyreel.demo(here / "e")).seconds,
        ]
    )
    rows.append(["status", "", timed([*KEYREEL, "status", "d"], here).seconds])
    show(
        "Cold store, one run each",
        ["command", "input", "command line, s", "Python, s", "command line, times decoding alone"],
        sorted(rows, key=lambda row: row[0]),
    )


if __name__ == "__main__":
    main(
        [
            clock,
            night,
            constant_rate,
            busy,
            against_release,
            zarr_python,
            scaling,
            start_up,
            memory,
            search,
            commands,
        ]
    )
