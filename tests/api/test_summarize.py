"""`keyreel summarize` as users run it."""

import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
import xarray
import zarr

import keyreel
import servers
from footage import EVENTS, copy_to, crossing, write_video
from helpers import BIN, assert_events, cli, stamps, table, times_of


def test_outputs(clip, tmp_path):
    copy_to(
        clip, tmp_path / "in/door/a.mp4", tmp_path / "in/.hidden.mp4", tmp_path / "in/notes.txt"
    )
    done = cli("summarize", "in", "-o", "out", cwd=tmp_path)
    out = tmp_path / "out"
    assert done.stdout.splitlines() == [
        "1 video, 10 s read, 2 key-frames.",
        "Passed over 2 other files.",
        f"Page: {out}/index.html",
    ]
    assert "remaining" in done.stderr and "\r" not in done.stderr
    (video,) = table(out / "videos.csv")
    assert list(video.items())[:5] == [
        ("video", "door/a.mp4"),
        ("status", "ok"),
        ("duration_s", "10.0"),
        ("keyframes", "2"),
        ("message", ""),
    ]
    frames = table(out / "keyframes.csv")
    assert list(frames[0]) == [
        "video",
        "frame",
        "time_s",
        "start_s",
        "end_s",
        "score",
        "image",
        "recording",
    ]
    np.testing.assert_allclose(
        [(float(row["start_s"]), float(row["end_s"])) for row in frames], EVENTS, atol=0.5
    )
    assert all((out / row["image"]).is_file() for row in frames)
    summary = json.loads((out / "summary.json").read_text())
    assert (
        summary["settings"]["summary"]["method"] == "events"
        and summary["versions"]["keyreel"] == keyreel.__version__
    )
    stored = xarray.open_zarr(out / "store" / video["store"], consolidated=False)
    assert stored.features.dims == ("frame", "feature") and stored.time.values[:2].tolist() == [
        0,
        0.2,
    ]
    assert stored.features.equals(keyreel.open(out).features("door/a.mp4").features)


@pytest.mark.parametrize("name", [pytest.param("room", marks=pytest.mark.slow), "lobby"])
def test_workers_and_a_separate_scheduler_give_the_same_frames(shared, tmp_path, cluster, name):
    tables = []
    for number, where in enumerate(
        (["--workers", 1], ["--workers", 2], ["--scheduler", cluster.address])
    ):
        cli(
            "summarize",
            shared / name,
            "-o",
            tmp_path / f"{number}",
            "-k",
            12,
            "--method",
            "salient-svd",
            *where,
        )
        tables.append((tmp_path / f"{number}/keyframes.csv").read_bytes())
    assert tables[0] == tables[1] == tables[2]
    assert {row["keyframes"] for row in table(tmp_path / "0/videos.csv")} == {"12"}


def test_the_environments_scheduler_is_used(clip, tmp_path, cluster):
    cli(
        "summarize",
        clip,
        "-o",
        tmp_path / "out",
        env=os.environ | {"DASK_SCHEDULER_ADDRESS": cluster.address},
    )
    assert any(psutil.Process(worker.pid).children() for worker in cluster.workers)


