import json
import os
import shutil
import subprocess
import sys
import time
from datetime import datetime, timedelta

import pytest
from distributed import Client

import keyreel
from footage import copy_to, crossing, write_video
from helpers import ROOT, cli, stamps, table, write_workflow
from keyreel.api import nightly
from keyreel.core.naming import Naming
from keyreel.core.records import Clock, Recording
from keyreel.engine import clocks

BOOKKEEPING = {
    "catalog": ("catalog.sqlite", "copy.sqlite", "seal.json"),
    "store": (".keyreel-lock",),
}


def done(results):
    return sorted(result.video for result in results.new)


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_only_what_is_new_or_touched_is_done(clip, tmp_path):
    copy_to(clip, *(tmp_path / f"footage/{name}.mp4" for name in ("door/1", "door/2", "yard/1")))
    workflow, out = write_workflow(tmp_path), tmp_path / "review"
    door = "(camera site/door, no start in its name)"
    lines = cli("run", workflow, "--dry-run").stdout.splitlines()
    assert lines[0] == f"process site/door/1.mp4: new {door}"
    assert not out.exists()
    assert len(done(keyreel.run(workflow))) == 3
    before = stamps(out)
    assert done(keyreel.run(workflow)) == []
    assert {path for path, stamp in before.items() if stamps(out)[path] != stamp} <= {
        "index.html",
        "summary.json",
        ".keyreel-lock",
        *(f"{folder}/{name}" for folder, names in BOOKKEEPING.items() for name in names),
    }

    copy_to(clip, tmp_path / "footage/door/3.mp4")
    write_video(tmp_path / "footage/door/1.mp4", crossing([]))
    assert list(nightly.dry_run(workflow))[:2] == [
        f"process site/door/3.mp4: new {door}",
        f"process site/door/1.mp4: file changed {door}",
    ]
    assert done(keyreel.run(workflow)) == ["site/door/1.mp4", "site/door/3.mp4"]
    assert [
        path
        for path, stamp in before.items()
        if ("yard" in path or "door_2_mp4" in path) and stamps(out)[path] != stamp
    ] == []

    features = stamps(out, "store/*/features/**/*")
    write_workflow(tmp_path, '\n[cameras."site/yard"]\nignore = [[0, 0.4, 1, 0.9]]')
    assert next(nightly.dry_run(workflow)).startswith("process site/yard/1.mp4: settings changed (")
    assert done(keyreel.run(workflow)) == ["site/yard/1.mp4"]
    assert stamps(out, "store/*/features/**/*") == features
    assert [row["keyframes"] for row in table(out / "videos.csv")] == ["2", "0", "2", "2", "0"]
    record = json.loads(sorted(out.glob("runs/*.json"))[0].read_text())
    assert (
        record["processed"]["hours"] == pytest.approx(30 / 3600) and record["seconds"]["decode"] > 0
    )
    assert "site/door/1.mp4: ok, 2 key-frames" in sorted(out.glob("runs/*.log"))[0].read_text()
    assert "On record: 5 videos" in cli("status", out).stdout


def test_summary_and_actions_share_one_decode_and_a_new_model_decodes_nothing(
    taught, tmp_path, monkeypatch
):
    from keyreel.video import helper

    copy_to(taught / "archive/entrance/20260504_213000.mp4", tmp_path / "footage/v.mp4")
    shutil.copy(taught / "waving.model", tmp_path / "m")
    decodes = []

    def counted(job, *arguments, stream=helper.stream, **options):
        decodes.extend([[each.name for each in arguments[2]]] if job.endswith(":extract") else [])
        return stream(job, *arguments, **options)

    monkeypatch.setattr(helper, "stream", counted)
    workflow = write_workflow(tmp_path, 'models = ["m"]')
    assert len(keyreel.run(workflow).hits) == 1
    assert decodes == [["activity", "pictures", "points"]]
    summary = stamps(tmp_path, "review/store/*/summary/**/*")
    with open(tmp_path / "m", "ab") as model:
        model.write(b"\0")
    assert ": models changed (" in next(nightly.dry_run(workflow))
    assert len(keyreel.run(workflow).new) == 1
    assert len(decodes) == 1 and stamps(tmp_path, "review/store/*/summary/**/*") == summary
    assert (
        len(keyreel.run(write_workflow(tmp_path)).hits)
        == len(table(tmp_path / "review/hits.csv"))
        == 1
    )


