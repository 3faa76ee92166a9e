"""The operator's own way out to the network: a proxy and a CA bundle, named by the usual variables."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_network

import httpx

from kanban_docker.errors import Invalid
from kanban_docker.lanes.hosts import Target, as_address

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


class Upstream:
    """Raises Invalid for settings that cannot work, rather than quietly going round them."""

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._proxies = {scheme: _proxy(environ, f"{scheme}_proxy") for scheme in ("http", "https")}
        self._exempt = _setting(environ, "no_proxy").lower().replace(",", " ").split()
        self.tls = _tls(tuple((name, environ[name]) for name in _BUNDLE_VARIABLES if environ.get(name)))

    def proxy_for(self, scheme: str, target: Target) -> httpx.URL | None:
        address = as_address(target.host)
        if target.host == "localhost" or (address and address.is_loopback):  # There it would mean the proxy's own.
            return None
        return None if any(_exempts(entry, target) for entry in self._exempt) else self._proxies[scheme]

    def httpx_proxy_for(self, url: httpx.URL) -> httpx.Proxy | None:
        via = self.proxy_for(url.scheme, target_of(url))
        return httpx.Proxy(via, ssl_context=self.tls if via.scheme == "https" else None) if via else None


def target_of(url: httpx.URL) -> Target:
    return Target(url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80))


def _setting(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name) or environ.get(name.upper(), "")).strip()


def _proxy(environ: Mapping[str, str], name: str) -> httpx.URL | None:
    if not (text := _setting(environ, name)):
        return None
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and target_of(url).port in range(1, 65536):
            return url
    # The value is not quoted: it may hold a password.
    raise Invalid(f"{name.upper()} is not an HTTP proxy. Write it like http://user:password@proxy.example.com:3128.")


def _exempts(entry: str, target: Target) -> bool:
    if address := as_address(target.host):
        with suppress(ValueError):
            return address in ip_network(entry.strip("[]"), strict=False)
    return entry == "*" or any(f".{form}".endswith("." + entry.lstrip("*.")) for form in (target.host, str(target)))


@cache
def _tls(bundles: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    if not bundles:
        context = httpx.create_ssl_context(trust_env=False)
        context.load_default_certs()
        return context
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for name, path in bundles:
        try:
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path, None)))
        except OSError as error:
            raise Invalid(f"cannot load {name} ({path}): {error}. Point it at PEM certificates, or unset it.") from None
    return context
