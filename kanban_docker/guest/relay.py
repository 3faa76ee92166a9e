#!/usr/bin/env python3
"""Pipe loopback ports to Unix sockets. Usage: relay.py PORT=SOCKET_PATH ...

If HTTP_PROXY names one of those ports, also forward the run's allowed loopback hosts through that proxy, each on its
own port. No client would ask a proxy for them.
"""

from __future__ import annotations

import base64
import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Callable, Protocol
from urllib.parse import urlsplit

OUTAGE_TIMEOUT = 60.0
PAUSE = 0.05
CHUNK = 65536
LOOPBACK_PATH = "/loopback-hosts"
_ANSWER_TIMEOUT = 25.0


class Stream(Protocol):
    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...
    def shutdown(self, how: int, /) -> None: ...


def connect(path: str) -> socket.socket:
    """Connect to a Unix socket, waiting while it is missing or refusing: the dispatcher may be restarting."""
    give_up = time.monotonic() + OUTAGE_TIMEOUT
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


class LoopbackHosts:
    """Listens on the port of each allowed loopback host, and tunnels its connections through the egress proxy."""

    def __init__(self, proxy_path: str, token: str) -> None:
        self._proxy_path = proxy_path
        self._credentials = base64.b64encode(f"run:{token}".encode()).decode()
        self._hosts: dict[int, str] = {}
        self._pause = 1.0

    def start(self) -> None:
        """Open the ports that are allowed now, and from then on those that are granted."""
        self._refresh()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        while True:
            time.sleep(self._pause)
            self._refresh()

    def _refresh(self) -> None:
        with suppress(OSError, ValueError, RuntimeError), connect(self._proxy_path) as proxy:
            self._ask(proxy, f"GET {LOOPBACK_PATH}")
            with proxy.makefile("rb") as body:
                answer = json.load(body)
            self._pause = answer["pause"]
            for host, port in answer["hosts"]:
                is_new = port not in self._hosts
                self._hosts[port] = host
                if is_new:
                    self._listen(port)

    def _listen(self, port: int) -> None:
        # A port that the worker has taken stays its own. Clients may try ::1 for localhost, where there is IPv6.
        with suppress(OSError):
            for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
                listener = socket.create_server((address, port), family=family, backlog=1024)
                threading.Thread(target=accept, args=(listener, partial(self._forward, port)), daemon=True).start()

    def _forward(self, port: int, inside: socket.socket) -> None:
        with suppress(OSError, RuntimeError), inside, connect(self._proxy_path) as proxy:
            self._ask(proxy, f"CONNECT {self._hosts[port]}:{port}")
            proxy.settimeout(None)
            inside.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            join(inside, proxy)

    def _ask(self, proxy: socket.socket, request: str) -> None:
        """Send a request, and read the head of its reply and no more. Raises ConnectionError unless that is a 200."""
        proxy.settimeout(_ANSWER_TIMEOUT)
        proxy.sendall(f"{request} HTTP/1.0\r\nProxy-Authorization: Basic {self._credentials}\r\n\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := proxy.recv(1)):
            head += byte
        if not head.startswith(b"HTTP/1.1 200"):
            raise ConnectionError("the proxy refused")


def start(routes: list[str], proxy_url: str) -> None:
    """Serve the routes on threads. Their ports open last, since that is the sign that the worker may start."""
    paths = dict(route.partition("=")[::2] for route in routes)
    with suppress(ValueError):  # A lane may have set HTTP_PROXY to anything.
        proxy = urlsplit(proxy_url)
        if proxy.password and str(proxy.port) in paths:
            LoopbackHosts(paths[str(proxy.port)], proxy.password).start()
    for route in [listen(route) for route in routes]:
        threading.Thread(target=accept, args=route).start()


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    if not sys.argv[1:]:
        sys.exit(__doc__)
    start(sys.argv[1:], os.environ.get("HTTP_PROXY", ""))
    print("ready", flush=True)
    while True:
        signal.pause()


if __name__ == "__main__":
    main()
