"""Where the gateway listens: on the workers' Unix sockets, and for the API on TCP too if asked."""

import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kanban_docker.errors import KanbanError
from kanban_docker.server import servers
from kanban_docker.server.addresses import Address
from kanban_docker.sockets import socket_address

if TYPE_CHECKING:
    from kanban_docker.dispatch.reconcile import Dispatcher

_BACKLOG = 1024
_QUIET_MOMENT = 1.0


def _bind_unix(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with socket_address(path) as address:
        listener.bind(address)
    path.chmod(0o666)  # Its folder keeps other users of the host out.
    listener.listen(_BACKLOG)
    return listener


def _bind_tcp(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address[:2], family=family, backlog=_BACKLOG)
    except OSError as error:
        raise KanbanError(
            f"cannot listen on {address.host}:{address.port}: {error.strerror}. Choose another."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Endpoint(threading.Thread):
    """Its socket is bound already. What serves it is slow to load, so that waits for a caller or a quiet moment."""

    def __init__(
        self,
        listener: socket.socket,
        serve: Callable[[socket.socket], object],
        closing: threading.Event,
        preload: Callable[[], bool],
    ) -> None:
        super().__init__(daemon=True)
        self._listener, self._serve, self._closing, self._preload = listener, serve, closing, preload
        self._is_serving = False

    def run(self) -> None:
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        while not (poller.poll(_QUIET_MOMENT * 1000) or self._preload() or self._closing.is_set()):
            pass
        if not self._closing.is_set():
            self._is_serving = True
            with self._listener:  # If it cannot be served, callers are refused rather than kept waiting.
                self._serve(self._listener)

    def finish(self) -> None:
        if self._is_serving:
            self.join(5)


@contextmanager
def listening(
    dispatcher: "Dispatcher", address: Address | None = None, front: servers.Front | None = None
) -> Iterator[str | None]:
    """Yield the URL of the TCP endpoint, if there is one. Only that endpoint gets the `front`."""
    paths, url, closing = dispatcher.board.paths, None, threading.Event()
    dispatcher.readiness.require_way_out = servers.require_way_out
    services = {
        paths.socket: partial(servers.api, dispatcher, closing, None, None),
        paths.egress_socket: partial(servers.egress, dispatcher, closing),
        paths.model_socket: partial(servers.model, dispatcher, closing),
        paths.job_socket: partial(servers.jobs, dispatcher, closing),
    }
    with ExitStack() as stack:
        endpoints = []
        for path, serve in services.items():
            preload = (lambda: not dispatcher.jobs.busy()) if path == paths.socket else (lambda: False)
            endpoints.append(_Endpoint(stack.enter_context(_bind_unix(path)), serve, closing, preload))
            stack.callback(path.unlink, missing_ok=True)
        if address:
            listener = stack.enter_context(_bind_tcp(address))
            serve = partial(servers.api, dispatcher, closing, address.certificate, address.key, front=front)
            endpoints.append(_Endpoint(listener, serve, closing, lambda: True))
            host = f"[{address.host}]" if ":" in address.host else address.host
            url = f"{'https' if address.certificate else 'http'}://{host}:{listener.getsockname()[1]}"
        for endpoint in endpoints:
            endpoint.start()
            stack.callback(endpoint.finish)
        stack.callback(closing.set)
        yield url
