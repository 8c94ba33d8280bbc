"""An output only grows: what recorders, disks and second calls do must cost no result."""

import json
import os
import shutil
import subprocess
import sys
import time

import av
import pytest

import keyreel
from footage import copy_to, crossing, write_video
from helpers import ROOT, cli, stamps, table, write_workflow
from keeping import CLOCK, SMALL, film, shown, statuses
from keyreel.core import files
from keyreel.core.errors import TransientError
from keyreel.engine import opening
from keyreel.sources import labels
from keyreel.store.lock import locked


@pytest.fixture
def out(tmp_path):
    return tmp_path / "review"


@pytest.fixture
def unreadable(monkeypatch):
    """While the list that it returns is not empty, no video can be opened."""
    switch = []

    def opened(*arguments, real=opening._open_video):
        if switch:
            raise TransientError("Reading failed.")
        return real(*arguments)

    monkeypatch.setattr(opening, "_open_video", opened)
    return switch


@pytest.mark.parametrize("how", ["new footage", "emptied", "same size and time"])
def test_new_footage_under_an_old_name_is_another_recording(tmp_path, out, how):
    raw = {"codec": "rawvideo", "b_frames": 0} if how == "same size and time" else {}
    video = film(tmp_path / "footage/door/00.avi", **raw)
    old = keyreel.run(workflow := write_workflow(tmp_path))["site/door/00.avi"]
    before = shown(out)
    assert "file://" in (out / old.page).read_text()
    video.write_bytes(b"") if how == "emptied" else film(video, seed=1, **raw)
    assert how != "same size and time" or video.stat().st_size == old.bytes
    results = keyreel.run(workflow)
    assert before <= shown(out) and before
    assert statuses(out) == sorted(
        [
            ("site/door/00.avi", "ok", "1"),
            ("site/door/00.avi", *(("failed", "0") if how == "emptied" else ("ok", "1"))),
        ]
    )
    assert (
        results["site/door/00.avi"].id != old.id and results.features(old.id).sizes["frame"] == 20
    )
    assert "file://" not in (out / old.page).read_text()
    assert (out / "index.html").read_text().count("file://") == (how != "emptied")
    assert keyreel.run(workflow).new == []