def test_a_file_being_written_is_pending_until_it_settles(clip, tmp_path):
    copy_to(
        clip, *(tmp_path / f"footage/{name}.mp4" for name in ("growing", "temporary", "future"))
    )
    age(tmp_path / "footage/future.mp4", -86_400)
    workflow = write_workflow(tmp_path)
    workflow.write_text(workflow.read_text().replace("settle_s = 0", "settle_s = 3"))
    assert "3 pending" in cli("run", workflow).stdout
    (tmp_path / "footage/temporary.mp4").unlink()
    time.sleep(3.1)
    assert sorted(keyreel.run(workflow).videos[["video", "status"]].values.tolist()) == [
        ["site/future.mp4", "ok"],
        ["site/growing.mp4", "ok"],
        ["site/temporary.mp4", "failed"],
    ]


def test_results_outlive_footage_and_an_unmounted_source_until_they_are_pruned(clip, tmp_path):
    copy_to(clip, *(tmp_path / f"footage/{name}.mp4" for name in ("old", "recent", "kept")))
    for name in ("old", "kept"):
        age(tmp_path / f"footage/{name}.mp4", 40 * 86_400)
    out = tmp_path / "review"
    keyreel.run(write_workflow(tmp_path))
    tables = (out / "keyframes.csv").read_bytes()
    for name in ("old", "recent"):
        (tmp_path / f"footage/{name}.mp4").unlink()
    keyreel.run(write_workflow(tmp_path))
    workflow = write_workflow(tmp_path, "prune_after_days = 30")
    (tmp_path / "footage").rename(tmp_path / "away")
    assert "earlier results are kept" in cli("run", workflow, status=1).stderr
    (tmp_path / "footage").mkdir()
    assert "Is it mounted?" in cli("run", workflow, status=1).stderr
    assert (out / "keyframes.csv").read_bytes() == tables
    (tmp_path / "away").replace(tmp_path / "footage")
    assert sorted(keyreel.run(workflow).videos.video) == ["site/kept.mp4", "site/recent.mp4"]
    assert list(out.glob("*/*old_mp4*")) == [] and len(list(out.glob("*/*recent_mp4*"))) == 3


def test_only_a_new_failure_fails_the_run_and_a_lasting_one_stops_costing_time(
    clip, tmp_path, monkeypatch
):
    from keyreel.core.errors import DecoderError
    from keyreel.engine import opening

    copy_to(clip, tmp_path / "footage/flaky.mp4")
    (tmp_path / "footage/text.mp4").write_text("not a video")
    workflow = write_workflow(tmp_path)

    def probed(job, *more, probe=opening._open_video):
        if "flaky" in job.source.name:
            raise DecoderError("The decoder crashed.")
        return probe(job, *more)

    with monkeypatch.context() as patch:
        patch.setattr(opening, "_open_video", probed)
        runs = [keyreel.run(workflow) for _ in range(4)]
    assert [(len(each.new), len(each.problems)) for each in runs] == [
        (2, 2),
        (1, 0),
        (1, 0),
        (0, 0),
    ]
    monkeypatch.setattr("keyreel.engine.due._DAY_S", 0)
    assert [(each.video, each.status) for each in keyreel.run(workflow).new] == [
        ("site/flaky.mp4", "ok")
    ]


def test_a_lost_catalog_and_lost_tables_are_rebuilt_from_the_records(clip, tmp_path):
    copy_to(clip, tmp_path / "footage/a/1.mp4", tmp_path / "footage/b/1.mp4")
    workflow, out = write_workflow(tmp_path), tmp_path / "review"
    keyreel.run(workflow)
    tables = (out / "keyframes.csv").read_bytes()
    (tmp_path / "footage/a/1.mp4").unlink()
    (out / "catalog/catalog.sqlite").unlink()
    for name in ("keyframes.csv", "index.html"):
        (out / name).unlink()
    assert done(keyreel.run(workflow)) == []
    assert (out / "keyframes.csv").read_bytes() == tables and "1.mp4" in (
        out / "index.html"
    ).read_text()


