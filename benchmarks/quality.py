"""Quality on labelled data, and the speed of the papers' features and of their evaluation."""

import csv
import itertools
import time
from pathlib import Path

import av
import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import keyreel
import material
from keyreel.api.training import TrainingRun
from keyreel.core.picture import Picture
from keyreel.core.settings import ActionSettings, ClusterSettings
from keyreel.core.steps import keep, task
from keyreel.engine.cluster import connect
from keyreel.stages.actions import points
from keyreel.stages.actions.cross_validation import Labels
from keyreel.stages.points.descriptor import InterestPoints
from keyreel.stages.points.layout import ORIGINAL_SCALES
from measuring import DATA, KEYREEL, WORK, called, fresh, main, show, timed

_STORE = WORK / "store"


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _paper_tables(name: str, features: str) -> None:
    found = keyreel.evaluate(DATA / name / "segments.csv", "all", features=features, store=_STORE)[
        "methods"
    ]
    rows = [
        [method, each["ir"], each["ms_per_frame"], each["reconstruction_error"]]
        for method, each in found.items()
    ]
    show(
        f"{name}, {features} features",
        ["method", "IR %", "ms a frame", "reconstruction error"],
        rows,
    )


def keyframes(repeats: int) -> None:
    for name in ("room", "matrices"):
        _paper_tables(name, "activity")


def fisher_keyframes(repeats: int) -> None:
    _paper_tables("room", "fisher")


def _both_ways(video: Path) -> list[int | float]:
    """Events, those found by default and by a full decode, those that only one found, false frames."""
    spans = [(row["start_s"], row["end_s"]) for row in _rows(video.with_suffix(".csv"))]
    events, found, false = np.array(spans, float), [], 0
    for full_decode in (True, False):
        (result,) = keyreel.summarize(video, fresh("night"), full_decode=full_decode).results
        times = np.array([each.time_s for each in result.keyframes])
        inside = (times >= events[:, :1] - 0.01) & (times <= events[:, 1:])
        found.append(inside.any(axis=1))
        false += int((~inside.any(axis=0)).sum())
    full, quick = found
    counts = quick.sum(), full.sum(), (full & ~quick).sum(), (quick & ~full).sum()
    return [len(events), *counts, false, 100 * result.skipped_s / result.duration_s]


def _show_both_ways(title: str, videos: list[Path]) -> None:
    rows = [[video.stem, *_both_ways(video)] for video in videos]
    totals = np.sum([row[1:-1] for row in rows], axis=0)
    header = [
        "",
        "events",
        "found",
        "by full decode",
        "missed",
        "extra",
        "false frames",
        "skipped %",
    ]
    show(title, header, [*rows, ["all", *totals, np.mean([row[-1] for row in rows])]])


def nights(repeats: int) -> None:
    kinds = ("vbr", "libx264"), ("cbr", "libx264"), ("vbr", "libx265")
    videos = [
        material.night(rate, 60, 100 + seed, codec, clock=True)
        for seed in range(repeats)
        for rate, codec in kinds
    ]
    whole = material.night("vbr", 600, clock=True)
    _show_both_ways("Nights of four events, with a clock", [*videos, whole])


def faint_nights(repeats: int) -> None:
    """Both codecs, with and without B-frames, with I-frames 1 to 10 s apart, at three sizes."""
    kinds = list(itertools.product(("libx264", "libx265"), (0, 3), (25, 50, 100, 250)))
    videos = [
        material.faint_night(*kind, (1080, 720, 360, 720, 360)[seed % 5], seed)
        for seed, kind in enumerate(kinds * repeats)
    ]
    _show_both_ways("Nights of small and slow objects", videos)


def actions(repeats: int) -> None:
    for labels in ("room/windows.csv", "hockey/labels.csv"):
        runs = [
            keyreel.actions.evaluate(DATA / labels, store=_STORE, seed=seed)["mean"]
            for seed in range(repeats)
        ]
        rows = [
            [
                variant,
                *(each[variant]["mcc"] for each in runs),
                runs[0][variant]["average_precision"],
            ]
            for variant in runs[0]
        ]
        show(
            labels,
            ["variant", *(f"MCC, seed {seed}" for seed in range(repeats)), "AP, seed 0"],
            rows,
        )


