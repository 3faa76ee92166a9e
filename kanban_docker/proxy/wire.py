"""HTTP/1.1 over asyncio streams, and the two ways in which the egress proxy joins one connection to another."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

import h11

HEADER_LIMIT = 64 * 2**10
Header = tuple[bytes, bytes]
_CHUNK = 64 * 2**10
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"upgrade", b"host"}


class Refusal(Exception):
    """An answer of the proxy's own."""

    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Peer:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, http: h11.Connection) -> None:
        self._reader, self._writer, self.http = reader, writer, http
        self.on_traffic: Callable[[], None] = lambda: None

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self._read())
        return event

    async def send(self, *events: h11.Event) -> None:
        await self._write(b"".join(self.http.send(event) or b"" for event in events))

    async def copy_to(self, sink: Peer) -> None:
        await sink._write(self.http.trailing_data[0])
        while data := await self._read():
            await sink._write(data)
        if sink._writer.can_write_eof():
            sink._writer.write_eof()
        else:
            sink._writer.close()

    async def flush(self) -> None:
        self._writer.transport.set_write_buffer_limits(0)
        await self._writer.drain()

    async def linger(self) -> None:
        """Closing with a request unread would reset the connection, and the client might lose our answer."""
        self._writer.write_eof()
        async with asyncio.timeout(2):
            while await self._reader.read(_CHUNK):
                pass

    def close(self) -> None:
        self._writer.transport.abort()

    async def _read(self) -> bytes:
        data = await self._reader.read(_CHUNK)
        self.on_traffic()
        return data

    async def _write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()


async def tunnel(client: Peer, server: Peer) -> None:
    async def upload() -> None:
        with suppress(OSError):  # A server that has stopped reading may still have something to say.
            await client.copy_to(server)
            await server.flush()

    await client.send(h11.Response(status_code=200, reason=b"Connected", headers=[]))
    uploading = asyncio.create_task(upload())
    try:
        await server.copy_to(client)
        await uploading
    finally:
        uploading.cancel()


async def exchange(client: Peer, server: Peer, request: h11.Request) -> None:
    """Carry one request and its reply. A second must not ride on the first one's permission."""

    async def upload() -> None:
        try:
            await _copy_body(client, server)
        except h11.ProtocolError:
            server.close()
        except OSError:
            pass

    await server.send(request)
    uploading = asyncio.create_task(upload())
    try:
        while isinstance(head := await server.receive(), h11.InformationalResponse):
            if head.status_code == 100:
                await client.send(h11.InformationalResponse(status_code=100, headers=[]))
        if not isinstance(head, h11.Response):
            raise ConnectionError("the connection was closed")
        if head.status_code == 407:  # Passed on, it would look like a refusal of the run's token.
            raise ConnectionError("the operator's proxy answered 407")
        await client.send(h11.Response(status_code=head.status_code, reason=head.reason, headers=end_to_end(head)))
        await _copy_body(server, client)
    finally:
        uploading.cancel()


def end_to_end(head: h11.Request | h11.Response) -> list[Header]:
    """The headers to pass on. Credentials for a proxy are never among them."""
    dropped = _HOP_BY_HOP | (_listed_in_connection(head.headers) - {b"content-length", b"transfer-encoding"})
    if any(name == b"transfer-encoding" for name, _ in head.headers):  # Two lengths could be read two ways.
        dropped.add(b"content-length")
    kept = [
        (name, value)
        for name, value in head.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]
    return [*kept, (b"Connection", b"close")]


def _listed_in_connection(headers: Iterable[Header]) -> set[bytes]:
    return {word.strip() for name, value in headers if name == b"connection" for word in value.lower().split(b",")}


async def _copy_body(source: Peer, sink: Peer) -> None:
    while isinstance(event := await source.receive(), h11.Data):
        await sink.send(event)
    await sink.send(h11.EndOfMessage())