def test_a_rerun_starts_no_cluster_and_another_k_keeps_the_features(clip, tmp_path):
    keyreel.summarize(clip, tmp_path, k=5)
    features, everything = stamps(tmp_path, "store/*/features/**/*"), stamps(tmp_path, "st*/*/**/*")
    script = (
        f"import keyreel, sys; keyreel.summarize({str(clip)!r}, {str(tmp_path)!r}, k=5); "
        "print(sorted({'dask', 'av', 'zarr'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert stamps(tmp_path, "st*/*/**/*") == everything
    (result,) = keyreel.summarize(clip, tmp_path, k=3).results
    assert stamps(tmp_path, "store/*/features/**/*") == features != {}
    assert set(stamps(tmp_path, "stills/*/*.jpg")) == result.files()


def test_a_changed_file_and_a_lost_still_are_noticed(clip, tmp_path):
    copy_to(clip, video := tmp_path / "v.mp4")
    still = (
        tmp_path / "out" / keyreel.summarize(video, tmp_path / "out").results[0].keyframes[0].image
    )
    content = still.read_bytes()
    still.unlink()
    keyreel.summarize(video, tmp_path / "out")
    assert still.read_bytes() == content
    write_video(video, crossing(EVENTS[:1], row=0.1))
    assert_events(times_of(keyreel.summarize(video, tmp_path / "out").results[0]), EVENTS[:1])
    assert still.read_bytes() == content


@pytest.mark.parametrize("stage", ["features", "time", "index/packets"])
@pytest.mark.parametrize("harm", ["delete", "flip", "swap", "metadata"])
def test_a_missing_or_corrupt_chunk_is_rebuilt(clip, tmp_path, stage, harm):
    expected = keyreel.summarize(clip, tmp_path / "clean", k=4).keyframes
    array = (
        tmp_path / "out/store" / keyreel.summarize(clip, tmp_path / "out").results[0].store / stage
    )
    (chunk,) = array.glob("c.*")
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 4
    if harm == "delete":
        chunk.unlink()
    elif harm == "flip":
        chunk.write_bytes(content)
    elif harm == "swap":  # a valid chunk, as a dead run with other settings might write late
        zarr.open_array(array)[:] = 7
    else:
        (array / "zarr.json").write_text("{")
    assert keyreel.summarize(clip, tmp_path / "out", k=4).keyframes.equals(expected)


def test_bad_inputs_cost_only_themselves(clip, tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    values = np.ones((50, 4))
    values[31, 2] = np.nan
    np.save(tmp_path / "nan.npy", values)
    np.save(tmp_path / "flat.npy", np.ones(9))
    np.save(tmp_path / "objects.npy", np.array([[{}]]), allow_pickle=True)
    os.mkfifo(tmp_path / "pipe.mp4")
    causes = {
        "gone.mp4": "No such file",
        "text.mp4": "Not a video",
        "nan.npy": "Row 31 holds NaN",
        "flat.npy": "(frame, feature)",
        "objects.npy": "Holds object values",
        "pipe.mp4": "pipe",
    }
    done = cli("summarize", clip, *causes, "-o", "out", status=1, cwd=tmp_path)
    rows = {row["video"]: row for row in table(tmp_path / "out/videos.csv")}
    assert rows.pop("clip.mp4")["keyframes"] == "2"
    for name, cause in causes.items():
        assert rows[name]["status"] == "failed" and cause in rows[name]["message"]
        assert f"{name}: failed: {rows[name]['message']}" in done.stderr
    cli("summarize", clip, *causes, "-o", "out", status=1, cwd=tmp_path)


def test_what_cannot_start_exits_with_2_and_a_remedy(clip, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("mine")
    cases = [
        (["gone.mp4", "-o", "out"], "gone.mp4: No such file"),
        (["empty", "-o", "out"], "No videos or matrices"),
        ([clip, "-o", "file/out"], "Cannot write to"),
        ([clip, "-o", "site"], "which Keyreel did not write"),
        (
            [clip, "-o", "out", "--scheduler", f"tcp://127.0.0.1:{servers.free_port()}"],
            "Cannot connect to the scheduler",
        ),
        ([clip, "-o", "out", "--method", "salientsvd"], "did you mean 'salient-svd'"),
        ([clip, "-o", "out", "-k", 0], "k = 0"),
        ([clip, "-o", "out", "--ignore", "0,0,1,1"], "Leave something to watch"),
        ([clip, "-o", "out", "--ignore", "0,0,640,80"], "shares of the picture"),
        (["s3://key:secret@bucket/x", "-o", "out"], "must hold no keys"),
        (["rtsp://127.0.0.1/live", "-o", "out"], "rtsp:// addresses are not read"),
    ]
    for arguments, message in cases:
        assert message in cli("summarize", *arguments, status=2, cwd=tmp_path).stderr
    assert (tmp_path / "site/index.html").read_text() == "mine"


def test_names_of_files_folders_globs_and_collisions(clip, tmp_path):
    copy_to(clip, *(tmp_path / name for name in ("a/x/v.mp4", "b/x/v.mp4", "c/w.mp4", "c/d/u.mp4")))
    (tmp_path / "c/d/loop").symlink_to(tmp_path / "c")

    def names(*inputs):
        if (tmp_path / "c/out").exists():  # a file that is on record keeps its name
            keyreel.forget(tmp_path / "c/out")
        return sorted(
            keyreel.summarize(
                [tmp_path / each for each in inputs], tmp_path / "c/out", recap="video"
            ).videos.video
        )

    assert names("c", "c/w.mp4") == names("c") == ["d/u.mp4", "w.mp4"]
    assert names("a", "b") == names("[ab]/*/*.mp4") == ["a/x/v.mp4", "b/x/v.mp4"]
    assert names("a/x/v.mp4", "c/w.mp4") == ["v.mp4", "w.mp4"]


def test_letters_that_the_locale_lacks_are_printed_as_escapes(tmp_path):
    (tmp_path / "門.mp4").write_text("no video")
    western = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    cli("summarize", tmp_path / "門.mp4", "-o", tmp_path / "out", status=1, **western)
    assert r"\u9580.mp4: failed" in cli("status", tmp_path / "out", **western).stdout
    assert r"\u03b1" in cli("evaluate", "--help", **western).stdout


def test_ready_matrices_of_every_layout_give_the_same_frames(tmp_path):
    values = np.random.default_rng(0).normal(size=(300, 20)).cumsum(axis=0).astype(np.float32)
    np.save(tmp_path / "plain.npy", values)
    np.save(tmp_path / "big-endian.npy", np.asfortranarray(values.astype(">f8")))
    zarr.create_array(str(tmp_path / "bare.zarr"), data=values, chunks=(64, 7))
    xarray.Dataset({"x": (("feature", "frame"), values.T)}).to_zarr(
        tmp_path / "older", zarr_format=2
    )
    results = keyreel.summarize(tmp_path, tmp_path / "out", k=6, fps=10, start_s=2).results
    assert len(results) == 4 and len({tuple(times_of(each)) for each in results}) == 1
    assert all(frame.time_s == frame.frame / 10 >= 2 for frame in results[0].keyframes)


@pytest.mark.parametrize("videos", [1, 60], ids=["threads", "processes"])
def test_a_script_needs_no_main_guard_and_listens_on_loopback_only(clip, tmp_path, videos):
    copy_to(clip, *(tmp_path / f"in/{number}.mp4" for number in range(videos)))
    (tmp_path / "script.py").write_text(
        "import keyreel\nprint(len(keyreel.summarize('in', 'out').keyframes))\n"
    )
    process = psutil.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    addresses = set()
    while process.poll() is None:
        try:
            sockets = [
                each
                for member in (process, *process.children(True))
                for each in member.net_connections("inet")
            ]
        except psutil.Error:
            continue
        addresses |= {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert process.communicate() == (f"{2 * videos}\n".encode(), b"")
    assert addresses == {"127.0.0.1"}


def test_help_is_light_and_every_command_has_an_example():
    script = "import sys, keyreel.cli.main; print({'numpy', 'dask', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
    actions = [f"actions {name}" for name in ("train", "search", "explain", "evaluate")]
    for command in (
        "",
        "demo",
        "summarize",
        "evaluate",
        "run",
        "status",
        "forget",
        "actions",
        *actions,
    ):
        assert f"Example:\n    keyreel {command}" in subprocess.check_output(
            [BIN / "keyreel", *command.split(), "--help"], text=True
        )


def test_a_glob_lists_each_video_once_and_leaves_out_what_a_folder_would(tmp_path):
    from keyreel.sources.listing import gather

    wanted = ["Front door/b.mp4", "Front/a.mp4", "out/videos/mine.mp4"]
    for name in (*wanted, "@eaDir/t.mp4", "out/recaps/r_mp4-0123456789ab.mp4", "out/.keyreel-lock"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for pattern in ("", "*", "**", "**/*", "**/*.mp4"):
        assert [source.name for source in gather([tmp_path / pattern]).sources] == wanted, pattern


def test_a_mask_over_a_dark_corner_is_no_dead_camera(tmp_path):
    video = write_video(
        tmp_path / "v.mp4",
        (image * (np.arange(240) < 200)[:, None, None] for image in crossing([])),
    )
    assert (
        keyreel.summarize(video, tmp_path / "out", include=[(0, 0.9, 1, 1)]).results[0].message
        == ""
    )


def test_a_summary_that_failed_is_not_made_good_by_a_search(taught, clip, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("keyreel.stages.keyframes.tasks.stored_summary", None)
        assert keyreel.summarize(clip, tmp_path).results[0].problem.retryable
    keyreel.actions.search(taught / "waving.model", clip, tmp_path)
    assert len(keyreel.summarize(clip, tmp_path).keyframes) == 2


def test_the_dashboard_is_served_on_loopback_on_request():
    from urllib.request import ProxyHandler, build_opener

    from keyreel.core.settings import ClusterSettings
    from keyreel.engine.cluster import connect

    port = servers.free_port()
    with connect(ClusterSettings(dashboard=str(port)), light=True):
        assert (
            b"Bokeh.embed"
            in build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/status").read()
        )
        assert [
            each.laddr.ip
            for each in psutil.Process().net_connections()
            if each.laddr.port == port and not each.raddr
        ] == ["127.0.0.1"]
