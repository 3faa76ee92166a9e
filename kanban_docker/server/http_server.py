"""uvicorn, set up to share an event loop and to bound its connections."""

import asyncio
import socket
from collections import OrderedDict
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from kanban_docker.server.addresses import Address

MOST_CONNECTIONS = 4096


class HttpServer(uvicorn.Server):
    """Serves one app on one bound socket, with TLS if the address has a certificate."""

    def __init__(self, app: ASGIApp, listener: socket.socket, address: Address | None = None) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            http=_bounded_protocol(),
            timeout_graceful_shutdown=2,
            ssl_certfile=address.certificate if address else None,
            ssl_keyfile=address.key if address else None,
        )
        super().__init__(config)
        self._listener = listener

    async def serve_until(self, closed: asyncio.Future[bool]) -> None:
        self._closed = closed
        await self.serve([self._listener])

    async def main_loop(self) -> None:
        """Wait to be closed. uvicorn's own version wakes ten times a second to look."""
        await self._closed

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Close, without uvicorn's pause for callers if there are none: a short command would wait for it."""
        for server in self.servers:
            server.close()
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)


class OnDemand:
    """An app that is slow to import. It is made at its first call, on a thread, so that the loop keeps serving."""

    def __init__(self, make: Callable[[], ASGIApp]) -> None:
        self._make, self._making = make, asyncio.Lock()
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._making:
            if self._app is None:
                self._app = await asyncio.to_thread(self._make)
        await self._app(scope, receive, send)


def _bounded_protocol() -> type[H11Protocol]:
    """Past the limit, drop the oldest idle connection, so that a caller who opens many cannot shut others out.

    uvicorn's own limit refuses the newcomer, and closes nothing.
    """
    oldest_first: OrderedDict[H11Protocol, None] = OrderedDict()

    class Bounded(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            oldest_first[self] = None
            while len(oldest_first) > MOST_CONNECTIONS:  # It ends at the newcomer, if all others are busy.
                oldest, _ = oldest_first.popitem(last=False)
                if oldest.cycle and not oldest.cycle.response_complete:  # Calls are counted against their token.
                    oldest_first[oldest] = None
                else:
                    oldest.transport.abort()

        def connection_lost(self, exc: Exception | None) -> None:
            oldest_first.pop(self, None)
            super().connection_lost(exc)

    return Bounded
