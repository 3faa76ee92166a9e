"""What the board must know of each runtime without loading it: where its workers are, and which keys it takes."""

from collections.abc import Mapping
from typing import NamedTuple

LOCAL_CONTAINERS = "docker"  # The runtime for setup, saving and `shell`, wherever the workers are
AGENT_KEYS = {"model", "model_url", "model_key", "instructions", "web_tools", "token_budget", "daily_token_budget"}
AGENT_KEYS |= {"cost_budget", "daily_cost_budget", "prices"}
SETUP_KEYS = {"setup_files", "setup_secrets", "setup_hosts", "setup_timeout"}
_STARTING_KEYS = {"on_success", "env", "secrets", "max_log", "repo", "base", "workdir", "check"}
_CONTAINER_KEYS = {
    *("image", "build", "entrypoint", "command", "memory", "cpus", "pids", "allow_hosts"),
    *("agent", "profile", "context_window", "setup", *AGENT_KEYS, *SETUP_KEYS, *_STARTING_KEYS),
}
_NOT_ON_A_SWARM = {
    "mounts": "its nodes do not have this machine's folders",
    "services": "a Swarm cannot put one container on another's loopback",
    "tmp_size": "a job's /tmp and $HOME are on its node's disk",
    "network": "its jobs have no network but our proxy",
}


class RuntimeKind(NamedTuple):
    family: str  # The `Runtime` that watches its workers
    keys: set[str]  # Besides those that every lane takes
    in_container: bool = False
    # Its workers share no folder with us and report to `serve`. Setup and saving run on the local engine.
    is_remote: bool = False
    is_outside: bool = False  # Its workers claim cards themselves, and take no slot.
    is_by_hand: bool = False  # A person made the claim, with `claim`.
    is_plugin: bool = False
    cannot_honour: Mapping[str, str] = {}  # Why not, by key

    @property
    def is_pull(self) -> bool:
        """Whether a service claims its cards through the API."""
        return self.is_outside and not self.is_by_hand

    @property
    def on_host(self) -> bool:
        """Whether we start its workers as processes on this machine."""
        return not (self.in_container or self.is_outside)

    @property
    def in_local_container(self) -> bool:
        """Whether a worker's handle is the id of a container on the dispatcher's engine."""
        return self.in_container and not self.is_remote

    @property
    def families(self) -> set[str]:
        """Every `Runtime` that its runs use."""
        return {self.family, LOCAL_CONTAINERS} if self.is_remote else {self.family}

    @property
    def unused_keys(self) -> set[str]:
        return set().union(*(kind.keys for kind in BUILT_IN.values())) - self.keys


BUILT_IN = {
    "docker": RuntimeKind("docker", {*_CONTAINER_KEYS, *_NOT_ON_A_SWARM}, in_container=True),
    "swarm": RuntimeKind(
        "swarm", {*_CONTAINER_KEYS, "constraints"}, in_container=True, is_remote=True, cannot_honour=_NOT_ON_A_SWARM
    ),
    "process": RuntimeKind("process", {"command", "profile", *_STARTING_KEYS}),
    "pull": RuntimeKind("pull", set(), is_outside=True),
}
CONTAINER_RUNTIMES = {name for name, kind in BUILT_IN.items() if kind.in_container}
_PLUGIN = RuntimeKind("process", _STARTING_KEYS, is_plugin=True)
_BY_HAND = BUILT_IN["pull"]._replace(is_by_hand=True)


def kind_of(runtime: str) -> RuntimeKind:
    """The facts about a runtime. Any name that is not built in is a plugin's."""
    return _BY_HAND if runtime == "manual" else BUILT_IN.get(runtime, _PLUGIN)


def family(runtime: str) -> str:
    return kind_of(runtime).family