@pytest.mark.parametrize("suffix", ["ts", "mkv"])
def test_a_file_that_grew_was_touched_or_moved_is_the_same_recording(tmp_path, out, suffix):
    content = write_video(tmp_path / f"whole.{suffix}", crossing(size=SMALL)).read_bytes()
    (video := tmp_path / f"footage/v.{suffix}").parent.mkdir()
    video.write_bytes(content[: len(content) // 2])
    (first,) = keyreel.run(write_workflow(tmp_path)).results
    video.write_bytes(content)
    (grown,) = keyreel.run(write_workflow(tmp_path)).results
    assert (grown.id, grown.status, len(grown.events), grown.events[0].id) == (
        first.id,
        "ok",
        2,
        first.events[0].id,
    )
    video.touch()
    (tmp_path / "footage").rename(tmp_path / "moved")
    (moved,) = keyreel.run(write_workflow(tmp_path, sources="moved")).results
    assert (moved.id, moved.summary, moved.path) == (
        first.id,
        grown.summary,
        f"{tmp_path}/moved/v.{suffix}",
    )


def test_calls_add_to_an_output_and_each_returns_its_own(tmp_path, out):
    for seed, day in enumerate(("monday", "tuesday")):
        film(tmp_path / day / "00.mp4", seed)
        film(tmp_path / day / f"{day}.mp4", 2 + seed)
        results = keyreel.summarize(tmp_path / day, out)
        listed = [
            each["video"] for each in json.loads((out / "summary.json").read_text())["videos"]
        ]
        assert results.videos.video.tolist() == listed == ["00.mp4", f"{day}.mp4"]
    whole = keyreel.open(out)
    assert len(shown(out)) == len(whole.events) == whole.videos.recording.nunique() == 4
    assert all(each.playable_path for each in whole.results)
    assert keyreel.summarize(tmp_path / "monday", out).new == []


def test_a_search_keeps_summaries_clocks_recaps_messages_and_other_models_hits(
    taught, tmp_path, out
):
    copy_to(
        taught / "archive/entrance/20260504_213000.mp4", tmp_path / "in/door/20260504_213000.mp4"
    )
    write_video(tmp_path / "in/door/20260504_213024.mp4", (0 * each for each in crossing([], 4)))
    keyreel.summarize(
        tmp_path / "in", out, name_time="%Y%m%d_%H%M%S", timezone="Europe/Oslo", recap="day"
    )
    before, videos, (recap,) = shown(out), table(out / "videos.csv"), out.glob("recaps/*")
    assert "picture is black" in videos[1]["message"] and videos[0]["started"].endswith(
        "21:30:00+02:00"
    )
    other = ROOT / "tests/released/format-1/box.model"
    waves = keyreel.actions.search(
        taught / "waving.model", tmp_path / "in/door/20260504_213000.mp4", out
    ).hits
    (tmp_path / "in").rename(tmp_path / "moved")
    boxes = keyreel.actions.search(other, tmp_path / "moved", out)
    assert set(boxes.actions.action) == {"box"} and len(waves) == 1
    assert (shown(out), table(out / "videos.csv")) == (before, videos)
    assert [
        row["event"] for row in table(out / "hits.csv") if row["action"] == "waving"
    ] == waves.event.tolist()
    assert recap.name in (out / "index.html").read_text() and recap.exists()


def test_a_video_that_was_only_searched_is_not_called_quiet(taught, clip, out):
    assert "quiet" not in cli("actions", "search", taught / "waving.model", clip, "-o", out).stdout
    assert "not summarized" in (out / "index.html").read_text()


def test_hits_of_replaced_footage_teach_nothing_false(taught, clip, tmp_path, out):
    copy_to(taught / "archive/entrance/20260504_213000.mp4", video := tmp_path / "in/v.mp4")
    keyreel.actions.search(taught / "waving.model", video, out)
    copy_to(clip, video)
    keyreel.actions.search(taught / "waving.model", video, out)
    with pytest.raises(
        keyreel.KeyreelError, match=r"line 2: other footage has replaced this v\.mp4"
    ):
        labels.read(out / "hits.csv")


@pytest.mark.parametrize(
    "outage", ["empty mount point", "dangling link", "no stat", "looping link"]
)
def test_a_camera_that_is_out_of_reach_is_named_and_not_pruned(tmp_path, out, monkeypatch, outage):
    for seed, name in enumerate(("door/1", "door/2", "door/3", "yard/1")):
        film(tmp_path / f"footage/{name}.mp4", seed, age_days=40)
    keyreel.run(write_workflow(tmp_path))
    (tmp_path / "footage/door/1.mp4").unlink()
    keyreel.run(write_workflow(tmp_path))
    before, door, workflow = (
        shown(out),
        tmp_path / "footage/door",
        write_workflow(tmp_path, "prune_after_days = 30"),
    )

    def refusing(real):
        def examine(path, **options):
            if f"{door}/" in str(path):
                raise PermissionError(13, "Permission denied")
            return real(path, **options)

        return examine

    with monkeypatch.context() as patch:
        if outage == "no stat":
            patch.setattr(os, "stat", refusing(os.stat))
            patch.setattr(os, "lstat", refusing(os.lstat))
        else:
            door.rename(tmp_path / "away")
            door.mkdir() if "mount" in outage else door.symlink_to(
                door if "loop" in outage else tmp_path / "no"
            )
            assert "Camera site/door: " in cli("run", workflow, status=1).stderr
        (notice,) = keyreel.run(workflow).notices
        assert notice.startswith("Camera site/door: ") and shown(out) == before
    if outage != "no stat":
        door.rmdir() if "mount" in outage else door.unlink()
        (tmp_path / "away").rename(door)
    assert (
        "Pruned 1 recording, with results, stills and features:\n  site/door/1.mp4"
        in cli("run", workflow).stdout
    )
    assert [name for name, *_ in statuses(out)] == [
        "site/door/2.mp4",
        "site/door/3.mp4",
        "site/yard/1.mp4",
    ]


def test_a_date_folder_that_rotates_away_and_a_retired_camera_raise_no_notice(tmp_path, out):
    for seed, name in enumerate(("door/2026-05-04/21/1", "door/2026/05/05/1", "old/1")):
        film(tmp_path / f"footage/{name}.mp4", seed)
    workflow = write_workflow(tmp_path)
    assert keyreel.run(workflow).videos.camera.tolist() == ["site/door"] * 2 + ["site/old"]
    for folder in ("door/2026-05-04", "old"):
        shutil.rmtree(tmp_path / "footage" / folder)
    workflow.write_text(workflow.read_text() + 'exclude = ["old"]\n')
    assert keyreel.run(workflow).notices == [] and len(shown(out)) == 3


def test_pruning_does_not_trust_a_clock_that_was_reset(tmp_path, out):
    names = {
        "20000101_000010": 0,
        "20000101_000020": (time.time() - 946_684_820) / 86_400,
        "old": 40,
        "kept": 0,
    }
    for seed, (name, age_days) in enumerate(names.items()):
        film(tmp_path / f"footage/{name}.mp4", seed, age_days=age_days)
    keyreel.run(workflow := write_workflow(tmp_path, f"prune_after_days = 30{CLOCK}"))
    for name in list(names)[:-1]:
        (tmp_path / f"footage/{name}.mp4").unlink()
    assert (
        keyreel.run(workflow).removed
        == json.loads((out / "summary.json").read_text())["removed"]
        == ["site/old.mp4"]
    )
    assert "site/old.mp4: removed" in max(out.glob("runs/*.log")).read_text()
    assert len(shown(out)) == len(list(out.glob("store/by-content/*"))) == 3


@pytest.mark.parametrize("change", ["touched", "moved"])
def test_a_changed_file_that_cannot_be_read_keeps_its_results_and_can_be_retried(
    tmp_path, out, unreadable, change
):
    video = film(tmp_path / "footage/v.mp4", age_days=1)
    keyreel.run(workflow := write_workflow(tmp_path))
    before = shown(out)
    video.touch()
    if change == "moved":
        (tmp_path / "footage").rename(tmp_path / "moved")
        write_workflow(tmp_path, sources="moved")
    unreadable.append(True)
    assert [len(keyreel.run(workflow).problems) for _ in range(3)] == [1, 0, 0]
    assert shown(out) == before and statuses(out) == [("site/v.mp4", "partial", "1")]
    unreadable.clear()
    assert keyreel.run(workflow).new == []
    cli("run", workflow, "--retry")
    assert shown(out) == before and statuses(out) == [("site/v.mp4", "ok", "1")]


def test_a_file_that_was_never_read_stays_on_record(tmp_path, out, unreadable):
    film(tmp_path / "footage/kept.mp4")
    keyreel.run(workflow := write_workflow(tmp_path))
    video = film(tmp_path / "footage/lost.mp4", 1)
    unreadable.append(True)
    keyreel.run(workflow)
    video.unlink()
    keyreel.run(workflow)
    assert statuses(out) == [("site/kept.mp4", "ok", "1"), ("site/lost.mp4", "failed", "0")]


def test_a_days_recap_outlasts_its_first_files(tmp_path, out):
    def seconds():
        return {
            path.name: float(av.open(str(path)).duration) / 1e6
            for path in sorted(out.glob("recaps/*"))
        }

    workflow = write_workflow(tmp_path, CLOCK + '\n[exports]\nrecap = "day"')
    videos = []
    for number in range(4):
        if number == 2:
            videos[0].unlink()
            ((name, length),) = seconds().items()
            whole = (out / "recaps" / name).read_bytes()
        videos.append(film(tmp_path / f"footage/20260504_2100{number}0.mp4", number))
        keyreel.run(workflow)
    assert (out / "recaps" / name).read_bytes() == whole and length > 6
    assert list(seconds().values()) == pytest.approx([length, length], abs=1)
    assert all(each in (out / "index.html").read_text() for each in seconds())


def test_reading_damaged_features_writes_nothing(clip, out):
    results = keyreel.summarize(clip, out)
    next(out.glob("store/*/features/c.*")).unlink()
    before = stamps(out)
    with pytest.raises(keyreel.KeyreelError, match="is damaged, or a run is rewriting it"):
        results.features("clip.mp4")
    keyreel.status(out)
    assert stamps(out) == before


def test_runs_that_share_a_store_take_turns_and_keep_their_own_features(tmp_path):
    store, found = tmp_path / "store", []
    for seed, site in enumerate(("north", "south")):
        video = film(tmp_path / site / "door/00.mp4", seed)
        found.append(keyreel.summarize(tmp_path / site, tmp_path / f"{site}-out", store=store))
    alone = keyreel.summarize(tmp_path / "north", tmp_path / "alone").features("door/00.mp4")
    assert [each.features("door/00.mp4").equals(alone) for each in found] == [True, False]
    keyreel.summarize(tmp_path / "north", tmp_path / "south-out", store=store)
    keyreel.forget(tmp_path / "south-out")
    assert found[0].features("door/00.mp4").equals(alone) and len(list(store.glob("door*"))) == 1
    with locked(str(store)):
        refusal = cli(
            "summarize", video, "-o", tmp_path / "third", "--store", store, status=2
        ).stderr
    assert f"Another Keyreel run is writing to {store}" in refusal


def test_a_missing_module_does_not_condemn_a_video(clip, tmp_path, out):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/av.py").write_text("import a_missing_module")
    copy_to(clip, tmp_path / "footage/v.mp4")
    broken = os.environ | {"PYTHONPATH": str(tmp_path / "broken")}
    errors = cli("run", workflow := write_workflow(tmp_path), status=1, env=broken).stderr
    assert "a_missing_module" in errors and "remove it" not in errors and "Export" not in errors
    assert keyreel.run(workflow).videos.status.tolist() == ["ok"]


def test_an_expired_token_does_not_condemn_a_video(monkeypatch):
    from keyreel.video import container

    def expired(path):  # as s3fs reports HTTP 400
        raise OSError(22, "The provided token has expired.")

    monkeypatch.setattr(files, "open_binary", expired)
    with (
        pytest.raises(TransientError, match="token has expired"),
        container.open_video("s3://b/v.mp4"),
    ):
        pass


@pytest.mark.parametrize("store", [None, ""], ids=["own store", "store among the footage"])
def test_users_folders_may_have_the_names_of_ours(tmp_path, store):
    names = [
        f"{folder}/v.mp4"
        for folder in ("catalog", "ledger", "recaps", "runs", "stills", "store", "videos")
    ]
    for seed, name in enumerate(names):
        film(tmp_path / name, seed)
    options = {"recap": "video"} | ({} if store is None else {"store": tmp_path})
    for inputs in ("", "", "**/*.mp4"):
        assert (
            keyreel.summarize(tmp_path / inputs, tmp_path, **options).videos.video.tolist() == names
        )
    assert (
        keyreel.status(tmp_path)["cameras"] == [] and keyreel.status(tmp_path)["unfinished"] is None
    )


def test_the_drafts_of_a_killed_run_are_swept(clip, out):
    script = (
        "import os, keyreel\n"
        "def replace(draft, path, real=os.replace):\n"
        "    os._exit(9) if path.endswith({!r}) else real(draft, path)\n"
        f"os.replace = replace; keyreel.summarize({str(clip)!r}, {str(out)!r})"
    )
    for ending in ("catalog.sqlite", "features/c.0.0", ".jpg", "videos.csv"):
        assert subprocess.run([sys.executable, "-c", script.format(ending)]).returncode == 9
        assert list(out.rglob("*.partial"))
    assert len(keyreel.summarize(clip, out).keyframes) == 2 and not list(out.rglob("*.partial"))


def test_results_are_on_the_disk_under_their_names(clip, out, monkeypatch):
    calls = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(
        os, "replace", lambda *paths, real=os.replace: calls.append(paths[1]) or real(*paths)
    )
    keyreel.summarize(clip, out)
    for path in (*out.glob("stills/*/*"), *out.glob("*.csv"), *out.glob("catalog/*.sqlite")):
        renamed = calls.index(str(path))
        assert (
            path.stat().st_ino in calls[:renamed] and path.parent.stat().st_ino in calls[renamed:]
        )


def test_past_a_limit_each_day_has_its_own_tables(tmp_path, out, monkeypatch):
    monkeypatch.setattr("keyreel.review.tables.MOST_IN_ONE_SET", 1)
    workflow = write_workflow(tmp_path, CLOCK)
    for day in (4, 5, 6):
        before = stamps(out, "tables/*/*")
        film(tmp_path / f"footage/2026050{day}_210000.mp4", day)
        results = keyreel.run(workflow)
    assert before.items() < stamps(out, "tables/*/*").items() and not list(out.glob("*.csv"))
    rows = [row for path in sorted(out.glob("tables/*/events.csv")) for row in table(path)]
    assert [row["event"] for row in rows] == results.events.event.tolist() and len(rows) == 3
    assert (
        ",".join(rows[0])
        == "event,camera,video,start_s,end_s,started,label,confidence,unusual,left,top,right,bottom,image,reason"
    )
    assert (
        rows[0]["started"].startswith("2026-05-04T21:00:0") and (out / rows[0]["image"]).is_file()
    )
