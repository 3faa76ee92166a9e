"""Carry many connections over one stream. Usage: python3 -m PACKAGE.tunnel SOCKET_PATH ...

Run as a program, it listens on the sockets and uses stdin and stdout. The dispatcher holds the other end.
"""

from __future__ import annotations

import itertools
import os
import queue
import socket
import struct
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Callable, Iterable, Iterator

from .relay import CHUNK, accept, join

READY = b"ready\n"
MOST_CONNECTIONS = 1024
_HEADER = struct.Struct(">BQI")  # Kind, channel, length
_OPEN, _DATA, _TAKEN, _CLOSE = range(4)
_WINDOW = 4  # Unread chunks of one connection, so that a slow reader holds up no other.


class Channel:
    """One connection, with as much of a socket's interface as `join` needs."""

    def __init__(self, send: Callable[[int, bytes], None]) -> None:
        self._send = send
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._room = threading.Semaphore(_WINDOW)
        self._is_closed = False

    def recv(self, _size: int) -> bytes:
        if chunk := self._chunks.get():
            self._send(_TAKEN, b"")
        return chunk

    def sendall(self, chunk: bytes) -> None:
        self._room.acquire()
        if self._is_closed:
            raise BrokenPipeError
        self._send(_DATA, chunk)

    def shutdown(self, _how: int) -> None:
        self._send(_DATA, b"")

    def hear(self, kind: int, content: bytes) -> None:
        if kind == _DATA:
            self._chunks.put(content)
            return
        if kind == _CLOSE:
            self._is_closed = True
            self._chunks.put(b"")
        self._room.release()


class Tunnel:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._writing = write, threading.Lock()
        self._channels: dict[int, Channel] = {}
        self._numbers = itertools.count()

    def offer(self, name: str, connection: socket.socket) -> None:
        """Carry a connection to what the other end knows by that name."""
        with suppress(OSError), connection:
            if len(self._channels) < MOST_CONNECTIONS:
                number = self._add(next(self._numbers))
                self._send(number, _OPEN, name.encode())
                self._carry(number, lambda: connection)

    def run(self, stream: Iterable[bytes], dial: Callable[[str], socket.socket] | None = None) -> None:
        """Until the stream ends. Nothing here waits for a single connection."""
        try:
            for kind, number, content in _frames(stream):
                if kind == _OPEN and dial:
                    arguments = self._add(number), partial(dial, content.decode())
                    threading.Thread(target=self._carry, args=arguments, daemon=True).start()
                elif channel := self._channels.get(number):
                    channel.hear(kind, content)
        finally:
            for channel in self._channels.copy().values():
                channel.hear(_CLOSE, b"")

    def _add(self, number: int) -> int:
        self._channels[number] = Channel(partial(self._send, number))
        return number

    def _carry(self, number: int, connect: Callable[[], socket.socket]) -> None:
        with suppress(OSError, RuntimeError), connect() as connection:
            join(connection, self._channels[number])
        del self._channels[number]
        with suppress(OSError):
            self._send(number, _CLOSE, b"")

    def _send(self, number: int, kind: int, content: bytes) -> None:
        with self._writing:
            self._write(_HEADER.pack(kind, number, len(content)) + content)


def _frames(stream: Iterable[bytes]) -> Iterator[tuple[int, int, bytes]]:
    pending = bytearray()
    for piece in stream:
        pending += piece
        while len(pending) >= _HEADER.size:
            kind, number, length = _HEADER.unpack_from(pending)
            if length > CHUNK:
                raise ConnectionError("the tunnel's stream is garbled")
            if len(pending) < (end := _HEADER.size + length):
                break
            yield kind, number, bytes(pending[_HEADER.size : end])
            del pending[:end]


def _listen(path: str) -> socket.socket:
    with suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.chmod(path, 0o666)
    listener.listen(MOST_CONNECTIONS)
    return listener


def _to_stdout(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]


def main() -> None:
    tunnel = Tunnel(_to_stdout)
    for path in sys.argv[1:] or sys.exit(__doc__):
        route = _listen(path), partial(tunnel.offer, os.path.basename(path))
        threading.Thread(target=accept, args=route, daemon=True).start()
    os.write(2, READY)
    tunnel.run(iter(partial(os.read, 0, CHUNK), b""))
    os._exit(0)  # The dispatcher has gone. Callers are refused, and so wait for the next one.


if __name__ == "__main__":
    main()
