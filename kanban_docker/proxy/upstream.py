"""Chooses the operator's proxy, if any, and the CA certificates for an outgoing connection."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_network

import httpx

from kanban_docker.dispatch import network_settings
from kanban_docker.lanes.hosts import Target, as_address


class Upstream:
    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        """Raises Invalid if the settings cannot work."""
        self._settings = network_settings.read(environ)
        self._proxies = {scheme: httpx.URL(url) for scheme, url in self._settings.proxies.items()}

    @property
    def tls(self) -> ssl.SSLContext:
        return self._settings.tls or _default_tls()

    def proxy_for(self, scheme: str, target: Target) -> httpx.URL | None:
        address = as_address(target.host)
        if target.host == "localhost" or (address and address.is_loopback):  # There it would mean the proxy's own.
            return None
        if any(_exempts(entry, target) for entry in self._settings.no_proxy):
            return None
        return self._proxies.get(scheme)

    def httpx_proxy_for(self, url: httpx.URL) -> httpx.Proxy | None:
        via = self.proxy_for(url.scheme, target_of(url))
        return httpx.Proxy(via, ssl_context=self.tls if via.scheme == "https" else None) if via else None


def target_of(url: httpx.URL) -> Target:
    return Target(url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80))


def _exempts(entry: str, target: Target) -> bool:
    if address := as_address(target.host):
        with suppress(ValueError):
            return address in ip_network(entry.strip("[]"), strict=False)
    return entry == "*" or any(f".{form}".endswith("." + entry.lstrip("*.")) for form in (target.host, str(target)))


@cache
def _default_tls() -> ssl.SSLContext:
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    return context
