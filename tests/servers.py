"""Real servers for tests, on loopback or in namespaces of their own."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess

from helpers import BIN, ROOT, need, wait_until

SECRET = "a-secret-that-must-not-leak"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start(command, folder, environment=None):
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "log", "ab") as log:
        return subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=os.environ | (environment or {}),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def stop(process):
    """End a process that `start` began, with its children."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def minio_program():
    program = shutil.which("minio", path=f"{os.environ['PATH']}:{ROOT}/.tools/bin")
    need(program, "the minio program (conda-forge: minio-server)")
    return program


def s3_environment(address):
    return {
        "MINIO_ROOT_USER": "tester",
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "*",
    }


@contextlib.contextmanager
def minio(folder):
    port = free_port()
    environment = s3_environment(f"127.0.0.1:{port}")
    process = start(
        [minio_program(), "server", "data", "--address", f"127.0.0.1:{port}"], folder, environment
    )
    try:
        wait_until(lambda: is_listening(port))
        yield environment
    finally:
        stop(process)


@contextlib.contextmanager
def threaded_client(workers):
    """A scheduler and workers within this process, which Keyreel's functions then use."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


class DaskCluster:
    """`dask scheduler` and two `dask worker` processes, which can be killed and started again."""

    def __init__(self, folder, environment=None):
        self.folder, self.environment, self.port = folder, environment, free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.scheduler, self.workers = None, [None, None]

    def revive(self):
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        if self.scheduler is None or self.scheduler.poll() is not None:
            for worker in filter(None, self.workers):
                stop(worker)
            self.scheduler = start(
                [BIN / "dask", "scheduler", "--port", self.port, *quiet], self.folder / "scheduler"
            )
            wait_until(lambda: is_listening(self.port))
        for number, worker in enumerate(self.workers):
            if worker is None or worker.poll() is not None:
                command = [
                    BIN / "dask",
                    "worker",
                    self.address,
                    "--nthreads",
                    1,
                    "--no-nanny",
                    *quiet,
                ]
                self.workers[number] = start(
                    command, self.folder / f"worker{number}", self.environment
                )

    def __enter__(self):
        self.revive()
        return self

    def __exit__(self, *error):
        for process in (self.scheduler, *self.workers):
            stop(process)
