"""Kills, crashes, hangs and full disks, against a real scheduler and real workers."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import threading
import time
import zipfile

import psutil
import pytest

import keyreel
import servers
from footage import copy_to, crossing, write_video
from helpers import BIN, KILLS, cli, need, stamps, table, wait_until, write_workflow


def outputs(out):
    return {
        path: (out / path).read_bytes()
        for path in (*stamps(out, "*.csv"), *stamps(out, "stills/*/*.jpg"))
    }


def start_run(workflow, *options):
    return servers.start([BIN / "keyreel", "run", workflow, *options], workflow.parent / "client")


def finished_stages(out):
    """When each was written. For a clip, which moves between a folder and a pack, what it holds."""
    found = {}
    for pack in out.glob("store/*.zip"):
        with zipfile.ZipFile(pack) as files:
            found |= {f"store/{pack.stem}/{name}": files.read(name) for name in files.namelist()}
    for mark in out.glob("store/*/summary/zarr.json"):
        if b'"fingerprint":""' not in mark.read_bytes():
            group = f"store/{mark.parent.parent.name}"
            if "camera2" in group:
                found |= stamps(out, f"{group}/**/zarr.json")
            else:
                found |= {path: (out / path).read_bytes() for path in stamps(out, f"{group}/**/*")}
    # Intermediates and drafts, which the next run removes if a kill left them.
    return {k: v for k, v in found.items() if "/pictures/" not in k and not k.endswith(".partial")}


def once_settled(out):
    """Workers outlive their client by a task, which may be packing a clip."""
    with contextlib.suppress(FileNotFoundError):
        first = finished_stages(out)
        time.sleep(0.1)
        if first == finished_stages(out):
            return first
    return once_settled(out)


def test_random_kills_end_with_the_results_of_an_undisturbed_run(tmp_path, cluster):
    chance, out = random.Random(KILLS), tmp_path / "review"
    samples = [
        write_video(tmp_path / f"{n}.mp4", crossing([(1 + n, 3 + n), (20, 22)], seconds, seed=n))
        for n, seconds in enumerate((6, 10, 110))
    ]
    workflow, torn, stop = write_workflow(tmp_path), [], threading.Event()

    def read_tables():
        while not stop.wait(0.005):
            for path in out.glob("*.csv"):
                rows = table(path)
                torn.extend(
                    path
                    for row in rows[-1:]
                    if None in row.values() or not path.read_bytes().endswith(b"\n")
                )

    threading.Thread(target=read_tables, daemon=True).start()
    finished = {}
    try:
        for kill in range(KILLS):
            for number, sample in enumerate(samples):
                copy_to(sample, tmp_path / f"footage/camera{number}/{kill:02d}.mp4")
            cluster.revive()
            client = start_run(workflow, "--scheduler", cluster.address)
            wait_until(
                lambda client=client, kill=kill: (
                    client.poll() is not None or list(out.glob(f"store/*_{kill:02d}_mp4*"))
                )
            )
            time.sleep(chance.uniform(0, 0.7))
            victim = [cluster.workers[chance.randrange(2)], cluster.scheduler, client][kill % 3]
            helpers = psutil.Process(victim.pid).children() if victim.poll() is None else []
            victim.kill()
            victim.wait()
            assert client.wait(90) in {client: (0, -9), cluster.scheduler: (0, 2)}.get(victim, (0,))
            wait_until(
                lambda helpers=helpers: (
                    not any(
                        each.is_running() and each.status() != psutil.STATUS_ZOMBIE
                        for each in helpers
                    )
                ),
                10,
            )
            now = once_settled(out)
            assert {path: now.get(path) for path in finished} == finished
            finished = now
        cluster.revive()
        cli("run", workflow, "--scheduler", cluster.address)
    finally:
        stop.set()
    assert "Traceback" not in (tmp_path / "client/log").read_text()
    assert not torn
    disturbed = outputs(out)
    shutil.rmtree(out)
    keyreel.run(workflow)
    assert disturbed == outputs(out) and len(disturbed) > 6 * KILLS


SABOTAGE = """
import ctypes, sys, time
if "keyreel.video.helper" in sys.orig_argv:
    import av
    def sabotaged(path, *arguments, open=av.open, **options):
        if "crash" in path.rpartition("/")[2]:
            ctypes.string_at(0)
        if "hang" in path.rpartition("/")[2]:
            time.sleep(600)
        return open(path, *arguments, **options)
    av.open = sabotaged
