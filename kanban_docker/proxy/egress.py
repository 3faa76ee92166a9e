"""The forward proxy through which a worker reaches the hosts that its lane allows, and no others."""

import asyncio
import json
import re
import socket
from base64 import b64decode
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple, Protocol

import h11

from kanban_docker.errors import Invalid, Unavailable
from kanban_docker.guest.relay import LOOPBACK_PATH
from kanban_docker.lanes.hosts import Address, HostRule, Target, parse_target
from kanban_docker.proxy import connect, wire
from kanban_docker.proxy.reports import Reports
from kanban_docker.proxy.upstream import Upstream
from kanban_docker.proxy.wire import HEADER_LIMIT, Peer, Refusal

CONNECTIONS_PER_TOKEN = 128
SILENT_CONNECTIONS = 256
HEADER_TIMEOUT = 10.0
CONNECT_TIMEOUT = 20.0
IDLE_TIMEOUT = 900.0
# Relays ask again for their loopback hosts, so that a grant reaches a running worker. Many relays ask less often.
_RELAY_POLLS_A_SECOND = 20
_SHORTEST_RELAY_PAUSE, _LONGEST_RELAY_PAUSE = 1.0, 60.0
_ABSOLUTE_URI = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)


class EgressPolicy(Protocol):
    """Called on other threads, several at once."""

    def rules(self, token: str) -> Sequence[HostRule] | None:
        """None if the run is unknown or has ended."""

    def loopback_hosts(self, token: str) -> Sequence[Target]:
        """The allowed hosts that the run's relay is to put on the worker's own loopback."""

    def record(self, token: str, host_port: str, allowed: bool) -> None:
        """Once for each connection made or refused. A refusal is recorded before the worker hears of it."""

    def cure(self, token: str, needed: HostRule) -> str:
        """How the rule can be granted. Quick."""


class _Request(NamedTuple):
    head: h11.Request
    token: str
    target: Target
    path: str | None  # None for a tunnel.


class EgressProxy:
    def __init__(self, policy: EgressPolicy, upstream: Upstream, resolver: connect.Resolver) -> None:
        self._policy, self._upstream, self._resolver = policy, upstream, resolver
        self._reports = Reports()
        self._tasks: set[asyncio.Task[None]] = set()
        self._silent: list[Peer] = []
        self._open: Counter[str] = Counter()
        self._last_poll_due = 0.0

    async def listen(self, listener: socket.socket) -> None:
        self._server = await asyncio.start_unix_server(self._accept, sock=listener, backlog=SILENT_CONNECTIONS)

    async def aclose(self) -> None:
        """Closes the listener and every connection, and waits until all is recorded."""
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._reports.finish()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Peer(reader, writer, h11.Connection(h11.SERVER, HEADER_LIMIT))
        task = asyncio.create_task(self._handle(client))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: client.close())

    async def _handle(self, client: Peer) -> None:
        with suppress(OSError, h11.ProtocolError):  # The client left, or a reply broke off: only hanging up is left.
            try:
                head = await self._read_head(client)
                if head.target == LOOPBACK_PATH.encode():
                    await self._list_loopback_hosts(client, _token(head))
                else:
                    await self._admit(client, _parse_request(head))
            except Refusal as refusal:
                await _refuse(client, refusal)

    async def _read_head(self, client: Peer) -> h11.Request:
        self._silent.append(client)
        for oldest in self._silent[:-SILENT_CONNECTIONS]:  # These have shown no token to be counted against.
            oldest.close()
        try:
            async with asyncio.timeout(HEADER_TIMEOUT):
                head = await client.receive()
        except h11.RemoteProtocolError as error:
            message = f"the proxy takes plain HTTP, with at most {HEADER_LIMIT} bytes of headers."
            raise Refusal(error.error_status_hint, message) from error
        finally:
            self._silent.remove(client)
        if not isinstance(head, h11.Request):
            raise ConnectionError
        return head

    async def _list_loopback_hosts(self, client: Peer, token: str) -> None:
        """Tell a relay which hosts to forward, and when to ask again."""
        try:
            targets = await asyncio.to_thread(self._policy.loopback_hosts, token)
        except Unavailable as error:
            raise Refusal(503, "the board is busy. Try again.") from error
        now = asyncio.get_running_loop().time()
        pause = self._last_poll_due + 1 / _RELAY_POLLS_A_SECOND - now
        pause = min(max(pause, _SHORTEST_RELAY_PAUSE), _LONGEST_RELAY_PAUSE)
        self._last_poll_due = now + pause
        body = json.dumps({"hosts": targets, "pause": pause}).encode()
        head = h11.Response(status_code=200, headers=[("Content-Length", str(len(body))), ("Connection", "close")])
        await client.send(head, h11.Data(body), h11.EndOfMessage())
        await client.flush()

    async def _admit(self, client: Peer, request: _Request) -> None:
        if self._open[request.token] >= CONNECTIONS_PER_TOKEN:
            raise Refusal(429, f"a run may have {CONNECTIONS_PER_TOKEN} connections open at once. Try again.")
        connection = Counter([request.token])
        self._open += connection
        try:
            await self._carry(client, request, await self._rules(request.token))
        except (OSError, h11.ProtocolError) as error:
            if client.http.our_state is not h11.SEND_RESPONSE:
                raise
            status, cause = (504, "no answer in time") if isinstance(error, TimeoutError) else (502, str(error))
            raise Refusal(status, f"cannot reach {request.target}: {cause}.") from error
        finally:
            self._open -= connection

    async def _rules(self, token: str) -> Sequence[HostRule]:
        try:
            rules = await asyncio.to_thread(self._policy.rules, token)
        except Unavailable as error:
            raise Refusal(503, "the board is busy. Try again.") from error
        if rules is None:
            raise Refusal(407, "the token is wrong, or its run has ended.")
        return rules

    async def _addresses(self, request: _Request, rules: Sequence[HostRule], *, is_proxied: bool) -> list[Address]:
        try:
            return await connect.allowed_addresses(rules, request.target, self._resolver, is_proxied=is_proxied)
        except connect.NotAllowed as error:
            await self._reports.send(self._policy.record, request.token, str(request.target), False)
            if (now := await self._rules(request.token)) != rules:  # `lanes test` allows a host as it hears of it.
                return await self._addresses(request, now, is_proxied=is_proxied)
            raise Refusal(403, f"{error}. {self._policy.cure(request.token, error.needed)}") from error

    async def _carry(self, client: Peer, request: _Request, rules: Sequence[HostRule]) -> None:
        head, token, target, path = request
        proxy = self._upstream.proxy_for("http" if path else "https", target)
        with ExitStack() as stack:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                addresses = await self._addresses(request, rules, is_proxied=bool(proxy))
                if proxy:
                    server = stack.enter_context(closing(await connect.connect_to_proxy(proxy, self._upstream.tls)))
                    if not path:
                        await connect.open_tunnel(server, proxy, target)
                else:
                    server = stack.enter_context(closing(await connect.connect_directly(addresses, target.port)))
            self._reports.send(self._policy.record, token, str(target), True)
            async with asyncio.timeout(IDLE_TIMEOUT) as idle:
                client.on_traffic = server.on_traffic = lambda: _postpone(idle)
                if path:
                    host = str(target).removesuffix(":80")  # Whatever Host the worker sent, the server sees this one.
                    headers = [(b"Host", host.encode()), *connect.credentials(proxy), *wire.end_to_end(head)]
                    uri = f"http://{host}{path}" if proxy else path
                    await wire.exchange(client, server, h11.Request(method=head.method, target=uri, headers=headers))
                else:
                    await wire.tunnel(client, server)
                await client.flush()


