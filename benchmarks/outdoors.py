"""Events found and frames of nothing, outdoors, beside DVR-Scan and OpenCV's MOG2."""

import csv
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

import keyreel
import material
from keyreel.core.clock import seconds_in
from measuring import DATA, fresh, main, show

_WIDTH, _LEAST_SHARE, _WARM_UP_S, _SHORTEST_S, _JOINED_S = 320, 0.001, 1.0, 0.3, 1.0


def _keyreel(video: Path) -> list[float]:
    return list(keyreel.summarize(video, fresh("outdoors")).keyframes.time_s)


def _dvr_scan(video: Path) -> list[float]:
    """The middle of each event, at its default settings, with no padding."""
    options = "-so -df 2 -tb 0 -tp 0.5s -q".split()
    command = [material.peer("dvr-scan"), "-i", video, *options]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ends = [seconds_in(each) for each in re.findall(r"\d\d:\d\d:\d\d\.\d+", printed)]
    return np.reshape(ends, (-1, 2)).mean(axis=1).tolist()


def _mog2(video: Path) -> list[float]:
    """The frame with the largest blob in each run of frames that have one. Shadows and specks are dropped."""
    capture, model, areas = cv2.VideoCapture(str(video)), cv2.createBackgroundSubtractorMOG2(), []
    fps = capture.get(cv2.CAP_PROP_FPS)
    while (frame := capture.read()[1]) is not None:
        small = cv2.resize(
            frame, (_WIDTH, _WIDTH * len(frame) // frame.shape[1]), interpolation=cv2.INTER_AREA
        )
        mask = cv2.morphologyEx(
            (model.apply(small) == 255).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))
        )
        areas.append(cv2.connectedComponentsWithStats(mask)[2][1:, 4].max(initial=0) / mask.size)
    shares = np.array(areas)
    active = np.flatnonzero((shares >= _LEAST_SHARE) & (np.arange(len(shares)) >= _WARM_UP_S * fps))
    runs = np.split(active, np.flatnonzero(np.diff(active) > _JOINED_S * fps) + 1)
    return [run[shares[run].argmax()] / fps for run in runs if len(run) >= _SHORTEST_S * fps]


def _scored(folder: Path, frames_of: Callable[[Path], list[float]]) -> np.ndarray:
    with (folder / "segments.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"]]
    totals = np.zeros(4, int)
    for video in sorted(folder.glob("*.mp4")):
        own = [(row["start_s"], row["end_s"]) for row in rows if row["video"] == video.name]
        spans, times = np.array(own, float).reshape(-1, 2), np.array(frames_of(video), float)
        inside = (times >= spans[:, :1]) & (times <= spans[:, 1:])
        totals += len(spans), inside.any(axis=1).sum(), len(times), (~inside.any(axis=0)).sum()
    return totals


def _compare(title: str, folders: list[Path]) -> None:
    tools = {"Keyreel": _keyreel, "DVR-Scan": _dvr_scan, "MOG2": _mog2}
    rows = [[name, *sum(_scored(each, tool) for each in folders)] for name, tool in tools.items()]
    show(title, ["", "events", "found", "frames", "of nothing"], rows)


def scenes(repeats: int) -> None:
    _compare("Real outdoor scenes", [DATA / "scenes"])


def weather(repeats: int) -> None:
    _compare(
        "Drawn weather over real walkers", [material.weather(31 + seed) for seed in range(repeats)]
    )


def ten_second_files(repeats: int) -> None:
    rows = []
    for name in ("scenes", "lobby"):
        pieces = fresh("pieces")
        for video in (DATA / name).glob("*.mp4"):
            material.in_pieces(video, pieces / video.stem)
        counts = (
            len(keyreel.summarize(each, fresh("out")).events) for each in (DATA / name, pieces)
        )
        rows.append([name, *counts])
    show("Events", ["", "whole", "in files of 10 s"], rows)


if __name__ == "__main__":
    main([scenes, weather, ten_second_files])
