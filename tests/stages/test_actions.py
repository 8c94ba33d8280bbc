import io
import json
import shutil
import subprocess
import sys
import zipfile

import av
import cv2
import pytest

import keyreel
from footage import copy_to, crossing, write_video
from helpers import assert_events, cli, stamps, table, times_of
from keyreel.sources.labels import read as read_labels

WAVES = {"entrance/20260504_213000.mp4": (4.4, 7.6), "entrance/20260504_213048.mp4": (4.4, 7.8)}
VIDEO = "archive/entrance/20260504_213000.mp4"


@pytest.fixture
def lessons(taught, tmp_path):
    """A copy of the taught site's labelled videos, with their points already stored."""
    for name in ("lessons", "waving.model-store"):
        shutil.copytree(taught / name, tmp_path / name)
    return shutil.copy(taught / "labels.csv", tmp_path)


def test_a_run_finds_each_wave_and_leaves_the_quiet_camera_quiet(taught):
    found = keyreel.open(taught)
    assert found.hits.groupby("video").size().to_dict() == {
        f"site/{camera}/20260504_2130{second}.mp4": 1
        for camera in ("courtyard", "entrance")
        for second in ("00", "48")
    }
    assert (found.hits.end_s - found.hits.start_s).between(1.5, 3.5).all()
    assert found.videos.set_index("video").keyframes.filter(like="storeroom").tolist() == [0, 0, 0]
    rows = table(taught / "actions.csv")
    assert list(rows[0]) == ["video", "action", "score", "detected", "recording", "model"]
    assert (
        [row["detected"] == "true" for row in rows]
        == [float(row["score"]) > 0 for row in rows]
        == found.actions.detected.tolist()
    )


@pytest.mark.parametrize("variant", ["default", "saliency", "tuned"])
def test_train_and_search_with_each_variant(taught, lessons, tmp_path, variant):
    points = stamps(tmp_path, "waving.model-store/*/points/**/*")
    done = cli("actions", "train", lessons, "-o", tmp_path / "waving.model", "--variant", variant)
    assert "Too few examples" in done.stdout
    assert stamps(tmp_path, "waving.model-store/*/points/**/*") == points != {}
    model = keyreel.actions.load(tmp_path / "waving.model")
    assert model.quality["waving"].mcc > 0.7
    assert (model.classifiers["waving"].second is not None) == (variant == "saliency")
    results = keyreel.actions.search(model, taught / "archive/entrance", tmp_path / "out")
    assert results.actions.detected.tolist() == [True, False, True]
    for hit in results.hits.itertuples():
        assert_events([(hit.start_s + hit.end_s) / 2], [WAVES[f"entrance/{hit.video}"]])


def test_search_keeps_the_summary_and_corrected_hits_train_a_model(taught, tmp_path):
    out, footage = tmp_path / "out", taught / "archive"
    frames = keyreel.summarize(footage, out, k=2).keyframes
    assert keyreel.actions.search(taught / "waving.model", footage, out).keyframes.equals(frames)
    corrected = (out / "hits.csv").read_text() + "".join(
        f"entrance/20260504_213024.mp4,,{at},{at + 3},,\n" for at in (1, 6, 14)
    )
    (out / "hits.csv").write_text(corrected)
    both = keyreel.actions.train(
        [taught / "labels.csv", out / "hits.csv"], tmp_path / "both", store=out / "store"
    )
    assert both.quality["waving"].positives == 4 + (taught / "labels.csv").read_text().count(
        "waving"
    )
    quality = keyreel.actions.train(
        out / "hits.csv", tmp_path / "again.model", store=out / "store"
    ).quality["waving"]
    assert (quality.positives, quality.negatives) == (4, 3)
    done = cli("actions", "search", tmp_path / "again.model", footage, "-o", out)
    assert "hits.edited-" in done.stderr
    assert [path.read_text() for path in out.glob("hits.edited-*.csv")] == [corrected]


def test_saved_hits_keep_to_the_videos_that_they_were_found_in(taught, clip, tmp_path):
    copy_to(taught / VIDEO, first := tmp_path / "week1/v.mp4")
    copy_to(clip, tmp_path / "week2/v.mp4", tmp_path / "v.mp4")
    keyreel.actions.search(taught / "waving.model", first.parent, tmp_path / "out")
    saved = tmp_path / "corrected.csv"
    saved.write_text((tmp_path / "out/hits.csv").read_text() + "v.mp4,,1,2\n")
    keyreel.actions.search(taught / "waving.model", tmp_path / "week2", tmp_path / "out")
    assert [example.source.path for example in read_labels(saved)] == [str(first)] * 2
    first.unlink()
    with pytest.raises(keyreel.KeyreelError, match=f"line 2: v.mp4 is no longer at {first}"):
        read_labels(saved)


def test_long_videos_are_searched_in_blocks_with_the_same_result(taught, tmp_path, monkeypatch):
    whole = keyreel.actions.search(taught / "waving.model", taught / VIDEO, tmp_path / "whole").hits
    monkeypatch.setattr("keyreel.stages.actions.tasks._BLOCK_S", 5.0)
    assert keyreel.actions.search(
        taught / "waving.model", taught / VIDEO, tmp_path / "cut"
    ).hits.equals(whole)
    assert len(whole) == 1


