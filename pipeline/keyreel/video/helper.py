"""The helper process in which a worker decodes, so that a crash or a hang costs one video.

A job is a generator function named as "module:function". Whatever it yields is sent back, and
counts as a sign of life. This module imports nothing heavy: a worker need not load PyAV.
"""

import atexit
import contextlib
import gc
import importlib
import math
import os
import pickle
import pkgutil
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import IO, Any

from keyreel.core.errors import (
    DecoderError,
    KeyreelError,
    TransientError,
    VideoError,
    is_s3_failure,
)
from keyreel.core.memory import reuse_freed_memory

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_LOADED_EARLY = ("keyreel.video.extract", "keyreel.video.probe", "keyreel.video.stills", "numpy.ma")
# By threadpoolctl, scikit-learn and OpenCV, which set them again in a helper.
_SET_BY_IMPORTS = {"KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "LD_LIBRARY_PATH"}
_WATCH_EVERY_S = 0.25
_KEPT_S = 20.0  # after a call from Python, for the next one
_closing: list[threading.Timer] = []
_idle: "queue.SimpleQueue[_Helper]" = queue.SimpleQueue()
_running: set["_Helper"] = set()


def _environment() -> dict[str, str]:
    return os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


class _Helper:
    def __init__(self) -> None:
        self.environment = _environment()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        self._timed_out, self._deadline, self._closed = False, math.inf, threading.Event()
        _running.add(self)
        threading.Thread(target=self._watch, daemon=True).start()

    def send(self, job: bytes) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # `receive` reports the death
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()

    def receive(self, timeout_s: float) -> tuple[str, Any]:
        assert self.process.stdout
        self._deadline = time.monotonic() + timeout_s
        try:
            message: tuple[str, Any] = pickle.load(self.process.stdout)
            return message
        except EOFError, pickle.UnpicklingError, ValueError:
            if self._closed.is_set():
                raise TransientError("Decoding was stopped with the program.") from None
            cause = (
                f"made no progress for {timeout_s:g} s and was stopped"
                if self._timed_out
                else f"crashed (status {self.process.wait()})"
            )
            # Only the system kills without cause, as when memory runs out: that is worth a retry.
            killed = not self._timed_out and self.process.returncode == -9
            raise (TransientError if killed else DecoderError)(
                f"The decoder {cause}. Check the disk, or export the video again."
            ) from None
        finally:
            self._deadline = math.inf

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_EVERY_S):
            if time.monotonic() > self._deadline:
                self._timed_out = True
                self.process.kill()

    def kill(self) -> None:
        self._closed.set()
        self.process.kill()

    def close(self) -> None:
        _running.discard(self)
        self.kill()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)


def warm_up(count: int) -> None:
    """Start helpers early, so that their imports overlap the caller's."""
    while _closing:
        _closing.pop().cancel()
    _close_outdated()
    for _ in range(count - len(_running)):
        _idle.put(_Helper())


def _close_outdated() -> None:
    """Those that were kept may have other keys or modules than a new one would."""
    now = _environment().items()
    changed = {name for each in list(_running) for name, _ in now ^ each.environment.items()}
    if changed - _SET_BY_IMPORTS:
        close_idle()


def close_idle() -> None:
    with contextlib.suppress(queue.Empty):
        while True:
            _idle.get_nowait().close()


def close_idle_soon() -> None:
    _closing.append(timer := threading.Timer(_KEPT_S, close_idle))
    timer.daemon = True
    timer.start()


@atexit.register
def close_all() -> None:
    for helper in list(_running):  # all at once, since each takes a while to end
        helper.kill()
    for helper in list(_running):
        helper.close()


def stream(job: str, *arguments: object, timeout_s: float) -> Iterator[Any]:
    """Run a job in a helper, and yield all that it yields but None."""
    import cloudpickle

    helper = _take_helper()
    kind = "item"
    value: Any = None
    try:
        helper.send(cloudpickle.dumps((job, arguments)))
        while kind == "item":
            if value is not None:
                yield value
            kind, value = helper.receive(timeout_s)
    finally:
        if kind == "item":
            helper.close()
        else:
            _idle.put(helper)
    if kind == "error":
        raise value


def _take_helper() -> _Helper:
    if _closing:
        _close_outdated()
    with contextlib.suppress(queue.Empty):
        while (helper := _idle.get_nowait()).process.poll() is not None:
            helper.close()
        return helper
    return _Helper()


def _answers(job: bytes) -> Iterator[tuple[str, object]]:
    try:
        name, arguments = pickle.loads(job)
        for item in pkgutil.resolve_name(name)(*arguments):
            yield "item", item
    except KeyreelError as error:
        yield "error", error
    except Exception as error:
        yield "error", _explained(error)
    else:
        yield "done", None


def _explained(error: Exception) -> VideoError:
    """Only FFmpeg's own errors say anything about a file's content."""
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, ImportError):
        return TransientError(f"A Python module cannot be loaded ({cause}). Install Keyreel again.")
    if isinstance(error, OSError | MemoryError) or is_s3_failure(error):
        return TransientError(
            f"Reading failed ({cause}). Check its storage and keys, and run again."
        )
    if type(error).__module__ == "av.error":
        return VideoError(f"Decoding failed ({cause}). Export the video again.")
    return TransientError(f"Processing failed ({cause}). Run again; report it if it stays.")


def _listen(requests: IO[bytes], jobs: "queue.SimpleQueue[bytes]") -> None:
    """The pipe closes when the worker dies, however it dies, and then so does this process."""
    try:
        while True:
            jobs.put(pickle.load(requests))
    finally:
        os._exit(0)


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not write into the replies
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, jobs), daemon=True).start()
    reuse_freed_memory()
    gc.disable()  # imports make many objects and no garbage
    with contextlib.suppress(ImportError):  # the first job reports it
        for name in _LOADED_EARLY:
            importlib.import_module(name)
    gc.freeze()
    gc.enable()
    with contextlib.suppress(BrokenPipeError):
        while True:
            for answer in _answers(jobs.get()):
                pickle.dump(answer, replies, protocol=5)
                replies.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
