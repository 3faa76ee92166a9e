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


def has_containerd_store(info: Mapping[str, Any]) -> bool:
    return ["driver-type", "io.containerd.snapshotter.v1"] in (info.get("DriverStatus") or ())


def is_podman(info: Mapping[str, Any]) -> bool:
    return "BuildahVersion" in info


def is_snap(info: Mapping[str, Any]) -> bool:
    return str(info.get("DockerRootDir")).startswith("/var/snap/")


def is_native(info: Mapping[str, Any]) -> bool:
    """Whether the engine runs on our kernel, as this machine, and unconfined. Any other has to be probed."""
    machine = os.uname()
    return (info.get("KernelVersion"), info.get("Name")) == (machine.release, machine.nodename) and not is_snap(info)


def forced_route() -> str:
    route = os.environ.get(ROUTE_VARIABLE, "")
    if route not in ("", "volume", "bind"):
        raise Invalid(f"{ROUTE_VARIABLE} is '{route}'. Set it to volume or bind, or unset it.")
    return route


def needs_own_image(info: Mapping[str, Any]) -> bool:
    """Whether every lane needs the built-in image, for the probe or for the socket volume's relay."""
    return forced_route() == "volume" or not is_native(info)


def name(info: Mapping[str, Any]) -> str:
    """What the engine is, such as "Docker 28.5.2 (rootless, containerd image store)"."""
    traits = {
        "Docker Desktop": "Docker Desktop" in info.get("OperatingSystem", ""),
        "snap": is_snap(info),
        "rootless": has_security_option(info, "rootless"),
        "containerd image store": has_containerd_store(info),
    }
    product = f"{'Podman' if is_podman(info) else 'Docker'} {info['ServerVersion']}"
    found = ", ".join(trait for trait, applies in traits.items() if applies)
    return f"{product} ({found})" if found else product


def describe(info: Mapping[str, Any], endpoint: str) -> Iterator[Capability]:
    if has_security_option(info, "rootless"):
        yield Capability(True, "Rootless: workers are uid 0 inside, which is you outside, and have no capabilities.")
    if has_security_option(info, "userns"):
        yield Capability(True, "userns-remap: workers opt out of it, so that the files they write are yours.")
    if has_security_option(info, "selinux"):
        yield Capability(True, "SELinux: workers run with label=disable, so that none of your folders is relabelled.")
    if not endpoint.startswith("unix://"):
        yield Capability(False, "The engine may be on another machine. It must see this home at the same path.")
    if has_security_option(info, "rootless") and info.get("CgroupVersion") == "1":  # Podman claims that it can.
        yield Capability(False, "A rootless engine cannot enforce `memory`, `cpus` or `pids` on cgroup v1. Use v2.")
        return
    for key, limit in (("MemoryLimit", "memory"), ("PidsLimit", "pids")):
        if info.get(key) is False:
            yield Capability(False, f"The engine cannot enforce `{limit}`. Turn on that cgroup controller for it.")


def uses_socket_volume(passes_sockets: bool) -> bool:
    """Whether workers find the board's sockets in a named volume, and not in a folder of the host's."""
    return route == "volume" if (route := forced_route()) else not passes_sockets


def describe_route(passes_sockets: bool) -> Iterator[Capability]:
    cause = f"{ROUTE_VARIABLE}=volume" if passes_sockets else "Unix sockets do not cross this engine's file sharing"
    if uses_socket_volume(passes_sockets):
        yield Capability(True, f"{cause}: workers reach the board in a named volume, through a relay container.")
    elif not passes_sockets:
        yield Capability(
            False,
            f"{cause}, so workers have only $KANBAN_RESULT: no API, no allowed hosts and no model. "
            f"Unset {ROUTE_VARIABLE}.",
        )
