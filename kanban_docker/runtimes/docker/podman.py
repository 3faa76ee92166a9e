"""Rewrites a container's description so that Podman, through its Docker API, makes the container that Docker would."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kanban_docker.runtimes.protocol import NotTheCardsFault

_CPU_PERIOD = 100_000  # Microseconds
_ADDED_TMPFS = ("/run", "/tmp", "/var/tmp")  # Podman makes these writable on a read-only root.
_ADDED_VARIABLES = [
    spelling for name in ("http", "https", "ftp", "no") for spelling in (f"{name}_proxy", f"{name}_proxy".upper())
]


def require_mountable(*paths: object) -> None:
    """Refuse a path that Podman would misread. It joins a mount's fields with commas, and then splits them again."""
    for path in paths:
        if re.search('[,"\r\n]', str(path)):
            raise NotTheCardsFault(f"Podman cannot mount {path}, which has a comma, a quote or a line break. Move it.")


def adapt(config: Mapping[str, Any]) -> dict[str, Any]:
    """The description that Podman needs. Raises NotTheCardsFault for a mount that it cannot make."""
    host = dict(config["HostConfig"])
    mounts = host.get("Mounts") or []
    for mount in mounts:
        require_mountable(mount["Source"], mount["Target"])
    if host["LogConfig"]["Type"] == "local":
        host["LogConfig"] = {"Type": "k8s-file", "Config": {"max-size": host["LogConfig"]["Config"]["max-size"]}}
    if billionths := host.pop("NanoCpus", 0):  # It would be ignored.
        host |= {"CpuPeriod": _CPU_PERIOD, "CpuQuota": billionths * _CPU_PERIOD // 10**9}
    # `U` gives a tmpfs to the container's user.
    tmpfs = {place: re.sub(r"uid=\d+,gid=\d+", "U,notmpcopyup", how) for place, how in host.get("Tmpfs", {}).items()}
    if host["ReadonlyRootfs"]:
        taken = {*tmpfs, *(mount["Target"] for mount in mounts)}
        tmpfs |= {place: "ro,size=1m" for place in _ADDED_TMPFS if place not in taken}
    # Its service's proxy settings may hold a password. The container's own variables are set after these are unset.
    return {**config, "HostConfig": host | {"Tmpfs": tmpfs}, "UnsetEnv": _ADDED_VARIABLES}


def volumes(config: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Arguments for creating the container's volumes first. Podman would make plain ones, whatever the options."""
    for mount in config["HostConfig"].get("Mounts") or ():
        if options := mount.get("VolumeOptions"):
            yield {
                "name": mount["Source"],
                "driver_opts": options["DriverConfig"]["Options"],
                "labels": options["Labels"],
            }
