"""Pretrained networks, with the real weights."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest

import keyreel
from footage import copy_to, write_video
from helpers import assert_events, cli, need, stamps, table, times_of, write_workflow
from keyreel.core.settings import DETECTOR, EMBEDDER
from keyreel.stages.actions import search, tokens
from keyreel.stages.vision.weights import Weights


@pytest.fixture(scope="module")
def networks():
    need(importlib.util.find_spec("transformers"), "the vision extra")
    try:
        return Weights.of(DETECTOR), Weights.of(EMBEDDER)
    except keyreel.KeyreelError:
        need(False, "the pretrained models, from the hub or its cache")


def test_without_the_switch_torch_is_not_imported(clip, tmp_path):
    (tmp_path / "torch.py").write_text("import os; os._exit(9)")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    cli("summarize", clip, "-o", tmp_path / "out", env=environment)
    assert {row["label"] for row in table(tmp_path / "out/events.csv")} == {""}


def test_what_is_missing_is_named_before_any_work(networks, clip, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = ["summarize", clip, "-o", tmp_path / "out", "--vision"]
    assert "not in the model cache" in cli(*command, status=2, env=offline).stderr
    assert (
        "not an object detector"
        in cli(*command, "--detector", networks[1].folder(), status=2).stderr
    )
    assert "has no config.json" in cli(*command, "--embedder", tmp_path, status=2).stderr
    without = "import sys; sys.modules['torch'] = None; from keyreel.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", without, *command], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[vision]'" in done.stderr
    assert not (tmp_path / "out").exists()


def parked_car_behind_a_branch(shared, path):
    with av.open(str(shared / "scenes/tree_and_lorry.mp4")) as video:
        still = next(f for f in video.decode(video=0) if f.time > 20.2).to_ndarray(format="bgr24")
    height, width = still.shape[:2]

    def images():
        for number in range(250):
            image, sway = still.copy(), np.sin(number / 3) * (100 <= number < 150)
            for twig in range(5):
                tip = (
                    int(width * (0.3 + 0.1 * twig + 0.08 * sway)),
                    int(height * (0.3 + 0.03 * twig)),
                )
                cv2.line(image, (width // 2, int(0.7 * height)), tip, (20, 60, 25), 3)
            yield image

    write_video(path, images())


def test_labels_are_added_to_an_output_without_decoding_it_again_and_then_answer_questions(
    networks, shared, tmp_path
):
    for name in ("scenes/deer.mp4", "scenes/tree_and_lorry.mp4", "lobby/lobby.mp4"):
        copy_to(shared / name, tmp_path / "footage" / name.partition("/")[2])
    parked_car_behind_a_branch(shared, tmp_path / "footage/parked.mp4")
    out = tmp_path / "review"
    keyreel.run(write_workflow(tmp_path))
    features = stamps(out, "store/*/f*/**/*")
    events = keyreel.run(
        write_workflow(tmp_path, f'\n[vision]\nembedder = "{networks[1].folder()}"')
    ).events
    assert events.groupby("video").label.agg(set).to_dict() == {
        "site/deer.mp4": {"animal"},
        "site/lobby.mp4": {"person"},
        "site/parked.mp4": {"other"},
        "site/tree_and_lorry.mp4": {"vehicle"},
    }
    assert events.confidence.between(0.5, 1).all()
    assert stamps(out, "store/*/f*/**/*") == features
    assert "decode" not in json.loads((out / "summary.json").read_text())["seconds"]
    people = keyreel.events(out, label="person")
    assert [each["label"] for each in keyreel.events(out, like=people[0]["event"])][:6] == [
        "person"
    ] * 6
    (deer,) = keyreel.open(out)["site/deer.mp4"].events
    cv2.imwrite(str(tmp_path / "seen.png"), cv2.imread(str(out / deer.closeup))[:, ::-1])
    assert keyreel.events(out, like=tmp_path / "seen.png")[0]["event"] == deer.id
    assert (
        len(
            keyreel.run(write_workflow(tmp_path, "\n[summary]\nseed = 1")).events.query(
                "label == 'person'"
            )
        )
        == 6
    )


def test_a_model_with_vision_is_plain_arrays_and_search_explain_and_steering_need_no_flag(
    networks, taught, tmp_path
):
    for name in ("lessons", "waving.model-store"):
        shutil.copytree(taught / name, tmp_path / name)
    header, *rows = (taught / "labels.csv").read_text().splitlines()
    (tmp_path / "labels.csv").write_text(
        "\n".join([header, *(each for each in rows if each[8] in "013")])
    )
    model, video = tmp_path / "waving.model", taught / "archive/entrance/20260504_213000.mp4"
    assert keyreel.actions.train(tmp_path / "labels.csv", model, vision=True).embedder == (
        EMBEDDER,
        networks[1].revision,
    )
    with np.load(model, allow_pickle=False) as content:
        assert content["tokens_0"].any()
    (hit,) = keyreel.actions.search(model, video, out := tmp_path / "out").hits.itertuples()
    assert_events([(hit.start_s + hit.end_s) / 2], [(4.4, 7.6)])
    stored = keyreel.open(out).features(video.name, "tokens")
    moves = stored.box.values.any(axis=1)
    assert 0.3 < moves.mean() < 0.9 and not stored.pooled.values[~moves].any()
    steered = keyreel.summarize(video, out, model=model, action="waving", k=1)
    assert_events(times_of(steered.results[0]), [(4.4, 7.6)])
    assert (
        keyreel.actions.explain(model, video, "waving", tmp_path / "why.jpg", store=out / "store")
        .hits[0]
        .score
        == hit.score
    )


def test_embeddings_give_the_mean_gaussian_kernel_and_samples_evidence_sums_to_the_score():
    values = np.random.default_rng(0).normal(size=(30, tokens.BLOCKS, 4)).astype(np.float16)
    found, space = (
        tokens.TokenSet(np.arange(30.0), np.zeros((30, 4)), values),
        tokens.TokenSpace.fit(values),
    )
    a, b = space.embed([found[:12], found[12:]])
    look = values[:, :2].astype(float)
    look = ((look - look.mean(0)) / np.sqrt(look.var(0).sum(1))[:, None]).reshape(30, -1)
    squares = np.square(look[:, None] - look).sum(2)
    kernel = np.exp(-0.5 * squares / squares.mean())
    assert a[0] @ b[0] == pytest.approx(
        kernel[:12, 12:].sum() / np.sqrt(kernel[:12, :12].sum() * kernel[12:, 12:].sum()), abs=1e-3
    )
    (score,), evidence = search.scan_tokens(
        found, space, space.features(found), b, search.Windows(0, 12, 1, 1), range(1)
    )
    assert (
        score == pytest.approx((a * b).sum(), abs=1e-4) == evidence[:12].sum()
        and not evidence[12:].any()
    )


def test_a_model_of_falls_finds_none_in_footage_unlike_its_examples_and_score_says_so(
    shared, tmp_path
):
    said = cli(
        "actions", "train", shared / "falls/labels.csv", "-o", model := tmp_path / "falls.model"
    ).stdout
    quality = keyreel.actions.load(model).quality["falling"]
    assert "over 4 groups" in said and quality.mcc_range[0] < quality.mcc - 0.15
    rows = [
        f"{shared}/{name}.mp4,,," for name in ("lobby/lobby", "scenes/cars", "scenes/hall_quiet")
    ]
    rows.append(f"{shared}/falls/s1_fall_13.mp4,0.4,2.9,falling")
    (tmp_path / "other.csv").write_text("\n".join(["video,start_s,end_s,label", *rows]))
    found = json.loads(cli("actions", "score", model, tmp_path / "other.csv", "--json").stdout)
    falling = found["actions"]["falling"]
    assert (falling["recall"], falling["precision"], falling["false_alarms_per_hour"]) == (1, 1, 0)
    loosest = falling["trade"][0]
    assert (
        loosest["false_alarms_per_hour"]
        == pytest.approx(loosest["false_alarms"] / found["hours"], rel=0.01)
        != 0
    )
    options = {"store": f"{model}-store"}
    near = keyreel.actions.search(model, shared / "lobby", tmp_path / "out", **options).near_misses
    assert len(near) and near.score.between(-0.3, 0).all()
    hits = keyreel.actions.search(
        model, shared / "lobby", tmp_path / "out", threshold=-0.3, **options
    ).hits
    assert set(near.score) <= set(hits.score)
