"""Keyreel beside its peers: whole process, cold store, default settings."""

import sys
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


def _summarize(video: Path, *options: object) -> Watch:
    return timed([*KEYREEL, "summarize", video, "-o", "out", *options])


def _race(title: str, video: Path, repeats: int, *peers: str) -> None:
    commands = {
        "decoding alone": [sys.executable, Path(__file__).with_name("decode_only.py"), video],
        "DVR-Scan, tuned": [
            material.peer("dvr-scan"),
            "-i",
            video,
            *["-so", "--thumbnails", "highscore", "-df", "8", "-fs", "4"],
        ],
        "PySceneDetect": [
            material.peer("scenedetect"),
            "-i",
            video,
            "detect-adaptive",
            "list-scenes",
            "save-images",
        ],
    }
    others = {name: lambda name=name: timed(commands[name]) for name in ("decoding alone", *peers)}
    show_race(title, in_turn({"Keyreel": lambda: _summarize(video), **others}, repeats))


def night(repeats: int) -> None:
    _race(
        "Idle night, variable rate, 10 minutes of 1080p",
        material.night("vbr", 600),
        repeats,
        "DVR-Scan, tuned",
    )


def constant_rate(repeats: int) -> None:
    _race(
        "Idle night, constant rate, 4 minutes of 1080p",
        material.night("cbr", 240),
        repeats,
        "DVR-Scan, tuned",
        "PySceneDetect",
    )


def busy(repeats: int) -> None:
    for seconds in (56, 300):
        _race(
            f"Busy 1080p, {seconds} s",
            material.busy(seconds),
            repeats,
            "DVR-Scan, tuned",
            "PySceneDetect",
        )


def scaling(repeats: int) -> None:
    clips = material.copies(material.looped(material.busy(), 4), 120, fresh("clips"))
    for title, source in (("one 5-minute video", material.busy(300)), ("120 clips of 4 s", clips)):
        runs = {
            f"{count} workers": lambda c=count, s=source: _summarize(s, "--workers", c)
            for count in (2, 1)
        }
        show_race(f"Scaling: {title}", in_turn(runs, repeats))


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
    model = fresh("search") / "room.model"
    keyreel.actions.train(DATA / "room/segments.csv", model, store=WORK / "store")
    command = [*KEYREEL, "actions", "search", model, material.busy(300), "-o", "out"]
    found = in_turn({"": lambda: timed(command)}, repeats)[""]
    show(
        "actions search on 5 minutes of busy 1080p",
        ["seconds", "times real time"],
        [[found.seconds, 300 / found.seconds]],
    )


def commands(repeats: int) -> None:
    """Every other command, from the command line and from Python, on a small and a large input."""
    work, short, long = fresh("commands"), material.looped(material.busy(), 10), material.busy(300)
    model, labels = work / "room.model", DATA / "room/segments.csv"
    keyreel.actions.train(labels, model)
    (few := work / "few.csv").write_text(
        "\n".join(
            [
                "video,start_s,end_s,label,group",
                *(f"{DATA}/room/{row}" for row in labels.read_text().splitlines()[1:30]),
            ]
        )
    )
    rows, here = [], WORK / "runs/here"
    for size, video, table in (("small", short, few), ("large", long, labels)):
        workflow = (
            f'out = "out"\nsettle_s = 0\nmodels = ["{model}"]\n[sources.site]\npath = "{video}"\n'
        )
        cases = {
            "summarize": (
                ["summarize", video, "-o", "out"],
                lambda v=video: keyreel.summarize(v, here / "out"),
            ),
            "evaluate": (
                ["evaluate", table],
                lambda t=table: keyreel.evaluate(t, store=here / "s"),
            ),
            "actions train": (
                ["actions", "train", table, "-o", "m"],
                lambda t=table: keyreel.actions.train(t, here / "m"),
            ),
            "actions evaluate": (
                ["actions", "evaluate", table],
                lambda t=table: keyreel.actions.evaluate(t, store=here / "s"),
            ),
            "actions search": (
                ["actions", "search", model, video, "-o", "out"],
                lambda v=video: keyreel.actions.search(model, v, here / "out"),
            ),
            "actions explain": (
                [
                    "actions",
                    "explain",
                    model,
                    video,
                    "--action",
                    "walk",
                    "-o",
                    "e.jpg",
                    "--store",
                    "s",
                ],
                lambda v=video: keyreel.actions.explain(
                    model, v, "walk", here / "e.jpg", store=here / "s"
                ),
            ),
            "run": (["run", "w.toml"], lambda: keyreel.run(here / "w.toml")),
        }
        for name, (arguments, function) in cases.items():
            seconds = []
            for measure in (
                lambda a=arguments: timed([*KEYREEL, *a], here),
                lambda f=function: called(f),
            ):
                (fresh("here") / "w.toml").write_text(workflow)
                seconds.append(measure().seconds)
            rows.append([name, size, *seconds])
    show(
        "Cold store, one run each",
        ["command", "input", "command line, s", "Python, s"],
        sorted(rows, key=lambda row: row[0]),
    )


if __name__ == "__main__":
    main([night, constant_rate, busy, scaling, start_up, memory, search, commands])
