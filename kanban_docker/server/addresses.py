"""Where the servers listen, and the URL at which browsers reach the dashboard."""

import re
import socket
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid
from kanban_docker.lanes.hosts import as_address

_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?")
_USUAL_PORTS = {"http": 80, "https": 443}


class Listeners(NamedTuple):
    """The bound sockets. All but `tcp` are Unix sockets, for workers."""

    api: socket.socket
    egress: socket.socket
    model: socket.socket
    swarm: socket.socket
    tcp: socket.socket | None


class Address(NamedTuple):
    host: str
    port: int
    certificate: Path | None
    key: Path | None

    def url(self, bound_port: int) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.certificate else 'http'}://{host}:{bound_port}"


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
    elif not is_loopback(host):
        raise Invalid(
            f"cannot listen on {host} without TLS: tokens would cross the network in the clear. "
            "Add --tls-cert and --tls-key, or listen on 127.0.0.1."
        )
    return Address(host, int(port), certificate, key)


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def parse_public_url(text: str) -> str:
    """Check a public URL, and return it as a browser spells it in `Origin`."""
    if not (match := _ORIGIN.fullmatch(text.strip().lower())) or int(match[3] or 0) >= 2**16:
        raise Invalid(f"'{text}' is not a public URL. Write it like https://board.example.com:8443, with no path.")
    scheme, host, port = match[1], match[2], int(match[3] or _USUAL_PORTS[match[1]])
    if scheme == "http" and not is_loopback(host.strip("[]")):
        raise Invalid(f"cannot serve at {text}: sign-ins would cross the network in the clear. Use https.")
    return f"{scheme}://{host}" + ("" if port == _USUAL_PORTS[scheme] else f":{port}")


def host_names(address: Address, public_url: str | None) -> set[str]:
    """The names under which the dashboard answers."""
    return {"localhost", address.host.lower(), urlsplit(public_url or "").hostname or "localhost"}


def announce(board: Board, url: str | None) -> None:
    """Tell other commands where the dashboard is, or that this dispatcher has none."""
    if url:
        url = re.sub(r"//(0\.0\.0\.0|\[::\]):", "//localhost:", url)
    if url != announced(board):
        board.set_meta("dashboard", url)


def announced(board: Board) -> str | None:
    url: str | None = board.meta("dashboard")
    return url
