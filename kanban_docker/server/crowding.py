"""Bounds a server's connections, so that a caller who opens many and says nothing cannot shut others out."""

import asyncio
from collections import OrderedDict

from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 4096


def bounded_protocol() -> type[H11Protocol]:
    """For one server. uvicorn's own limit refuses the newcomer, and closes nothing."""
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
