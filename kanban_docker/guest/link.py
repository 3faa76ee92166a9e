"""Carries the board's sockets to every node of a Swarm, over TLS in which both ends prove that they hold one key.

hub  SOCKET_NAME ...             beside the dispatcher: from TLS to its sockets
node HUB_NAME SOCKET_NAME ...    on each node: from sockets in the jobs' shared volume to the hub
"""

from __future__ import annotations

import asyncio
import os
import resource
import signal
import ssl
import sys
import time
from contextlib import closing, suppress
from functools import partial
from typing import Awaitable, Callable, Tuple

from .node_cache import NodeCache
from .relay import CHUNK, OUTAGE_TIMEOUT
from .toolbox import SHARED, install

KEY_FILE = "/run/secrets/key.pem"
_FIRST_PORT = 7000
_BACKLOG = 4096
_Streams = Tuple[asyncio.StreamReader, asyncio.StreamWriter]


def _tls(protocol: ssl._SSLMethod) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.load_cert_chain(KEY_FILE)
    context.load_verify_locations(KEY_FILE)
    return context


async def _pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    """TLS cannot close one direction only, so the end of either is the end of both."""
    with suppress(OSError), closing(sink):
        while data := await source.read(CHUNK):
            sink.write(data)
            await sink.drain()


async def _carry(
    dial: Callable[[], Awaitable[_Streams]], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Waits for the other end, which may be restarting, for as long as the caller does."""
    give_up = time.monotonic() + OUTAGE_TIMEOUT
    with closing(writer):
        while time.monotonic() < give_up and not writer.is_closing():
            try:
                far_reader, far_writer = await asyncio.wait_for(dial(), 5)
            except (OSError, asyncio.TimeoutError):
                await asyncio.sleep(0.25)
            else:
                await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))
                return


async def _hub(*names: str) -> None:
    tls = _tls(ssl.PROTOCOL_TLS_SERVER)
    for port, name in enumerate(names, _FIRST_PORT):
        dial = partial(asyncio.open_unix_connection, f"{SHARED}/{name}")
        await asyncio.start_server(partial(_carry, dial), "0.0.0.0", port, ssl=tls, backlog=_BACKLOG)
    await asyncio.Event().wait()


async def _node(hub: str, *names: str) -> None:
    tls = _tls(ssl.PROTOCOL_TLS_CLIENT)
    for port, name in enumerate(names, _FIRST_PORT):
        dial = partial(asyncio.open_connection, hub, port, ssl=tls)
        await asyncio.start_unix_server(partial(_carry, dial), f"{SHARED}/{name}", backlog=_BACKLOG)
        os.chmod(f"{SHARED}/{name}", 0o600 if name == "job.sock" else 0o666)  # A worker has no business with that.
    install()
    await asyncio.Event().wait()


def _leave(*_: object) -> None:
    with suppress(OSError):  # The hub has no parcels.
        NodeCache().trim(0)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGTERM, _leave)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run((_hub if sys.argv[1] == "hub" else _node)(*sys.argv[2:]))


if __name__ == "__main__":
    main()
