"""Keeping one broken TLS connection from closing all the others.

After a write to a dead peer, Python 3.14 leaves the error in OpenSSL's queue for that thread, and
then reports it for every healthy connection. One lost worker would cut a whole cluster apart.
"""

import contextlib
import functools
import ssl
from collections.abc import Callable
from typing import Any

from distributed import Client, Worker, WorkerPlugin
from tornado.iostream import SSLIOStream


@functools.cache
def guard_this_process() -> None:
    for name in ("read_from_fd", "write_to_fd"):
        setattr(SSLIOStream, name, _clearing_errors(getattr(SSLIOStream, name)))


def guard_cluster(client: Client) -> None:
    """The scheduler, and every worker that it has or will have."""
    if client.scheduler and str(client.scheduler.address).startswith("tls"):
        client.run_on_scheduler(guard_this_process)
        client.register_plugin(_Guard())


class _Guard(WorkerPlugin):
    name, idempotent = "keyreel-tls", True

    def setup(self, worker: Worker) -> None:
        guard_this_process()


def _clearing_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError:
            # Python has no call that empties the queue, but this one does as it fails.
            with contextlib.suppress(ssl.SSLError):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")
            raise

    return run
