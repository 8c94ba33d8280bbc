"""Clusters that have no workers yet, and machines that are unlike ours."""

import logging
import ntpath
import os
import shutil
import signal
import subprocess
import time
from pathlib import PureWindowsPath

import psutil
import pytest
from distributed import Client, LocalCluster

import keyreel
import servers
from footage import copy_to
from helpers import BIN, cli, need, table, wait_until, write_workflow
from keyreel.core import files
from keyreel.core.records import Source
from keyreel.core.steps import fetch, task
from keyreel.engine import runner
from keyreel.sources import listing


@pytest.fixture
def empty():
    with (
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=False,
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_an_adaptive_cluster_starts_from_no_workers(empty, clip, tmp_path):
    with pytest.raises(keyreel.KeyreelError, match="no workers for 1 s"):
        keyreel.summarize(clip, tmp_path, timeout_s=1)
    empty.cluster.adapt(minimum=0, maximum=1)
    assert len(keyreel.summarize(clip, tmp_path).keyframes) == 2


def test_the_loss_of_all_workers_is_told_at_once(empty, caplog, monkeypatch):
    monkeypatch.setattr(runner, "_WORKERLESS_S", 3)
    empty.cluster.scale(1)
    empty.wait_for_workers(1)
    running = runner.Runner(empty)
    empty.cluster.scale(0)
    wait_until(lambda: not empty.nthreads())
    with caplog.at_level(logging.WARNING), pytest.raises(keyreel.KeyreelError, match="for 3 s"):
        running.run(fetch(task(int)))
    assert caplog.messages.count("The scheduler has no workers. Waiting up to 3 s for one.") == 1


PROCESSES = "--features", "moments"  # work for which local workers are processes


@pytest.mark.parametrize("delay_s", [0.2, 4])
def test_ctrl_c_in_a_terminal_prints_one_line(clip, tmp_path, delay_s):
    copy_to(clip, *(tmp_path / f"footage/{number}.mp4" for number in range(60)))
    run = servers.start(
        [BIN / "keyreel", "summarize", "footage", "-o", "out", *PROCESSES], tmp_path
    )
    try:
        wait_until(lambda: len(psutil.Process(run.pid).children()) >= 2)
        time.sleep(delay_s)
        children = psutil.Process(run.pid).children(True)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(60) == 130
        psutil.wait_procs(children, 10)
    finally:
        servers.stop(run)
    said = [line for line in (tmp_path / "log").read_text().splitlines() if "elapsed" not in line]
    assert said == ["Stopped. Finished videos are kept: run it again to go on."]


def test_no_shared_memory_is_needed(clip, tmp_path):
    need(os.geteuid() == 0 and shutil.which("unshare"), "the right to mount")
    script = 'mount -t tmpfs -o ro tmpfs /dev/shm; exec "$@"'
    command = BIN / "keyreel", "summarize", clip, "-o", tmp_path, "-k", "2", *PROCESSES
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", script, "sh", *command], capture_output=True, text=True
    )
    said = [line for line in done.stderr.splitlines() if "elapsed" not in line]
    assert (done.returncode, said, len(table(tmp_path / "keyframes.csv"))) == (0, [], 2)


def test_a_looping_link_is_named_and_costs_nothing_else(clip, tmp_path):
    copy_to(clip, tmp_path / "footage/door/a.mp4")
    for name in ("loop", "loop.mp4"):
        (tmp_path / "footage/door" / name).symlink_to(name)
    found = listing.gather([tmp_path / "footage"])
    assert [each.name for each in found.sources] == ["door/a.mp4", "door/loop", "door/loop.mp4"]
    assert [(os.path.basename(path), why[:20]) for path, why in found.problems.items()] == [
        ("loop", "Is a link that leads"),
        ("loop.mp4", "Is a link that leads"),
    ]


def test_a_region_in_pixels_is_explained(clip, tmp_path):
    said = cli("summarize", clip, "-o", tmp_path, "--ignore", "0,0,320,40", status=2).stderr
    assert "Divide pixels" in said and "float" not in said


def test_windows_paths_have_forward_slashes_and_no_way_between_drives(monkeypatch):
    monkeypatch.setattr(files, "_system", ntpath)
    video = files.absolute(PureWindowsPath(r"D:\footage\door\..\yard\a b.mp4"))
    assert video == "D:/footage/yard/a b.mp4"
    assert files.absolute(PureWindowsPath(r"..\review"), "C:/jobs/night") == "C:/jobs/review"
    assert files.absolute(PureWindowsPath(r"\\nas\cameras\door")) == "//nas/cameras/door"
    assert listing._with_parent(Source("a b.mp4", video, 1, 0.0)) == "yard/a b.mp4"
    assert files.under("C:/review", video) == video
    assert files.relative(video, "D:/review") == "../footage/yard/a b.mp4"
    assert files.relative(video, "C:/review") is None
    assert files.as_url(video) == "file://" + "/D:/footage/yard/a%20b.mp4"


@pytest.mark.parametrize("line", [r'store = "reviews\nightly"', r'models = ["C:\falls.model"]'])
def test_a_backslash_between_double_quotes_is_refused(tmp_path, line):
    with pytest.raises(keyreel.KeyreelError, match="between single quotes"):
        keyreel.run(write_workflow(tmp_path, line))
    assert os.listdir(tmp_path) == ["nightly.toml"]
