"""Which hosts a lane may reach, and which addresses their names may lead to."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

from kanban_docker.errors import Invalid

Address = IPv4Address | IPv6Address

LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_WEB_PORTS = (80, 443)
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:\[\]]*)(?::([^:]*))?")
_LABEL = re.compile(r"[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_THIS_NETWORK = ip_network("0.0.0.0/8")
_LOCAL_NAT64 = ip_network("64:ff9b:1::/48")
_ENDING_IN_IPV4 = (*map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96")), _LOCAL_NAT64)


class Target(NamedTuple):
    """Where a worker asks to go. The host is a lower-case ASCII name, or an address without brackets."""

    host: str
    port: int

    def __str__(self) -> str:
        return str(HostRule(self.host, self.port))


class HostRule(NamedTuple):
    """An allowed host. A wildcard stands for the names below `host`, at any depth, but not for `host` itself."""

    host: str
    port: int | None = None
    is_wildcard: bool = False

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return ("*." if self.is_wildcard else "") + host + (f":{self.port}" if self.port else "")

    @property
    def ports(self) -> tuple[int, ...]:
        return (self.port,) if self.port else _WEB_PORTS

    def matches(self, target: Target) -> bool:
        is_named = target.host.endswith("." + self.host) if self.is_wildcard else target.host == self.host
        return is_named and target.port in self.ports


def parse_rule(text: str) -> HostRule:
    try:
        return _parse(text.strip())
    except ValueError as cause:
        raise Invalid(
            f"{text[:300]!r} is not a host: {cause}. "
            "Write it like packages.example.com, *.example.org:8443, 192.0.2.7 or [2001:db8::7]:8080."
        ) from None


def parse_target(text: str, default_port: int | None = None) -> Target:
    rule = parse_rule(text)
    if rule.is_wildcard or not (port := rule.port or default_port):
        raise Invalid(f"'{rule}' is not one host and port. Write it like packages.example.com:443.")
    return Target(rule.host, port)


def covers(rule: HostRule, other: HostRule) -> bool:
    """Whether `rule` allows all that `other` does. No wildcard covers an exact name, which may be private."""
    is_below = rule.is_wildcard and other.host.endswith("." + rule.host)
    has_names = rule.is_wildcard == other.is_wildcard and (rule.host == other.host or is_below)
    return has_names and set(other.ports) <= set(rule.ports)


def missing_rule(rules: Iterable[HostRule], target: Target, address: Address) -> HostRule | None:
    """The rule that would have to be added before `target` may be reached at `address`; None if it may be now."""
    rules, inner = list(rules), _unwrapped(address)
    matching = [rule for rule in rules if rule.matches(target)]
    if not matching:
        return HostRule(*target)
    if any(rule.matches(Target(str(form), target.port)) for rule in rules for form in (address, inner)):
        return None
    if target.host == "localhost" and address.is_loopback:
        return None
    if inner.is_loopback or inner.is_link_local or inner.is_unspecified or inner.is_multicast or inner in _THIS_NETWORK:
        return HostRule(str(inner), target.port)
    # A site's own NAT64 prefix may keep the IPv4 address elsewhere than at the end.
    is_site_local = isinstance(inner, IPv6Address) and inner.is_site_local
    is_public = inner.is_global and address not in _LOCAL_NAT64 and not is_site_local
    return None if is_public or not all(rule.is_wildcard for rule in matching) else HostRule(*target)


def loopback_targets(rules: Iterable[HostRule]) -> list[Target]:
    """The allowed hosts that a worker would take for its own loopback, and so never ask a proxy for."""
    local = [rule for rule in rules if rule.host in LOOPBACK_NAMES and not rule.is_wildcard]
    return [Target(rule.host, port) for rule in local for port in rule.ports]


def as_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_link_local(host: str) -> bool:
    """Whether a host is such an address, in any of its forms."""
    address = as_address(host)
    return bool(address and _unwrapped(address).is_link_local)


def _unwrapped(address: Address) -> Address:
    # Not `is_loopback`, which also holds for ::ffff:127.0.0.1.
    if isinstance(address, IPv4Address) or str(address) in ("::", "::1"):
        return address
    if any(address in network for network in _ENDING_IN_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.teredo[1] if address.teredo else address.sixtofour or address


def _parse(text: str) -> HostRule:
    if "/" in text or "@" in text:
        raise ValueError("a rule has no scheme, user, path or address range")
    if not (parts := _HOST_AND_PORT.fullmatch(text)):
        raise ValueError("a port follows one colon, and an IPv6 address goes in brackets")
    host, port = parts.groups()
    if port is not None and not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise ValueError("a port is a number from 1 to 65535")
    number = int(port) if port else None
    if host.startswith("["):
        if not isinstance(address := as_address(host[1:-1]), IPv6Address) or address.scope_id:
            raise ValueError("brackets hold an IPv6 address, with no zone")
        return HostRule(str(address.ipv4_mapped or address), number)
    if as_address(host):
        return HostRule(host, number)
    return HostRule(_name(host.removeprefix("*.")), number, host.startswith("*."))


def _name(text: str) -> str:
    labels = [_ascii(label) for label in text.lower().removesuffix(".").split(".")]
    if "*" in text:
        raise ValueError("a wildcard is '*.' at the start, followed by a domain")
    if not all(map(_LABEL.fullmatch, labels)) or len(name := ".".join(labels)) > 253:
        raise ValueError("a name is up to 253 letters, digits and hyphens, with single dots between its parts")
    if _NUMBER.fullmatch(labels[-1]):  # Resolvers read 127.1 and 0x7f000001 as addresses.
        raise ValueError("an IPv4 address is four plain numbers, with no wildcard")
    return name


def _ascii(label: str) -> str:
    if label.isascii():
        return label
    try:
        # The two IDNA standards send letters such as ß to different domains. Those do not survive the way back.
        if (encoded := label.encode("idna")).decode("idna") == label:
            return encoded.decode()
    except UnicodeError:
        pass
    raise ValueError("this name must be given in its ASCII form (xn--...)")
