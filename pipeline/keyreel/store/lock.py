"""One writer for each output and each store: a file lock on a disk, a lease on S3."""

import contextlib
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import msgspec

from keyreel.core import files
from keyreel.core.errors import KeyreelError
from keyreel.core.fingerprint import fingerprint

LOCK_NAME = ".keyreel-lock"
LEASE_S = 30.0
_RUNNING = ".keyreel-running"
_TIME_RESOLUTION_S = 2.0  # of the coarsest file system


class Lock:
    def confirm(self) -> None:
        """Raise unless this process is still the output's one writer."""


@contextlib.contextmanager
def locked(folder: str) -> Iterator[Lock]:
    with contextlib.ExitStack() as stack:
        try:
            lock = stack.enter_context(
                _lease(folder) if files.is_remote(folder) else _file_lock(folder)
            )
        except OSError as error:
            raise KeyreelError(
                f"Cannot write to {folder} ({error.strerror or error}). Choose a folder that you can write to."
            ) from None
        yield lock


def _in_use(folder: str) -> KeyreelError:
    return KeyreelError(
        f"Another Keyreel run is writing to {folder}. Wait for it, or choose another folder."
    )


@contextlib.contextmanager
def _file_lock(folder: str) -> Iterator[Lock]:
    from filelock import FileLock, Timeout

    os.makedirs(folder, exist_ok=True)
    try:
        # The file also marks the folder as ours, so it stays, on Windows too.
        held = FileLock(f"{folder}/{LOCK_NAME}", preserve_lock_file=True).acquire(blocking=False)
    except Timeout:
        raise _in_use(folder) from None
    with held:
        running = f"{folder}/{_RUNNING}"
        if os.path.exists(running):  # the last writer was stopped, perhaps in the middle of a file
            files.sweep_drafts(folder, os.path.getmtime(running) - _TIME_RESOLUTION_S)
        with open(running, "w"):
            pass
        yield Lock()
        files.remove(running)


class _Holder(msgspec.Struct):
    machine: str
    process: int
    nonce: str


def _machine() -> str:
    """Names the set of processes whose ids mean the same as ours."""
    with contextlib.suppress(OSError):
        return fingerprint(
            files.read("/proc/sys/kernel/random/boot_id"), os.readlink("/proc/self/ns/pid")
        )
    return fingerprint(socket.gethostname(), uuid.getnode())


class _Lease(Lock):
    """Taken and renewed by conditional writes, so that no two clocks need to agree."""

    def __init__(self, folder: str) -> None:
        self._folder, self._system = folder, files.bucket_system()
        self._bucket, self._key, _ = self._system.split_path(f"{folder}/{LOCK_NAME}")
        self._tag, self._owner = "", uuid.uuid4().hex
        self._writing = threading.Lock()

    def take(self) -> None:
        import psutil

        seen = self._current()
        if seen is not None and seen[1]:
            holder = msgspec.json.decode(seen[1], type=_Holder)
            if holder.machine == _machine():
                with contextlib.suppress(psutil.NoSuchProcess):
                    if psutil.Process(
                        holder.process
                    ).status() != psutil.STATUS_ZOMBIE and self._renewed(seen[0]):
                        raise _in_use(self._folder)
            elif self._renewed(seen[0]):
                raise _in_use(self._folder)
        self._put(self._claim(), {"IfMatch": seen[0]} if seen else {"IfNoneMatch": "*"})

    def confirm(self) -> None:
        with self._writing:
            try:
                self._put(self._claim(), {"IfMatch": self._tag})
            except KeyreelError:
                # A renewal whose reply was lost changed the tag, but left the lease ours.
                tag, body = self._current() or ("", b"")
                if self._owner.encode() not in body:
                    raise
                self._tag = tag

    def release(self) -> None:
        with self._writing, contextlib.suppress(KeyreelError, OSError):
            self._put(b"", {"IfMatch": self._tag})

    def keep_alive(self, stop: threading.Event) -> None:
        while not stop.wait(LEASE_S / 10):
            with contextlib.suppress(Exception):  # the next `confirm` by the run itself reports it
                self.confirm()

    def _claim(self) -> bytes:
        return msgspec.json.encode(
            _Holder(_machine(), os.getpid(), f"{self._owner}-{uuid.uuid4().hex}")
        )

    def _renewed(self, tag: str) -> bool:
        deadline = time.monotonic() + LEASE_S
        while time.monotonic() < deadline:
            time.sleep(LEASE_S / 30)
            if (now := self._current()) is None or now[0] != tag:
                return True
        return False

    def _current(self) -> tuple[str, bytes] | None:
        try:
            tag = self._call("head_object")["ETag"]
        except FileNotFoundError:
            return None
        return tag, files.read(f"{self._folder}/{LOCK_NAME}") or b""

    def _put(self, body: bytes, condition: dict[str, str]) -> None:
        try:
            self._tag = self._call("put_object", Body=body, **condition)["ETag"]
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code in ("PreconditionFailed", "ConditionalRequestConflict"):
                raise _in_use(self._folder) from None
            raise

    def _call(self, method: str, **arguments: Any) -> Any:
        return self._system.call_s3(method, Bucket=self._bucket, Key=self._key, **arguments)


@contextlib.contextmanager
def _lease(folder: str) -> Iterator[Lock]:
    lease, stop = _Lease(folder), threading.Event()
    lease.take()
    threading.Thread(target=lease.keep_alive, args=(stop,), daemon=True).start()
    try:
        yield lease
    finally:
        stop.set()
        lease.release()