async def serve(
    listener: socket.socket,
    policy: EgressPolicy,
    upstream: Upstream,
    resolver: connect.Resolver = connect.resolve,
) -> EgressProxy:
    """Start serving on a bound Unix socket, which then belongs to the proxy."""
    proxy = EgressProxy(policy, upstream, resolver)
    await proxy.listen(listener)
    return proxy


def _postpone(idle: asyncio.Timeout) -> None:
    with suppress(RuntimeError):  # It has just run out.
        idle.reschedule(asyncio.get_running_loop().time() + IDLE_TIMEOUT)


def _parse_request(head: h11.Request) -> _Request:
    if len(head.target) + sum(len(name) + len(value) for name, value in head.headers) > HEADER_LIMIT:
        raise Refusal(431, f"a request may have {HEADER_LIMIT} bytes of headers.")
    token, text = _token(head), head.target.decode()
    try:
        if head.method == b"CONNECT":
            return _Request(head, token, parse_target(text), None)
        if uri := _ABSOLUTE_URI.match(text):
            return _Request(head, token, parse_target(uri[1], 80), "/" + uri[2].removeprefix("/"))
    except Invalid as error:
        raise Refusal(400, str(error)) from error
    raise Refusal(400, "this is a proxy. Ask for a whole http:// URL, or use CONNECT for anything else.")


def _token(head: h11.Request) -> str:
    scheme, _, encoded = dict(head.headers).get(b"proxy-authorization", b"").partition(b" ")
    with suppress(ValueError):
        if scheme.lower() == b"basic" and (token := b64decode(encoded).decode().partition(":")[2]):
            return token
    raise Refusal(407, "the proxy needs this run's token. Use the URL in HTTPS_PROXY as it stands.")


async def _refuse(client: Peer, refusal: Refusal) -> None:
    """Send a refusal. Its message is also the reason phrase, which is all that most tools show of a refused tunnel."""
    reason = re.sub(r"[^ -~]", "?", refusal.message).encode()
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(reason) + 1)), ("Connection", "close")]
    if refusal.status == 407:
        headers.append(("Proxy-Authenticate", 'Basic realm="kanban-docker"'))
    await client.send(h11.Response(status_code=refusal.status, reason=reason, headers=headers))
    with suppress(h11.LocalProtocolError):  # A reply to HEAD has no body.
        await client.send(h11.Data(reason + b"\n"), h11.EndOfMessage())
    await client.linger()
