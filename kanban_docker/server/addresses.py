"""Where the gateway may listen on TCP."""

from pathlib import Path
from typing import NamedTuple

from kanban_docker.errors import Invalid
from kanban_docker.lanes.hosts import as_address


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
        import ssl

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
