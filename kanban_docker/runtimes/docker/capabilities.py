"""Ways in which an engine may differ from a plain one on this machine, and what each means for workers."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kanban_docker.errors import Invalid

ROUTE_VARIABLE = "KANBAN_SOCKET_ROUTE"


class Capability(NamedTuple):
    is_handled: bool
    text: str


def has_security_option(info: Mapping[str, Any], name: str) -> bool:
    return any(f"name={name}" in option.split(",") for option in info.get("SecurityOptions") or ())


def forced_route() -> str:
    route = os.environ.get(ROUTE_VARIABLE, "")
    if route not in ("", "volume", "bind"):
        raise Invalid(f"{ROUTE_VARIABLE} is '{route}'. Set it to volume or bind, or unset it.")
    return route


def uses_socket_volume(info: Mapping[str, Any]) -> bool:
    """Whether workers find the board's sockets in a named volume, and not in a folder of the host's."""
    return route == "volume" if (route := forced_route()) else _is_desktop(info)


def _is_desktop(info: Mapping[str, Any]) -> bool:
    return "Docker Desktop" in info.get("OperatingSystem", "")


def describe(info: Mapping[str, Any], endpoint: str) -> Iterator[Capability]:
    if has_security_option(info, "rootless"):
        yield Capability(True, "Rootless: workers are uid 0 inside, which is you outside, and have no capabilities.")
    if has_security_option(info, "userns"):
        yield Capability(True, "userns-remap: workers opt out of it, so that the files they write are yours.")
    if has_security_option(info, "selinux"):
        yield Capability(True, "SELinux: workers run with label=disable, so that none of your folders is relabelled.")
    if uses_socket_volume(info):
        cause = "Docker Desktop" if _is_desktop(info) else f"{ROUTE_VARIABLE}=volume"
        yield Capability(
            True, f"{cause}: workers reach the board's sockets in a named volume, through a relay container."
        )
    elif _is_desktop(info):
        yield Capability(
            False,
            "Docker Desktop cannot pass Unix sockets through a bind mount, so workers have only $KANBAN_RESULT: "
            f"no API, no allowed hosts and no model. Unset {ROUTE_VARIABLE}.",
        )
    if not endpoint.startswith("unix://"):
        yield Capability(False, "The engine may be on another machine. It must see this home at the same path.")
    for key, limit in (("MemoryLimit", "memory"), ("PidsLimit", "pids")):
        if info.get(key) is False:
            yield Capability(False, f"The engine cannot enforce `{limit}`. Turn on that cgroup controller for it.")
