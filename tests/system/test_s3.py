import contextlib
import os
import shutil
import subprocess
import sys
import time
import uuid

import numpy as np
import pytest
import s3fs
import zarr

import keyreel
import servers
from footage import crossing, write_video
from helpers import BIN, ROOT, cli, need, wait_until
from keyreel.store import lock


def test_footage_and_results_on_s3_equal_those_on_disk_and_hold_no_secret(bucket, clip, tmp_path):
    system = s3fs.S3FileSystem(use_listings_cache=False)
    write_video(tmp_path / "footage/yard/long.ts", crossing([(5, 7), (100, 102)], 110))
    shutil.copy(clip, tmp_path / "footage/门 100% #1.mp4")
    zarr.create_array(
        str(tmp_path / "footage/m.zarr"),
        data=np.random.default_rng(0).normal(size=(200, 8)).cumsum(axis=0),
    )
    system.put(str(tmp_path / "footage"), "my-bucket/footage", recursive=True)
    system.pipe(
        {f"my-bucket/footage/{number}.txt": b"" for number in range(1100)}
    )  # more than one page of listing
    workflow = tmp_path / "s3.toml"
    workflow.write_text("settle_s = 0\n" + (ROOT / "workflows/s3.toml").read_text())
    assert "Passed over 1,100 other files" in cli("run", workflow).stdout
    assert "Nothing new" in cli("run", workflow).stdout
    remote = keyreel.open(f"{bucket}/review")
    local = keyreel.summarize(tmp_path / "footage", tmp_path / "out")
    assert (
        sorted(remote.keyframes.time_s) == sorted(local.keyframes.time_s)
        and len(local.keyframes) > 4
    )
    assert remote.features("site/yard/long.ts").features.equals(
        local.features("yard/long.ts").features
    )
    assert system.info("my-bucket/review/index.html")["ContentType"] == "text/html"
    assert not any(
        servers.SECRET.encode() in system.cat_file(key) for key in system.find("my-bucket/review")
    )
    assert "On record: 3 videos" in cli("status", f"{bucket}/review").stdout
    for pattern in ("*/*.ts", "**/*.ts", "*/**.ts"):
        found = keyreel.summarize(f"{bucket}/footage/{pattern}", tmp_path / "glob")
        assert found.videos.video.tolist() == ["yard/long.ts"]


def test_wrong_keys_and_a_missing_bucket_get_a_message(bucket, clip, tmp_path):
    assert (
        "Cannot write to s3://no-bucket/out"
        in cli("summarize", clip, "-o", "s3://no-bucket/out", status=2).stderr
    )
    assert "No such file" in cli("summarize", f"{bucket}/gone", "-o", tmp_path, status=2).stderr
    wrong = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert (
        "Cannot be read"
        in cli("summarize", f"{bucket}/x", "-o", tmp_path, status=2, env=wrong).stderr
    )


