"""Ways in which an engine may differ from a plain one on this machine, and what each means for workers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class Trait(NamedTuple):
    is_handled: bool
    text: str


def has_security_option(info: Mapping[str, Any], name: str) -> bool:
    return any(f"name={name}" in option.split(",") for option in info.get("SecurityOptions") or ())


def describe(info: Mapping[str, Any], endpoint: str) -> Iterator[Trait]:
    if has_security_option(info, "rootless"):
        yield Trait(True, "Rootless: workers are uid 0 inside, which is you outside, and have no capabilities.")
    if has_security_option(info, "userns"):
        yield Trait(True, "userns-remap: workers opt out of it, so that the files they write are yours.")
    if has_security_option(info, "selinux"):
        yield Trait(True, "SELinux: workers run with label=disable, so that none of your folders is relabelled.")
    if "Docker Desktop" in info.get("OperatingSystem", ""):
        yield Trait(
            False,
            "Docker Desktop cannot pass the API's Unix socket into a container. Verdicts still arrive, through "
            "$KANBAN_RESULT; comment, attach, create and link from inside a worker need an engine on Linux.",
        )
    if not endpoint.startswith("unix://"):
        yield Trait(False, "The engine may be on another machine. It must see this home at the same path.")
    for key, limit in (("MemoryLimit", "memory"), ("PidsLimit", "pids")):
        if info.get(key) is False:
            yield Trait(False, f"The engine cannot enforce `{limit}`. Turn on that cgroup controller for it.")
