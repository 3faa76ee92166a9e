"""Reads and checks the operator's proxy and CA bundle, and passes the bundle on to containers."""

import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

import certifi

from kanban_docker.errors import Invalid
from kanban_docker.lanes.hosts import parse_rule
from kanban_docker.runtimes.protocol import RunFolder
from kanban_docker.runtimes.shared_folder import publish

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
# Where an administrator adds authorities to the system's store, on Debian, Red Hat, SUSE and Arch.
_ADDED_TO_SYSTEM = (
    *("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"),
    *("/etc/pki/trust/anchors", "/etc/ca-certificates/trust-source/anchors"),
)
# What OpenSSL, Go and uv read, and then what the tools that ignore it do.
_CONTAINER_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
_BUNDLE = PurePosixPath("/kanban/in/ca.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")


class NetworkSettings(NamedTuple):
    proxies: dict[str, str]  # The proxy's URL, by the scheme that it is for
    no_proxy: list[str]
    tls: ssl.SSLContext | None  # None unless the operator names a CA bundle


def read(environ: Mapping[str, str] = os.environ) -> NetworkSettings:
    """Return the settings. Raises Invalid for any that cannot work, rather than quietly going round it."""
    proxies = {}
    for scheme in ("http", "https"):
        if text := _variable(environ, f"{scheme}_proxy"):
            proxies[scheme] = _proxy_url(f"{scheme}_proxy", text)
    bundles = tuple((name, environ[name]) for name in _BUNDLE_VARIABLES if environ.get(name))
    no_proxy = _variable(environ, "no_proxy").lower().replace(",", " ").split()
    return NetworkSettings(proxies, no_proxy, _load_bundles(bundles) if bundles else None)


def share_certificates(folder: RunFolder) -> dict[str, str]:
    """Put the operator's own CA certificates, if any, in a run's inputs. Return the variables that name them."""
    named = tuple(os.environ[name] for name in _BUNDLE_VARIABLES if os.environ.get(name))
    folders = filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep))
    if not (bundle := _bundle_for_containers(named or (*folders, *_ADDED_TO_SYSTEM))):
        return {}
    publish(folder.inputs / _BUNDLE.name, bundle)
    return dict.fromkeys(_CONTAINER_VARIABLES, str(_BUNDLE))


@cache
def _bundle_for_containers(places: tuple[str, ...]) -> bytes:
    """The certificates in these files and folders, and the public ones, since the bundle replaces an image's.

    Nothing else is copied: a PEM file may also hold a private key.
    """
    own: list[bytes] = []
    for place in map(Path, places):
        for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
            with suppress(OSError):
                own += _CERTIFICATE.findall(file.read_bytes()) if file.is_file() else []
    public = _CERTIFICATE.findall(certifi.contents().encode()) if own else []
    return b"".join(dict.fromkeys(each.replace(b"\r", b"") + b"\n" for each in (*own, *public)))


def _variable(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name, "").strip() or environ.get(name.upper(), "").strip()


def _proxy_url(name: str, text: str) -> str:
    url = text if "://" in text else f"http://{text}"
    with suppress(Invalid, ValueError):
        parts = urlsplit(url)
        parse_rule(re.sub(r".*@", "", parts.netloc))
        if parts.scheme in ("http", "https") and url.isprintable():
            return url
    # The value is not quoted: it may hold a password.
    raise Invalid(f"{name.upper()} is not an HTTP proxy. Write it like http://user:password@proxy.example.com:3128.")


@cache
def _load_bundles(bundles: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for name, path in bundles:
        try:
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            raise Invalid(f"cannot load {name} ({path}): {error}. Point it at PEM certificates, or unset it.") from None
    return context