def hits(repeats: int) -> None:
    """Three folds of videos. A hit is right, and a segment found, if they overlap for half the shorter."""
    segments, found = _rows(DATA / "room/segments.csv"), []
    videos = sorted({row["video"] for row in segments})
    for fold in range(3):
        folder = fresh("hits")
        for video in videos:
            (folder / video).symlink_to(DATA / "room" / video)
        taught = [",".join(row.values()) for row in segments if row["video"] not in videos[fold::3]]
        (folder / "labels.csv").write_text("\n".join([",".join(segments[0]), *taught]))
        model = keyreel.actions.train(folder / "labels.csv", folder / "model", store=_STORE)
        results = keyreel.actions.search(
            model, [folder / video for video in videos[fold::3]], folder / "out", store=_STORE
        )
        found += [
            (hit.video, hit.action, hit.start_s, hit.end_s) for hit in results.hits.itertuples()
        ]
    true = [
        (row["video"], row["label"], float(row["start_s"]), float(row["end_s"])) for row in segments
    ]
    agree = np.array(
        [
            [
                a[:2] == b[:2]
                and min(a[3], b[3]) - max(a[2], b[2]) >= min(a[3] - a[2], b[3] - b[2]) / 2
                for b in true
            ]
            for a in found
        ]
    )
    rows = []
    for action in (*sorted({each[1] for each in true}), None):
        ours, theirs = ([action in (None, each[1]) for each in side] for side in (found, true))
        rows.append(
            [
                action or "all",
                sum(theirs),
                sum(ours),
                agree[ours].any(axis=1).sum() / max(1, sum(ours)),
                agree[:, theirs].any(axis=0).mean(),
            ]
        )
    show(
        "Hits in videos left out of training",
        ["action", "segments", "hits", "precision", "recall"],
        rows,
    )


def features(repeats: int) -> None:
    cv2.setNumThreads(1)
    with av.open(str(DATA / "reference/stip/walk-complex.avi")) as video:
        frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)] * 20
    rows = []
    for name, descriptor in (
        ("points at 160x120", InterestPoints()),
        ("the same, with the original's six scales", InterestPoints(ORIGINAL_SCALES)),
    ):
        describer, started = descriptor.start((160, 120)), time.perf_counter()
        with threadpool_limits(1):
            for frame in frames:
                describer.push(Picture((frame,) * 3))
        rows.append([name, round(len(frames) / (time.perf_counter() - started))])
    store, video = fresh("fisher"), DATA / "room/20200626_154313.mp4"
    options = [
        "-o",
        "out",
        "--store",
        store,
        *"--features fisher --method uniform -k 1 --workers 1".split(),
    ]
    timed([*KEYREEL, "summarize", video, *options, "--end-s", 1])  # fits the mixtures
    for seconds in (10, 60):
        found = timed([*KEYREEL, "summarize", video, *options, "--end-s", seconds])
        rows.append(
            [
                f"fisher at 320x240, {seconds} s, whole process",
                round(25 * seconds / found.seconds),
                round(found.total_mb),
            ]
        )
    show("One core", ["", "frames a second", "peak MB"], rows)


def _generated_examples(
    numbers: range, truth: np.ndarray
) -> tuple[tuple[int, points.PointSet], ...]:
    """About 300 points each, a few of which lean towards a pattern of each action that is present."""
    patterns, examples = np.random.default_rng(0).normal(0, 25, (truth.shape[1], 162)), []
    for number in numbers:
        random = np.random.default_rng([1, number])
        count = random.poisson(300)
        action = random.integers(truth.shape[1], size=count)
        descriptors = (
            (random.normal(100, 30, (count, 162)) + patterns[action] * truth[number, action, None])
            .clip(0, 255)
            .astype(np.uint8)
        )
        time_s, pixels = np.sort(random.random(count)) * 12, random.random((count, 2)) * (160, 120)
        examples.append(
            (
                number,
                points.with_context(
                    time_s, pixels, np.full((count, 2), 4, np.float32), descriptors, (0, 12)
                ),
            )
        )
    return tuple(examples)


def protocol(repeats: int) -> None:
    """The paper's size: 48 actions, 3,480 examples, five splits, all four variants and 27 settings."""
    truth = np.random.default_rng(0).random((3480, 48)) < np.geomspace(0.02, 0.6, 48)
    found = {}

    def evaluate() -> None:
        with connect(ClusterSettings(workers=2), light=False) as runner:
            shards = runner.run(
                keep(
                    [
                        task(_generated_examples, range(at, at + 120), truth)
                        for at in range(0, 3480, 120)
                    ]
                )
            )
            labelled = Labels(truth, np.arange(3480) // 4, ActionSettings())
            names = [f"action{n}" for n in range(48)]
            found.update(
                TrainingRun(
                    runner, shards, labelled, names, np.full(3480, 300), np.full(3480, 12)
                ).table()
            )

    watch = called(evaluate)
    show(
        "The whole evaluation",
        ["minutes", "peak MB", "default's MCC"],
        [[watch.seconds / 60, round(watch.total_mb), found["mean"]["default"]["mcc"]]],
    )


if __name__ == "__main__":
    main([keyframes, fisher_keyframes, nights, faint_nights, actions, hits, features, protocol])
