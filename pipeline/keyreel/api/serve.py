"""`keyreel.serve`."""

import os
from collections.abc import Callable

from waitress.server import create_server

from keyreel.api import results
from keyreel.api.output import bring_up_to_date
from keyreel.core import files
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.review.server import app, guard
from keyreel.video import helper

_SECRET, _SHORTEST_SECRET = "KEYREEL_SECRET", 12
_THREADS = 8


def serve(
    out: files.PathLike,
    *,
    port: int = 0,
    host: str = "127.0.0.1",
    announce: Callable[[str], object] = lambda address: print(address, flush=True),
) -> None:
    """Serve an output's pages with playback, region queries, marks and verdicts, until interrupted.

    Port 0 takes a free one. `announce` is given the address to open. On any address but loopback,
    the environment's KEYREEL_SECRET is required, and is the password.
    """
    secret = os.environ.get(_SECRET)
    if (secret or not guard.is_loopback(host)) and len(secret or "") < _SHORTEST_SECRET:
        raise KeyreelError(
            f"Serving on {host} needs a password. Put one of {_SHORTEST_SECRET} or more characters in {_SECRET}."
        )
    with plain_errors():
        folder = results.open(out).out
    bring_up_to_date(folder)
    host = "127.0.0.1" if host == "localhost" else host
    try:
        server = create_server(app.create(folder, secret), host=host, port=port, threads=_THREADS)
    except (OSError, ValueError, OverflowError) as error:
        raise KeyreelError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --port or --host."
        ) from None
    helper.warm_up(app.CODERS)
    shown = f"[{host}]" if ":" in host else host
    announce(f"http://{shown}:{getattr(server, 'effective_port', port)}/")
    try:
        server.run()
    finally:
        server.close()
        helper.close_all()
