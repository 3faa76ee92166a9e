"""Where the API listens: always on the workers' Unix socket, and on TCP if asked."""

import ipaddress
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kanban_docker.errors import Invalid, KanbanError

if TYPE_CHECKING:
    import uvicorn

    from kanban_docker.dispatch.reconcile import Dispatcher

_BACKLOG = 1024
_loading = threading.Lock()


class Address(NamedTuple):
    host: str
    port: int
    certificate: Path | None
    key: Path | None


def parse_address(text: str, certificate: Path | None, key: Path | None) -> Address:
    host, _, port = text.strip().rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not (port.isascii() and port.isdecimal() and int(port) < 65536):
        raise Invalid(f"'{text}' is not an address. Write it like 127.0.0.1:8080.")
    if certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise Invalid(
                f"cannot load --tls-cert and --tls-key: {error}. Give PEM files with no passphrase."
            ) from error
    elif not _is_loopback(host):
        raise Invalid(
            f"cannot listen on {host} without TLS: tokens would cross the network in the clear. "
            "Add --tls-cert and --tls-key, or listen on 127.0.0.1."
        )
    return Address(host, int(port), certificate, key)


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _bind_unix(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with chdir(path.parent):  # A socket's path may have only about 100 bytes.
        listener.bind(path.name)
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
    """The socket is bound already, so cards can start, and their calls queue, while the web stack loads."""

    def __init__(self, dispatcher: "Dispatcher", listener: socket.socket, address: Address | None) -> None:
        super().__init__(daemon=True)
        self._dispatcher, self._listener, self._address = dispatcher, listener, address
        self._server: uvicorn.Server | None = None
        self._closing = threading.Event()

    def run(self) -> None:
        with _loading:
            import uvicorn

            from kanban_docker.gateway.api import make_app

            config = uvicorn.Config(
                make_app(self._dispatcher, self._closing.is_set),
                log_config=None,
                log_level="error",
                lifespan="off",
                ws="none",
                proxy_headers=False,
                backlog=_BACKLOG,
                timeout_graceful_shutdown=2,
                ssl_certfile=self._address.certificate if self._address else None,
                ssl_keyfile=self._address.key if self._address else None,
            )
        self._server = uvicorn.Server(config)
        if not self._closing.is_set():
            self._server.run([self._listener])

    def close(self) -> None:
        self._closing.set()
        if self._server:
            self._server.should_exit = True
        self.join(5)


@contextmanager
def listening(dispatcher: "Dispatcher", address: Address | None = None) -> Iterator[str | None]:
    """Yield the URL of the TCP endpoint, if there is one."""
    with ExitStack() as stack:
        path, url = dispatcher.board.paths.socket, None
        endpoints = [_Endpoint(dispatcher, stack.enter_context(_bind_unix(path)), None)]
        stack.callback(path.unlink, missing_ok=True)
        if address:
            listener = stack.enter_context(_bind_tcp(address))
            endpoints.append(_Endpoint(dispatcher, listener, address))
            host = f"[{address.host}]" if ":" in address.host else address.host
            url = f"{'https' if address.certificate else 'http'}://{host}:{listener.getsockname()[1]}"
        for endpoint in endpoints:
            endpoint.start()
            stack.callback(endpoint.close)
        yield url
