"""Pretrained networks: labels and their cost, actions, and false alarms with and without them."""

import csv
import json
import os
import time
from pathlib import Path

import numpy as np
from sklearn.svm import SVC

import keyreel
import material
from keyreel.core import metrics
from keyreel.sources import labels as label_files
from keyreel.stages.actions import splits, tokens
from keyreel.store import table
from measuring import DATA, WORK, fresh, main, show, watching

_STORE = WORK / "store"
_ACTIONS = {"room": DATA / "room/windows.csv", "hockey": DATA / "hockey/labels.csv"}


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def labels(repeats: int) -> None:
    """An event counts if it lies mostly in a span with a label. The weather clips' drawn cats do not."""
    rows, seconds, count = [], 0.0, 0
    for name, folder in (
        ("scenes", DATA / "scenes"),
        ("lobby", DATA / "lobby"),
        ("weather", material.weather(2)),
    ):
        with watching(os.getpid()) as watch:
            events = keyreel.summarize(folder, out := fresh("labels"), vision=True).events
        seconds += json.loads((out / "summary.json").read_text())["seconds"]["vision"]
        count, pairs = count + len(events), []
        for event in events.itertuples():
            for span in _rows(folder / "segments.csv"):
                truth = "person" if name == "lobby" else span["label"]
                if span["video"] == event.video and (name != "weather" or truth == "person"):
                    shared_s = min(event.end_s, float(span["end_s"])) - max(
                        event.start_s, float(span["start_s"])
                    )
                    if shared_s > (event.end_s - event.start_s) / 2:
                        pairs.append((truth, event.label))
                        break
        right = sum(a == b for a, b in pairs)
        wrong = sum(b not in (a, "other") for a, b in pairs)
        rows.append([name, len(pairs), right, wrong, round(watch.total_mb)])
    show("Labels", ["", "events", "right", "a wrong one of the three", "peak MB, all"], rows)
    print(f"{seconds / count:.2f} core-seconds an event, with the networks loaded three times")


def actions(repeats: int) -> None:
    rows = []
    for name, path in _ACTIONS.items():
        for vision in (False, True):
            means = keyreel.actions.evaluate(path, store=_STORE, vision=vision)["mean"]
            rows.append([name, vision, *(each["mcc"] for each in means.values())])
    show("Mean MCC", ["", "vision", *means], rows)


def _written(path: Path, folder: Path, rows: list[dict[str, str]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["video", "start_s", "end_s", "label", "group"])
        writer.writeheader()
        writer.writerows(row | {"video": folder / row["video"]} for row in rows)
    return path


def false_alarms(repeats: int) -> None:
    """Falls are found by a model that never saw their subject; hits elsewhere, by one that saw all."""
    work, every, rows = fresh("falls"), _rows(DATA / "falls/labels.csv"), []
    others = [
        {"video": path} for name in ("lobby", "scenes") for path in (DATA / name).glob("*.mp4")
    ]
    elsewhere = _written(work / "elsewhere.csv", DATA, others)
    for vision in (False, True):
        found = np.zeros(3, int)
        for subject in [*sorted({row["group"] for row in every}), None]:
            taught = _written(
                work / "taught.csv", DATA / "falls", [r for r in every if r["group"] != subject]
            )
            model = keyreel.actions.train(taught, work / "model", store=_STORE, vision=vision)
            left_out = _written(
                work / "left.csv", DATA / "falls", [r for r in every if r["group"] == subject]
            )
            score = keyreel.actions.score(model, left_out if subject else elsewhere, store=_STORE)
            counts = score["actions"]["falling"]
            found += [counts[name] * bool(subject) for name in ("spans", "found", "false_alarms")]
        rows.append([vision, *found, counts["hits"]])
    show(
        "Trained on falls",
        ["vision", "falls", "found", "false alarms there", "hits in lobby and scenes"],
        rows,
    )


def token_saliency(repeats: int) -> None:
    """The second paper's step on tokens: weigh each sample by its support, and train a second SVM."""
    rows = []
    for name, path in _ACTIONS.items():
        examples, started = label_files.read(path), time.perf_counter()
        keyreel.actions.train(path, fresh("saliency") / "model", store=_STORE, vision=True)
        stored = {
            p.parent.name.rpartition("-")[0]: table.find(str(p)) for p in _STORE.glob("*/tokens")
        }
        sets = [tokens.read(stored[e.source.name.replace(".", "_")], e.span) for e in examples]
        names = sorted({label for each in examples for label in each.labels})
        truth = np.array([[action in each.labels for action in names] for each in examples])
        groups, scores = np.unique([each.group for each in examples], return_inverse=True)[1], []
        for half in splits.halves(groups, truth, 5, 0):
            space = tokens.TokenSpace.fit(
                np.concatenate([s.values for s, own in zip(sets, half, strict=True) if own])
            )
            every = space.features(
                tokens.TokenSet(None, None, np.concatenate([each.values for each in sets]))
            )
            features = np.split(np.hstack(every), np.cumsum([len(each) for each in sets])[:-1])
            for column in (each for each in truth.T if len(set(each[half])) == 2):
                weights, pair = [np.ones(len(each)) for each in sets], []
                for _ in range(2):
                    pooled = np.stack([w @ each for w, each in zip(weights, features, strict=True)])
                    pooled /= np.linalg.norm(pooled, axis=1, keepdims=True) + 1e-9
                    machine = SVC(kernel="linear", C=8, class_weight="balanced").fit(
                        pooled[half], column[half]
                    )
                    decided = machine.decision_function(pooled[~half])
                    pair += [
                        metrics.matthews(column[~half], decided > 0),
                        metrics.average_precision(column[~half], decided),
                    ]
                    weights = [
                        np.abs(each @ machine.coef_[0] + machine.intercept_) for each in features
                    ]
                scores.append(pair)
        rows.append([name, *np.mean(scores, axis=0), time.perf_counter() - started])
    show(
        "Tokens alone", ["", "MCC", "AP", "MCC with saliency", "AP with saliency", "seconds"], rows
    )


if __name__ == "__main__":
    main([labels, actions, false_alarms, token_saliency])
