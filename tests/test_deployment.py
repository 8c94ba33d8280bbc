"""The files under cluster/ that no test runs, each through the best validator at hand."""

import json
import os
import runpy
import shlex
import shutil
import subprocess

import yaml

from helpers import BIN, ROOT, need

CLUSTER = ROOT / "cluster"


def test_the_systemd_units_are_valid(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    for name in ("keyreel.service", "keyreel.timer"):
        (tmp_path / name).write_text(
            (CLUSTER / "nightly" / name).read_text().replace("/opt/keyreel/.venv/bin", str(BIN))
        )
    done = subprocess.run(
        ["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert (done.returncode, "keyreel." in done.stderr) == (0, False), done.stderr


def test_the_compose_file_is_valid_and_publishes_no_port():
    program = shutil.which(
        "docker-compose",
        path=f"{os.environ['PATH']}:{ROOT}/.tools/bin:{ROOT}/.tools/lib/docker/cli-plugins",
    )
    need(program, "docker-compose")
    command = [
        program,
        "-f",
        CLUSTER / "docker/compose.yaml",
        "--profile",
        "nightly",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(
        subprocess.check_output(command, env=os.environ | {"FOOTAGE": "/a", "WORK": "/b"})
    )["services"]
    assert set(services) == {"scheduler", "worker", "nightly"}
    for service in services.values():
        assert "ports" not in service and [
            each.get("read_only") for each in service["volumes"]
        ] == [True, True, None]
    copied = [
        word
        for line in (CLUSTER / "docker/Dockerfile").read_text().splitlines()
        if line.startswith("COPY")
        for word in line.split()[1:-1]
    ]
    assert copied and all((ROOT / path).exists() for path in copied)


def test_the_slurm_job_script_uses_tls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    from dask_jobqueue.core import JobQueueCluster

    # The real scheduler would listen on the network; the job script needs only its options.
    monkeypatch.setattr(JobQueueCluster, "__init__", on_loopback(JobQueueCluster.__init__))
    with runpy.run_path(CLUSTER / "slurm.py")["slurm_cluster"]() as cluster:
        script = cluster.job_script()
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0
    assert all(
        part in script for part in ("#SBATCH", "tls://127.0.0.1", "--tls-ca-file", "--nthreads 1")
    )


def on_loopback(initialize):
    return lambda self, **options: initialize(
        self,
        **options | {"scheduler_options": options["scheduler_options"] | {"host": "127.0.0.1"}},
    )


def test_the_kubernetes_commands_are_ones_that_dask_and_keyreel_accept():
    from distributed.cli.dask_worker import main as worker

    from keyreel.cli.main import run

    cluster, job = yaml.safe_load_all((CLUSTER / "kubernetes.yaml").read_text())
    pods = {
        worker: cluster["spec"]["worker"]["spec"],
        run: job["spec"]["jobTemplate"]["spec"]["template"]["spec"],
    }
    for command, pod in pods.items():
        (container,) = pod["containers"]
        arguments = shlex.split(container["command"][-1].partition("tls.sh && exec ")[2])[2:]
        assert (
            command.make_context("", arguments).params["scheduler"]
            == "tls://keyreel-scheduler:8786"
        )
        assert {each["name"] for each in container["volumeMounts"]} == {
            each["name"] for each in pod["volumes"]
        }
