"""Finding or starting the cluster, and checking that its workers can do the job."""

import contextlib
import functools
import logging
import multiprocessing
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import dask
import distributed
from distributed import Client, LocalCluster, Nanny, Worker
from threadpoolctl import threadpool_limits

from keyreel.core import files
from keyreel.core.errors import KeyreelError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.settings import ClusterSettings
from keyreel.core.steps import Steps, run_locally
from keyreel.core.version import VERSION
from keyreel.engine import tls
from keyreel.engine.runner import Runner
from keyreel.video import helper

_CONNECT_S = 5


@contextlib.contextmanager
def connect(
    settings: ClusterSettings, paths: Sequence[str] = (), *, light: bool
) -> Iterator[Runner]:
    """A runner on the named scheduler, the caller's client, or a new local cluster.

    Workers must be able to reach `paths`. `light` work spends its time in helper processes or in
    BLAS, so local workers can be threads, which start a second sooner than processes.
    """
    with contextlib.ExitStack() as stack:
        client = None if settings.scheduler or settings.workers else _current_client()
        address = settings.scheduler or (
            not settings.workers and dask.config.get("scheduler-address", None)
        )
        if client is None and not address:
            yield Runner(stack.enter_context(_local_client(settings, light)), is_local=True)
            return
        tls.guard_this_process()
        client = client or stack.enter_context(_remote_client(str(address)))
        runner = Runner(client)
        runner.wait_for_a_worker(settings.timeout_s)
        _check_workers(client, paths)
        tls.guard_cluster(client)
        yield runner


def run_within_task[T](steps: Steps[T]) -> T:
    """Run steps from inside a task: on its cluster if it has one, and otherwise in its own thread."""
    try:
        distributed.get_worker()
    except ValueError:
        return run_locally(steps)
    with distributed.worker_client() as client:
        return Runner(client).run(steps)


def _current_client() -> Client | None:
    try:
        return distributed.default_client()  # type: ignore[no-any-return]
    except ValueError:
        return None


@contextlib.contextmanager
def _remote_client(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = re.sub(r"in <.*?>: ", "", str(error.__cause__ or error))
        raise KeyreelError(
            f"Cannot connect to the scheduler at {address} ({cause}). Check that it is running "
            "and that any TLS certificates are set, or use --workers for a local cluster."
        ) from None
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=_CONNECT_S)


@contextlib.contextmanager
def _local_client(settings: ClusterSettings, light: bool) -> Iterator[Client]:
    from dask.system import CPU_COUNT

    light, count = light or not _can_start_processes(), settings.workers or CPU_COUNT
    configuration: dict[str, Any] = {
        "distributed.deploy.lost-worker-timeout": "1 day",  # its nanny brings a worker back
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.work-stealing-interval": "100ms",  # the parts of a stage are short
    }
    if not settings.dashboard:  # Dask's watch on itself takes a twentieth of a core
        configuration["distributed.admin.tick.interval"] = "500ms"
        configuration["distributed.admin.system-monitor.interval"] = "2s"
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(configuration))
        stack.enter_context(_process_state_kept())
        stack.enter_context(threadpool_limits(1))
        # Dask warns as it looks for an outward address.
        with warnings.catch_warnings(action="ignore"), _ctrl_c_held_back():
            cluster = LocalCluster(
                # Threads of one worker share its queue, so none idles while another has tasks waiting.
                n_workers=1 if light else count,
                threads_per_worker=count if light else 1,
                processes=not light,
                protocol="inproc" if light else "tcp",
                host=None if light else "127.0.0.1",
                memory_limit=0 if light else "auto",
                dashboard_address=_loopback_unless_named(settings.dashboard),
                worker_dashboard_address="127.0.0.1:0",
                worker_class=functools.partial(_without_plots, Worker if light else Nanny),
                scheduler_kwargs={
                    "dashboard_address": _loopback_unless_named(settings.dashboard) or "127.0.0.1:0"
                },
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        # It reports closed connections after the cluster has given the logs back.
        logging.getLogger("distributed.batched").setLevel(logging.WARNING)
        if settings.dashboard:
            logging.getLogger("keyreel").warning("Dashboard: %s", cluster.dashboard_link)
        try:
            yield stack.enter_context(Client(cluster, set_as_default=False))
        except BaseException:
            if light:  # free the threads that wait on a decoder, or closing waits for them
                helper.close_all()
            raise


def _can_start_processes() -> bool:
    """Dask's worker processes need semaphores, which need a writable /dev/shm."""
    try:
        multiprocessing.get_context("spawn").Lock()
    except OSError, ImportError:
        return False
    return True


@contextlib.contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Workers that are started meanwhile never get it, so they stop when told and print nothing."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _without_plots(kind: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Keeping a worker's web server on loopback turns its plots on, which take 0.3 s to import."""
    return kind(*arguments, **options | {"dashboard": False})


def _loopback_unless_named(address: str | None) -> str | None:
    if address is None:
        return None
    host, _, port = address.rpartition(":")
    return f"{host or '127.0.0.1'}:{port}"


@contextlib.contextmanager
def _process_state_kept() -> Iterator[None]:
    """Undo what nannies put in our environment, and spare scripts a `__main__` guard.

    A spawned worker runs the caller's script again unless its module is named `__main__`.
    """
    environment, main = dict(os.environ), sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


@functools.cache
def _build() -> str:
    """The release, and a fingerprint of the source, which tells apart checkouts between releases."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return f"{VERSION} ({fingerprint(*(path.read_text('utf-8') for path in sources))[:8]})"


def _inspect(paths: Sequence[str]) -> tuple[str, list[str]]:
    return _build(), [path for path in paths if not files.exists(path)]


def _check_workers(client: Client, paths: Sequence[str]) -> None:
    answers: Any = client.run(_inspect, list(paths), on_error="return")
    for worker, answer in answers.items():
        if isinstance(answer, ImportError | AttributeError):
            raise KeyreelError(
                f"Worker {worker} cannot load this Keyreel ({answer}). Install {_build()} on it."
            )
        if isinstance(answer, BaseException):
            continue  # it died just now, and the scheduler will see to that
        if answer[0] != _build():
            raise KeyreelError(
                f"Worker {worker} runs Keyreel {answer[0]}, not {_build()}. Install the same on both."
            )
        if answer[1]:
            raise KeyreelError(
                f"Worker {worker} cannot reach {answer[1][0]}. Mount it at the same path on every "
                "worker, or use S3 and give the workers its keys."
            )