def test_a_lease_refuses_a_second_writer_and_is_taken_from_a_dead_one(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_S", 1.5)
    with (
        lock.locked(bucket),
        pytest.raises(keyreel.KeyreelError, match="Another Keyreel run"),
        lock.locked(bucket),
    ):
        pass
    script = (
        f"import os; from keyreel.store.lock import locked\nwith locked({bucket!r}): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    monkeypatch.setattr(lock, "LEASE_S", 1000)
    with lock.locked(bucket):  # on the same machine its death is certain, so there is no wait
        pass

    monkeypatch.setattr(lock, "LEASE_S", 1.5)
    stalled = lock._Lease(bucket)
    stalled.take()
    started = time.monotonic()
    with lock.locked(bucket), pytest.raises(keyreel.KeyreelError, match="Another Keyreel run"):
        assert time.monotonic() - started >= 1.5
        stalled.confirm()


@contextlib.contextmanager
def hosts(names):
    """Network namespaces on one bridge, which lives in the first. Gives each one's command prefix."""
    tag, made = uuid.uuid4().hex[:6], []
    try:
        for number, name in enumerate(names, 1):
            subprocess.run(["ip", "netns", "add", space := f"keyreel-{tag}-{name}"], check=True)
            made.append(space)
            link = "br0" if number == 1 else "eth0"
            commands = (
                [(space, "link add br0 type bridge")]
                if number == 1
                else [
                    (made[0], f"link add v{number} type veth peer name eth0 netns {space}"),
                    (made[0], f"link set v{number} master br0 up"),
                ]
            )
            commands += [
                (space, each)
                for each in (
                    f"addr add 10.77.0.{number}/24 dev {link}",
                    f"link set {link} up",
                    "link set lo up",
                )
            ]
            for where, command in commands:
                subprocess.run(["ip", "-n", where, *command.split()], check=True)
        yield {
            name: ["ip", "netns", "exec", space] for name, space in zip(names, made, strict=True)
        }
    finally:
        for space in made:
            subprocess.run(["ip", "netns", "delete", space], check=True)


def test_separate_hosts_over_tls_share_only_s3(clip, tmp_path):
    need(
        sys.platform == "linux"
        and os.geteuid() == 0
        and shutil.which("ip")
        and shutil.which("openssl"),
        "root, iproute2 and openssl, for network namespaces",
    )
    scripts = ROOT / "cluster/hosts"
    subprocess.run([scripts / "make-certificates.sh", tmp_path / "certificates"], check=True)
    environment = servers.s3_environment("10.77.0.1:9000") | {
        "KEYREEL_CERTIFICATES": str(tmp_path / "certificates"),
        "PATH": f"{BIN}:{os.environ['PATH']}",
    }
    (tmp_path / "s3.toml").write_text("settle_s = 0\n" + (ROOT / "workflows/s3.toml").read_text())
    hidden = tmp_path / "client"
    hidden.mkdir()

    with hosts(["hub", "scheduler", "first", "second"]) as on, contextlib.ExitStack() as stack:

        def start(host, *command):
            # `ip netns exec` gives each its own mounts, so the client's folder can be hidden from it.
            hide = ["sh", "-c", f'mount -t tmpfs tmpfs {hidden} && exec "$@"', "sh"]
            stack.callback(
                servers.stop,
                servers.start([*on[host], *hide, *command], tmp_path / host, environment),
            )

        def client(command):
            return subprocess.run(
                [*on["hub"], "sh", "-c", command],
                cwd=hidden,
                env=os.environ | environment,
                capture_output=True,
                text=True,
                timeout=120,
            )

        start("hub", servers.minio_program(), "server", "data", "--address", "10.77.0.1:9000")
        start("scheduler", scripts / "scheduler.sh", "10.77.0.2")
        for host in ("first", "second"):
            start(host, scripts / "worker.sh", "10.77.0.2", 1)
        upload = (
            f"import s3fs; s = s3fs.S3FileSystem(); s.makedirs('my-bucket', True); "
            f"[s.put_file('{clip}', f'my-bucket/footage/{{n}}.mp4') for n in range(6)]"
        )
        wait_until(lambda: client(f'python -c "{upload}"').returncode == 0)
        wait_until(lambda: (tmp_path / "scheduler/log").read_text().count("Register worker") == 2)

        run = f"keyreel run {tmp_path}/s3.toml --scheduler tls://10.77.0.2:8786"
        no_certificate = (
            "import socket, ssl; c = ssl._create_unverified_context()"
            ".wrap_socket(socket.create_connection(('10.77.0.2', 8786))); assert c.recv(9)"
        )
        assert client(f'python -c "{no_certificate}"').returncode == 1
        refused = client(run)
        assert (refused.returncode, "Cannot connect to the scheduler" in refused.stderr) == (
            2,
            True,
        ), refused.stderr
        done = client(f". {scripts}/tls.sh; {run}")
        assert (done.returncode, done.stdout.partition("\n")[0]) == (
            0,
            "6 videos, 60 s read, 12 key-frames.",
        ), done.stderr
        unreachable = client(
            f". {scripts}/tls.sh; keyreel summarize {clip} -o out --scheduler tls://10.77.0.2:8786"
        )
        assert (unreachable.returncode, "cannot reach" in unreachable.stderr) == (2, True), (
            unreachable.stderr
        )
