import asyncio
import socket

import pytest
from distributed import Security
from tornado.iostream import IOStream, StreamClosedError

from keyreel.engine import tls


def test_a_write_to_a_dead_peer_leaves_other_connections_open():
    security = Security.temporary()

    async def pair():
        near, far = map(IOStream, socket.socketpair())
        return await asyncio.gather(
            near.start_tls(False, security.get_connection_args("worker")["ssl_context"]),
            far.start_tls(True, security.get_listen_args("scheduler")["ssl_context"]),
        )

    async def talk():
        (dead, to_dead), (healthy, to_healthy) = await pair(), await pair()
        dead.close()
        with pytest.raises(StreamClosedError):
            await to_dead.write(b"anyone there?")
        answer = to_healthy.read_bytes(4)
        await healthy.write(b"here")
        return await answer

    tls.guard_this_process()
    assert asyncio.run(talk()) == b"here"
