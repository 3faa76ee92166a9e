#!/usr/bin/env python3
"""Pipe loopback ports to Unix sockets. Usage: relay.py PORT=SOCKET_PATH ..."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Callable, Protocol

OUTAGE_PATIENCE = 60.0
PAUSE = 0.05
CHUNK = 65536


class Stream(Protocol):
    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...
    def shutdown(self, how: int, /) -> None: ...


def connect(path: str) -> socket.socket:
    """Waits for a socket that is missing or refusing: the dispatcher may be restarting."""
    give_up = time.monotonic() + OUTAGE_PATIENCE
    while True:
        outside = socket.socket(socket.AF_UNIX)
        try:
            outside.connect(path)
            return outside
        except OSError as error:
            outside.close()
            if time.monotonic() >= give_up:
                print(f"cannot reach {path}: {error}", file=sys.stderr)
                raise
        time.sleep(PAUSE)


def pipe(source: Stream, sink: Stream) -> None:
    with suppress(OSError):
        while data := source.recv(CHUNK):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def join(inside: Stream, outside: Stream) -> None:
    replies = threading.Thread(target=pipe, args=(outside, inside))
    replies.start()
    pipe(inside, outside)
    replies.join()


def relay(path: str, inside: socket.socket) -> None:
    with suppress(OSError, RuntimeError), inside, connect(path) as outside:
        inside.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        join(inside, outside)


def accept(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    while True:
        try:
            threading.Thread(target=handle, args=(listener.accept()[0],)).start()
        except (OSError, RuntimeError):  # Out of files or threads: that connection is lost, but not the port.
            time.sleep(PAUSE)


def listen(argument: str) -> tuple[socket.socket, Callable[[socket.socket], None]]:
    port, _, path = argument.partition("=")
    if not (path and port.isdecimal() and 0 < int(port) < 65536):
        sys.exit(f"'{argument}' is not PORT=SOCKET_PATH.")
    try:
        return socket.create_server(("127.0.0.1", int(port)), backlog=1024), partial(relay, path)
    except OSError as error:
        sys.exit(f"cannot listen on port {port}: {error.strerror}.")


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    for route in [listen(argument) for argument in sys.argv[1:]] or sys.exit(__doc__):
        threading.Thread(target=accept, args=route).start()
    print("ready", flush=True)
    while True:
        signal.pause()


if __name__ == "__main__":
    main()
