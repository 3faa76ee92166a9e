"""Reads and checks the operator's proxy and CA bundle, named by the usual environment variables."""

import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from kanban_docker.errors import Invalid
from kanban_docker.lanes.hosts import parse_rule

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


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