def test_explain_draws_warm_evidence_where_the_action_is(taught, tmp_path):
    options = ["--action", "waving", "--store", tmp_path / "store"]
    assert (
        "found at"
        in cli(
            "actions",
            "explain",
            taught / "waving.model",
            taught / VIDEO,
            *options,
            "-o",
            tmp_path / "why.png",
        ).stdout
    )
    cli(
        "actions",
        "explain",
        taught / "waving.model",
        taught / VIDEO,
        *options,
        "-o",
        tmp_path / "why.mp4",
        "--end-s",
        12,
    )
    with av.open(str(tmp_path / "why.mp4")) as video:
        frames = [frame.to_ndarray(format="bgr24").astype(int) for frame in video.decode(video=0)]

    def warmth(image):
        return int(((image[:-72, :, 2] > 230) & (image[:-72, :, 0] < 90)).sum())

    assert len(frames) == 300
    assert warmth(frames[150]) > 100 + 10 * warmth(frames[70])
    assert warmth(cv2.imread(str(tmp_path / "why.png"))) > 100


@pytest.mark.parametrize("method", ["events", "salient-svd"])
def test_a_summary_can_favour_an_action(taught, tmp_path, method):
    (result,) = keyreel.summarize(
        taught / VIDEO, tmp_path, k=1, method=method, model=taught / "waving.model", action="waving"
    ).results
    assert_events(times_of(result), [WAVES[VIDEO.removeprefix("archive/")]])


def test_idle_and_tiny_videos_are_ordinary(taught, tmp_path):
    for name, seconds in (("idle", 12), ("tiny", 0.04)):
        write_video(tmp_path / f"{name}.mp4", crossing([], seconds))
    results = keyreel.actions.search(taught / "waving.model", tmp_path, tmp_path / "out")
    assert results.videos.status.tolist() == ["ok", "ok"] and results.actions.detected.tolist() == [
        False,
        False,
    ]


def test_a_model_loads_and_searches_without_scikit_learn(taught, tmp_path):
    script = (
        "import sys; sys.modules['sklearn'] = None; import keyreel\n"
        f"print(len(keyreel.actions.search({str(taught / 'waving.model')!r}, {str(taught / VIDEO)!r}, 'out').hits))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "1\n"


def test_damaged_newer_and_foreign_models_are_refused(taught, tmp_path):
    content = (taught / "waving.model").read_bytes()
    newer = io.BytesIO()
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": 7}))
    cases = {
        content[:-200]: "damaged",
        content[:900] + b"!" + content[901:]: "damaged",
        b"\x80\x04N.": "another kind",
        newer.getvalue(): "format 7, .* up to 2",
    }
    for content, message in cases.items():
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(keyreel.KeyreelError, match=message):
            keyreel.actions.load(tmp_path / "m")
    assert (
        "did you mean 'waving'"
        in cli(
            "actions",
            "explain",
            taught / "waving.model",
            taught / VIDEO,
            "--action",
            "wavin",
            "-o",
            tmp_path / "x.jpg",
            status=2,
        ).stderr
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.mp4,0,4,fall\ngone.mp4,0,4,", "line 3: there is no video"),
        ("a.mp4,0,4,\nb.mp4,0,4,", "no positive example"),
        ("a.mp4,0,4,fall\nb.mp4,0,4,fall", "'fall' has no negative example"),
        ("a.mp4,0,4,fall\nb.mp4,250,300,", "line 3: the span 250 to 300 s lies outside"),
        ("a.mp4,0,4,fall\nb.mp4,2,300,", "line 3: the span 2 to 300 s lies outside"),
        ("a.mp4,0,1,fall\nb.mp4,9,10,", "Nothing moves"),
    ],
)
def test_labels_that_cannot_teach_are_refused(clip, tmp_path, rows, message):
    copy_to(clip, tmp_path / "a.mp4", tmp_path / "b.mp4")
    (tmp_path / "labels.csv").write_text(f"video,start_s,end_s,label\n{rows}\n")
    with pytest.raises(keyreel.KeyreelError, match=message):
        keyreel.actions.train(tmp_path / "labels.csv", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_two_examples_train_with_a_warning_and_no_other_file_is_overwritten(clip, tmp_path):
    (labels := tmp_path / "labels.csv").write_text(
        f"video,start_s,end_s,label\n{clip},1,4,box\n{clip},8,10,\n"
    )
    quality = keyreel.actions.train(labels, tmp_path / "model").quality["box"]
    assert quality.mcc is None and "Too few examples" in quality.advice
    with pytest.raises(keyreel.KeyreelError, match="is not a Keyreel model"):
        keyreel.actions.train(labels, labels)
    with pytest.raises(keyreel.KeyreelError, match="is not an earlier explanation"):
        keyreel.actions.explain(tmp_path / "model", clip, "box", clip)
