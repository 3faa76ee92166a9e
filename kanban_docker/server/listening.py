"""Binds the servers' sockets, and serves them on one background thread."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.errors import KanbanError
from kanban_docker.server.addresses import Address, Listeners
from kanban_docker.sockets import socket_address
lazy from kanban_docker.server import app

_BACKLOG = 1024
_QUIET_MOMENT_MS = 1000
_EXIT_TIMEOUT = 5.0


@contextmanager
def listening(
    dispatcher: Dispatcher, address: Address | None = None, public_url: str | None = None
) -> Iterator[str | None]:
    """Serve the workers' sockets, and with an address the API and dashboard on TCP. Yield the URL of that."""
    paths, closing, loading = dispatcher.board.paths, threading.Event(), threading.Event()
    with ExitStack() as stack:
        tcp = stack.enter_context(_bind_tcp(address)) if address else None
        listeners = Listeners(
            api=stack.enter_context(_bind_unix(paths.socket)),
            egress=stack.enter_context(_bind_unix(paths.egress_socket)),
            model=stack.enter_context(_bind_unix(paths.model_socket)),
            swarm=stack.enter_context(_bind_unix(paths.job_socket)),
            tcp=tcp,
        )

        def serve() -> None:
            # The servers take a third of a second to import, which would hold up the first card, and which a short
            # command may never need. Meanwhile callers queue on the bound sockets.
            poller = select.poll()
            for listener in filter(None, listeners):
                poller.register(listener, select.POLLIN)
            while not (tcp or poller.poll(_QUIET_MOMENT_MS) or not dispatcher.jobs.busy() or closing.is_set()):
                pass
            loading.set()
            if not closing.is_set():
                try:
                    app.run(dispatcher, listeners, address, public_url, closing)
                finally:  # If they cannot be served, callers are refused rather than kept waiting.
                    for listener in filter(None, listeners):
                        listener.close()

        thread = threading.Thread(target=serve, name="servers", daemon=True)
        thread.start()
        try:
            yield address.url(tcp.getsockname()[1]) if address and tcp else None
        finally:
            closing.set()
            if loading.is_set():
                thread.join(_EXIT_TIMEOUT)


@contextmanager
def _bind_unix(path: Path) -> Iterator[socket.socket]:
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with socket_address(path) as address:
            listener.bind(address)
        try:
            path.chmod(0o666)  # Its folder keeps other users of the host out.
            listener.listen(_BACKLOG)
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _bind_tcp(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise KanbanError(
            f"cannot listen on {address.host}:{address.port}: {error.strerror}. Choose another."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
