"""Opens a connection for a worker, only to an address that its rules allow."""

import asyncio
import socket
import ssl
from base64 import b64encode
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address

import h11
import httpx

from kanban_docker.lanes.hosts import Address, HostRule, Target, as_address, missing_rule
from kanban_docker.proxy.upstream import target_of
from kanban_docker.proxy.wire import HEADER_LIMIT, Header, Peer

Resolver = Callable[[str], Awaitable[Sequence[Address]]]
_TIMEOUT_PER_ADDRESS = 3.0
# Slow look-ups must not use up the threads on which the policies answer.
_lookups = ThreadPoolExecutor(16, "lookup")


class NotAllowed(Exception):
    def __init__(self, cause: str, needed: HostRule) -> None:
        super().__init__(cause)
        self.needed = needed


async def resolve(name: str) -> Sequence[Address]:
    found = await asyncio.get_running_loop().run_in_executor(
        _lookups, socket.getaddrinfo, name, None, socket.AF_UNSPEC, socket.SOCK_STREAM
    )
    return [ip_address(entry[4][0]) for entry in found]


async def allowed_addresses(
    rules: Sequence[HostRule], target: Target, resolver: Resolver, *, is_proxied: bool
) -> list[Address]:
    """Resolve the target, and keep what the rules allow. The name is judged first: even a look-up carries data out."""
    if not any(rule.matches(target) for rule in rules):
        raise NotAllowed(f"{target} is not an allowed host", HostRule(*target))
    try:
        addresses = [literal] if (literal := as_address(target.host)) else await resolver(target.host)
    except socket.gaierror:
        if is_proxied:  # On many such networks only the proxy can resolve outside names.
            return []
        raise
    missing = {address: missing_rule(rules, target, address) for address in addresses}
    allowed = [address for address, rule in missing.items() if not rule]
    # A proxy picks the address itself, so there every one of them has to pass.
    if (needed := next(filter(None, missing.values()), None)) and (is_proxied or not allowed):
        raise NotAllowed(f"{target} leads to a private or local address", needed)
    return allowed


async def connect_directly(addresses: Sequence[Address], port: int) -> Peer:
    if not addresses:
        raise ConnectionError("the name has no address")
    for address in addresses[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(_TIMEOUT_PER_ADDRESS):
                return await _connect(str(address), port)
    return await _connect(str(addresses[-1]), port)


async def connect_to_proxy(proxy: httpx.URL, tls: ssl.SSLContext) -> Peer:
    try:
        return await _connect(*target_of(proxy), tls if proxy.scheme == "https" else None)
    except OSError as error:
        raise ConnectionError(f"the operator's proxy does not answer ({type(error).__name__})") from error


async def open_tunnel(server: Peer, proxy: httpx.URL, target: Target) -> None:
    headers = [(b"Host", str(target).encode()), *credentials(proxy)]
    await server.send(h11.Request(method="CONNECT", target=str(target), headers=headers), h11.EndOfMessage())
    if not 200 <= (status := getattr(await server.receive(), "status_code", 0)) < 300:
        raise ConnectionError(f"the operator's proxy answered {status or 'nothing'}")


def credentials(proxy: httpx.URL | None) -> list[Header]:
    if not (proxy and proxy.userinfo):
        return []
    return [(b"Proxy-Authorization", b"Basic " + b64encode(f"{proxy.username}:{proxy.password}".encode()))]


async def _connect(host: str, port: int, tls: ssl.SSLContext | None = None) -> Peer:
    return Peer(*await asyncio.open_connection(host, port, ssl=tls), h11.Connection(h11.CLIENT, HEADER_LIMIT))
