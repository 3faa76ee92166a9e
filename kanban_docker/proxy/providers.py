"""Kept-alive connections to model providers."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import httpx

from kanban_docker.proxy.upstream import Upstream

_TIMEOUTS = httpx.Timeout(900.0, connect=10.0).as_dict()
_LIMITS = httpx.Limits(keepalive_expiry=30.0)
_SPARE_PER_PROVIDER = 32


class Providers:
    """Uses transports, not clients: they keep no cookies between lanes and follow no redirects.

    Each carries one call at a time. A shared one polls all its connections for every call: 4 ms with 50 of them.
    """

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._spare: defaultdict[tuple[str, bytes], list[httpx.AsyncHTTPTransport]] = defaultdict(list)

    @asynccontextmanager
    async def post(self, url: httpx.URL, headers: dict[str, str], body: bytes) -> AsyncIterator[httpx.Response]:
        request = httpx.Request("POST", url, headers=headers, content=body, extensions={"timeout": _TIMEOUTS})
        spare = self._spare[url.scheme, url.netloc]
        transport = spare.pop() if spare else self._new_transport(url)
        try:
            async with aclosing(await transport.handle_async_request(request)) as reply:
                yield reply
        finally:
            spare.append(transport)
            if len(spare) > _SPARE_PER_PROVIDER:
                await spare.pop(0).aclose()

    async def aclose(self) -> None:
        while self._spare:
            for transport in self._spare.popitem()[1]:
                await transport.aclose()

    def _new_transport(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        proxy = self._upstream.httpx_proxy_for(url)
        return httpx.AsyncHTTPTransport(verify=self._upstream.tls, proxy=proxy, limits=_LIMITS)