"""


def sabotaged(folder):
    """An environment in which the decoder really segfaults on one name, and hangs on another."""
    (folder / "sabotage").mkdir()
    (folder / "sabotage/sitecustomize.py").write_text(SABOTAGE)
    paths = filter(None, (str(folder / "sabotage"), os.environ.get("PYTHONPATH")))
    return {"PYTHONPATH": os.pathsep.join(paths)}


def test_a_crash_and_a_hang_cost_one_video_each(clip, tmp_path):
    copy_to(clip, *(tmp_path / f"footage/{name}.mp4" for name in (*range(18), "05crash", "12hang")))
    with servers.DaskCluster(tmp_path / "dask", sabotaged(tmp_path)) as cluster:
        cli(
            "run",
            write_workflow(tmp_path, "\n[cluster]\ntimeout_s = 8"),
            "--scheduler",
            cluster.address,
            status=1,
        )
        assert [worker.poll() for worker in cluster.workers] == [None, None]
    rows = table(tmp_path / "review/videos.csv")
    assert sum(row["status"] == "ok" and row["keyframes"] == "2" for row in rows) == 18
    assert [row["message"].partition(". ")[0] for row in rows if row["status"] == "failed"] == [
        "The decoder crashed (status -11)",
        "The decoder made no progress for 8 s and was stopped",
    ]


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_second_run_is_refused_and_a_stopped_one_restarts_at_once(clip, tmp_path, number, status):
    copy_to(clip, tmp_path / "footage/a.mp4", tmp_path / "footage/hang.mp4")
    workflow = write_workflow(tmp_path)
    first = servers.start(
        [BIN / "keyreel", "run", workflow], tmp_path / "client", sabotaged(tmp_path)
    )
    try:
        wait_until(lambda: len(list(tmp_path.glob("review/stills/*/*.jpg"))) == 6)
        assert "Another Keyreel run is writing" in cli("run", workflow, status=2).stderr
        helpers = psutil.Process(first.pid).children(True)
        stills = stamps(tmp_path, "review/stills/*/*")
        first.send_signal(number)
        assert first.wait(10) == status
        wait_until(
            lambda: (
                not any(
                    each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in helpers
                )
            ),
            10,
        )
    finally:
        servers.stop(first)
    assert "Traceback" not in (tmp_path / "client/log").read_text()
    assert keyreel.run(workflow).videos.status.tolist() == ["ok", "ok"]
    assert stills.items() <= stamps(tmp_path, "review/stills/*/*").items()


def test_a_full_disk_is_named_and_leaves_earlier_results_whole(clip, tmp_path):
    need(
        subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0
        if shutil.which("unshare")
        else False,
        "the right to mount a small disk",
    )
    copy_to(clip, tmp_path / "footage/a.mp4", tmp_path / "later.mp4")
    write_workflow(tmp_path)
    script = f"""
        mkdir review; mount -t tmpfs -o size=4m tmpfs review; run="{BIN}/keyreel run nightly.toml"
        $run; cp review/keyframes.csv review/index.html .; mv later.mp4 footage
        head -c 4M /dev/zero > review/ballast || truncate -s -24K review/ballast
        $run 2> errors && exit 9 || test $? = 2
        cmp keyframes.csv review/keyframes.csv; cmp index.html review/index.html
        rm review/ballast; $run; cp review/videos.csv .
    """
    subprocess.run(
        ["unshare", "--mount", "sh", "-ec", script], cwd=tmp_path, check=True, timeout=120
    )
    assert (
        "Error: The disk is full" in (errors := (tmp_path / "errors").read_text())
        and "Traceback" not in errors
    )
    assert [row["keyframes"] for row in table(tmp_path / "videos.csv")] == ["2", "2"]