def test_gaps_and_a_camera_that_stopped_are_reported(clip, tmp_path):
    midnight = datetime(2026, 5, 5)
    starts = {
        "steady": [-20, -10, 0, 10],
        "gappy": [-100, -90, -80, -70, -60, -30, 10, 20],
        "stopped": [-9020, -9010, -9000],
    }
    for camera, offsets in starts.items():
        copy_to(
            clip,
            *(
                tmp_path
                / f"footage/{camera}/{midnight + timedelta(seconds=each):%Y%m%d_%H%M%S}.mp4"
                for each in offsets
            ),
        )
    printed = cli("run", write_workflow(tmp_path, '\n[camera]\nname_time = "%Y%m%d_%H%M%S"')).stdout
    assert (
        "site/gappy: 2 gaps in the recording: 20 s from 2026-05-04 23:59:10, 30 s from 2026-05-04 23:59:40"
        in printed
    )
    assert "site/stopped: No recording since 2026-05-04 21:30" in printed
    assert [
        each["camera"]
        for each in json.loads(cli("status", tmp_path / "review", "--json").stdout)["cameras"]
    ] == ["site/stopped", "site/gappy"]
    assert "No recording 23:59:10–23:59:30" in (tmp_path / "review/index.html").read_text()


@pytest.mark.parametrize(
    ("name", "created", "pattern", "zone", "expected"),
    [
        ("20260504_213000.mp4", "", None, None, "2026-05-04T21:30:00"),
        ("v.mp4", "1970-01-01T00:00:00.000000Z", None, None, None),
        ("v.mp4", "2026-05-04T19:30:00.000000Z", None, "Europe/Oslo", "2026-05-04T21:30:00+02:00"),
        (
            "cam2_20260504_213000.mp4",
            "2020-01-01T00:00:00Z",
            "%Y%m%d_%H%M%S",
            None,
            "2026-05-04T21:30:00",
        ),
        (
            "door/2026-01-04/21.30.mp4",
            "",
            "%Y-%m-%d/%H.%M",
            "Europe/Oslo",
            "2026-01-04T21:30:00+01:00",
        ),
        ("20261304_213000.mp4", "", "%Y%m%d_%H%M%S", None, None),
        ("door-1777930200.mp4", "", "-%s", None, "2026-05-04T21:30:00+00:00"),
    ],
)
def test_a_start_time_is_read_and_never_guessed(name, created, pattern, zone, expected):
    bare = Recording(
        id="", video=name, camera="", path="", timezone=zone, clock=Clock(created=created)
    )
    found = clocks.with_start(bare, Naming([name]).of(name, 0, pattern).start).started
    assert (found and found.isoformat()) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setle_s = 3", "unknown setting 'setle_s': did you mean 'settle_s'"),
        (
            "\n[summary]\nsensitivty = 2",
            r"\[summary\]: unknown setting 'sensitivty': did you mean 'sensitivity'",
        ),
        ('\n[cameras."site/a"]\nignor = []', "did you mean 'ignore'"),
        ("\n[cameras.site.a]\nk = 1", r'\[cameras."site/a"\]'),
        ('\n[cameras."sight/a"]\nk = 1', "did you mean 'site'"),
        ('\n[summary]\nk = "3"', "k = '3': Expected `int"),
        ('\n[camera]\ntimezone = "Oslo"', "unknown timezone"),
        ('\n[camera]\nname_time = "%H%M"', "needs %Y"),
        ("models = [m]", "not valid TOML.*line 3"),
        ('models = ["gone"]', "Cannot read the model .*gone"),
    ],
)
def test_a_mistake_in_a_workflow_is_named_before_anything_is_written(tmp_path, text, message):
    with pytest.raises(keyreel.KeyreelError, match=message):
        keyreel.run(write_workflow(tmp_path, text))
    assert not (tmp_path / "review").exists()


