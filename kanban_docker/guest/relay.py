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

OUTAGE_PATIENCE = 60.0
PAUSE = 0.05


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


def pipe(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(inside: socket.socket, path: str) -> None:
    with suppress(OSError, RuntimeError), inside, connect(path) as outside:
        inside.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=pipe, args=(outside, inside))
        replies.start()
        pipe(inside, outside)
        replies.join()


def accept(listener: socket.socket, path: str) -> None:
    while True:
        try:
            threading.Thread(target=relay, args=(listener.accept()[0], path)).start()
        except (OSError, RuntimeError):  # Out of files or threads: that connection is lost, but not the port.
            time.sleep(PAUSE)


def listen(argument: str) -> tuple[socket.socket, str]:
    port, _, path = argument.partition("=")
    if not (path and port.isdecimal() and 0 < int(port) < 65536):
        sys.exit(f"'{argument}' is not PORT=SOCKET_PATH.")
    try:
        return socket.create_server(("127.0.0.1", int(port)), backlog=1024), path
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