@pytest.mark.parametrize(("name", "count"), [("folder", 3), ("nightly", 1), ("actions", 3)])
def test_the_example_workflows_run(clip, taught, tmp_path, name, count):
    videos = [
        tmp_path / f"footage/door/{each}.mp4" for each in ("20260504_213000", "trash/x", "y.PART.1")
    ]
    copy_to(clip, *videos)
    for video in videos:
        age(video, 600)
    shutil.copy(taught / "waving.model", tmp_path / "actions.model")
    text = (ROOT / f"workflows/{name}.toml").read_text()
    (tmp_path / "w.toml").write_bytes(
        b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    )  # as Notepad saves it
    assert keyreel.run(tmp_path / "w.toml").videos.keyframes.tolist() == [2] * count


def test_submission_from_python_to_a_running_cluster(clip, tmp_path, cluster):
    copy_to(clip, tmp_path / "footage/v.mp4")
    printed = subprocess.check_output(
        [sys.executable, ROOT / "workflows/submit.py", cluster.address, write_workflow(tmp_path)],
        text=True,
    )
    assert "site/v.mp4" in printed
    with Client(cluster.address) as client:
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_workers_with_another_keyreel_are_refused_before_any_work(clip, tmp_path):
    import servers

    shutil.copytree(ROOT / "pipeline/keyreel", tmp_path / "other/keyreel")
    (tmp_path / "other/keyreel/core/version.py").write_text(
        'VERSION = "0.0.1"\nSTORE_FORMAT = MODEL_FORMAT = 1\n'
    )
    with servers.DaskCluster(tmp_path / "dask", {"PYTHONPATH": str(tmp_path / "other")}) as cluster:
        assert (
            "runs Keyreel 0.0.1"
            in cli(
                "summarize", clip, "-o", tmp_path / "out", "--scheduler", cluster.address, status=2
            ).stderr
        )
    assert not list(tmp_path.glob("out/store/*/"))


def test_a_folder_that_cannot_be_listed_is_not_pruned(clip, tmp_path, monkeypatch):
    copy_to(clip, tmp_path / "footage/a/v.mp4", tmp_path / "footage/locked/v.mp4")
    workflow = write_workflow(tmp_path, "prune_after_days = 0")
    keyreel.run(workflow)

    def scandir(path, real=os.scandir):
        if str(path).endswith("/locked"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    results = keyreel.run(workflow)
    assert [each.video for each in results.problems] == ["site/locked"]
    assert len(results["site/locked/v.mp4"].keyframes) == 2


def test_results_outlive_a_file_that_is_touched_and_then_removed(clip, tmp_path):
    copy_to(clip, video := tmp_path / "footage/v.mp4", tmp_path / "footage/other.mp4")
    keyreel.run(workflow := write_workflow(tmp_path))
    workflow.write_text(workflow.read_text().replace("settle_s = 0", "settle_s = 600"))
    video.touch()
    assert keyreel.run(workflow)["site/v.mp4"].status == "pending"
    video.unlink()
    result = keyreel.run(workflow)["site/v.mp4"]
    assert (
        result.status == "partial"
        and all((tmp_path / "review" / each).is_file() for each in result.files())
        and result.files()
    )


def test_a_failure_is_still_news_after_a_run_that_was_stopped(tmp_path, monkeypatch):
    (tmp_path / "footage").mkdir()
    (tmp_path / "footage/text.mp4").write_text("not a video")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("keyreel.review.publish.publish", None)
        keyreel.run(write_workflow(tmp_path))
    assert [len(keyreel.run(tmp_path / "nightly.toml").problems) for _ in range(2)] == [1, 0]


def test_single_calls_and_a_workflow_add_to_one_output(clip, tmp_path):
    copy_to(clip, tmp_path / "footage/v.mp4")
    keyreel.summarize(clip, tmp_path / "review")
    assert keyreel.run(write_workflow(tmp_path)).videos.video.tolist() == ["clip.mp4", "site/v.mp4"]
    assert (
        keyreel.summarize(tmp_path / "footage", tmp_path / "review")["v.mp4"].video == "site/v.mp4"
    )
    assert keyreel.run(write_workflow(tmp_path)).new == []
    assert len(table(tmp_path / "review/keyframes.csv")) == 4
