"""The keys of lanes.toml, their defaults, and which go together."""

import hashlib
import os
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from kanban_docker.board.endings import RetryPolicy
from kanban_docker.errors import did_you_mean
from kanban_docker.lanes.agents import PRESETS
from kanban_docker.lanes.hosts import covers, parse_rule
from kanban_docker.lanes.values import (
    Budget,
    Command,
    Count,
    Cpus,
    Duration,
    HostPath,
    Hosts,
    LaneName,
    LaneNames,
    Lower,
    Memory,
    Mount,
    Size,
    Slots,
    Table,
    Text,
    Url,
    VariableName,
    Variables,
    Word,
    lower_case_keys,
)
from kanban_docker.units import parse_size

HUMAN = "human"
DEFAULT_MEMORY = parse_size("2g")
# The relay's, on the loopback of a worker that has one.
API_PORT, MODEL_PORT, EGRESS_PORT = 18642, 18643, 18644
_DEFAULT_TIME = 3600  # Of an agent's run, and of a check
_LOCK_FILES = [
    *("requirements*.txt", "constraints*.txt", "pyproject.toml", "setup.py", "setup.cfg", "*.lock", "pylock*.toml"),
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lockb"),
    *("go.mod", "go.sum", "Cargo.toml", "pom.xml", "build.gradle*", "*.lockfile", "packages.lock.json"),
]

_AGENT_KEYS = {"model", "model_url", "model_key", "instructions", "web_tools", "token_budget", "daily_token_budget"}
_SETUP_KEYS = {"setup_files", "setup_secrets", "setup_hosts", "setup_timeout"}
_STARTING_KEYS = {"on_success", "env", "secrets", "max_log", "repo", "base", "check"}
_KEYS_BY_RUNTIME = {
    "docker": {
        *("image", "build", "entrypoint", "command", "memory", "cpus", "pids", "tmp_size", "network", "allow_hosts"),
        *("agent", "profile", "setup", "services", "mounts", *_AGENT_KEYS, *_SETUP_KEYS, *_STARTING_KEYS),
    },
    "process": {"command", "profile", *_STARTING_KEYS},
    "pull": set(),
}
_RIVAL_KEYS = (
    ("image", "build"),
    ("command", "profile"),
    *(("agent", key) for key in ("command", "entrypoint", "on_success")),
    *(("network", key) for key in ("allow_hosts", "setup_hosts", "services")),
)


def _default_max_running() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(2 * (os.cpu_count() or 1), memory // DEFAULT_MEMORY))


class Settings(Table):
    """[dispatcher]"""

    max_running: Slots = Field(default_factory=_default_max_running)
    failure_limit: Count = 2
    deferral_limit: Count = 10
    retry_delay: Duration = 2
    claim_ttl: Duration = 15 * 60
    stop_grace: Duration = 5
    stranded_threshold: Duration = 30 * 60
    workspace_roots: list[HostPath] = []
    max_cards_per_run: Slots = 50
    max_depth: Slots = 3
    max_failed_checks: Count = 3
    max_review_rounds: Count = 5
    max_setup_cache: Size = parse_size("10g")

    @property
    def retry_policy(self) -> RetryPolicy:
        return RetryPolicy(self.failure_limit, self.deferral_limit, self.retry_delay)


class Service(Table):
    """[lanes.NAME.services.LABEL]"""

    image: Word
    port: Annotated[int, Field(strict=True, ge=1, le=65535)]
    command: Command | None = None
    env: Variables = {}
    memory: Memory = parse_size("1g")
    cpus: Cpus | None = None
    start_timeout: Duration = 120


class Lane(Table):
    """[lanes.NAME]"""

    description: str | None = None
    runtime: Annotated[Word, Lower] = "docker"
    image: Word | None = None
    build: HostPath | None = None
    entrypoint: list[Text] | None = None
    command: Command | None = None
    profile: LaneName | None = None
    on_success: Annotated[Literal["crash", "complete", "review"], Lower] = "crash"
    role: Annotated[Literal["worker", "orchestrator"], Lower] = "worker"
    may_assign: LaneNames | None = None
    env: Variables = {}
    secrets: list[VariableName] = []

    max_running: Slots | None = None
    max_runtime: Duration | None = None
    memory: Memory = DEFAULT_MEMORY
    cpus: Cpus | None = None
    pids: Annotated[Count, Field(ge=8)] = 1024
    tmp_size: Size = parse_size("1g")
    max_log: Size = parse_size("10m")
    network: Word | None = None
    allow_hosts: Hosts | None = None

    repo: HostPath | None = None
    base: Word | None = None
    check: Command | None = None
    reviewer: LaneNames = []

    agent: Annotated[Word | None, Lower] = None
    model: Word | None = None
    model_url: Url | None = None
    model_key: VariableName | None = None
    instructions: Text | None = None
    web_tools: Annotated[bool, Field(strict=True)] = False
    token_budget: Budget | None = None
    daily_token_budget: Budget | None = None

    setup: Command | None = None
    setup_files: list[Annotated[Word, Field(pattern=r"^[^/\s]\S*$")]] = _LOCK_FILES
    setup_secrets: list[VariableName] = []
    setup_hosts: Hosts = []
    setup_timeout: Duration = 1800
    services: Annotated[dict[LaneName, Service], BeforeValidator(lower_case_keys)] = {}
    mounts: list[Mount] = []

    @model_validator(mode="after")
    def _keys_have_an_effect(self) -> Self:
        given, optional = self.model_fields_set, _KEYS_BY_RUNTIME["docker"]
        if unused := (given & optional) - _KEYS_BY_RUNTIME.get(self.runtime, _STARTING_KEYS):
            raise ValueError(f'{min(unused)} has no effect with runtime = "{self.runtime}". Remove one of them.')
        for needed, keys in (("agent", _AGENT_KEYS), ("setup", _SETUP_KEYS)):
            if given & keys and not getattr(self, needed):
                raise ValueError(f"{min(given & keys)} has no effect without {needed}. Set that, or remove it.")
        for first, second in _RIVAL_KEYS:
            if getattr(self, first) and getattr(self, second) and second in given:
                raise ValueError(f"{first} and {second} are both set. Keep one.")
        if self.role == "orchestrator" and self.runtime not in ("docker", "pull"):
            raise ValueError("only a container can give an orchestrator a read-only workspace. Remove runtime.")
        if self.runtime == "docker" and self.profile and self.agent != "hermes":
            raise ValueError('profile needs agent = "hermes", or runtime = "process".')
        if self.runtime == "docker" and not (self.image or self.build or self.command or self.entrypoint or self.agent):
            raise ValueError('there is nothing to run. Set command, as in command = ["make", "test"], or agent.')
        return self

    @model_validator(mode="after")
    def _secrets_stay_where_they_belong(self) -> Self:
        if self.agent and self.agent not in PRESETS:
            hint = did_you_mean(self.agent, PRESETS) or f" Use {', '.join(PRESETS)}."
            raise ValueError(f"there is no agent '{self.agent}'.{hint}")
        if both := set(self.env) & {*self.secrets, *self.setup_secrets}:
            raise ValueError(f"{min(both)} is in both env and secrets. Keep it in secrets only.")
        if both := set(self.secrets) & set(self.setup_secrets):
            raise ValueError(f"{min(both)} is in secrets too, so the worker would get it. Keep it in one.")
        if key := set(self.key_names) & {*self.env, *self.secrets}:
            raise ValueError(f"{min(key)} is the model's key, which stays outside the container. Take it off the list.")
        return self

    @model_validator(mode="after")
    def _ports_are_free(self) -> Self:
        ports = [API_PORT, MODEL_PORT, EGRESS_PORT, *(service.port for service in self.services.values())]
        if len(set(ports)) < len(ports):
            raise ValueError(f"port {max(ports, key=ports.count)} is taken twice. Give each service its own.")
        if self.network == "host" and self.agent:
            raise ValueError('an agent needs a loopback of its own. Remove network = "host".')
        return self

    @property
    def runs_hermes(self) -> bool:
        return self.runtime == "process" and self.command is None

    @property
    def key_names(self) -> list[str]:
        """The variables that may hold its model's key, the preferred one first."""
        if not self.agent or self.model_key:
            return [self.model_key] if self.model_key else []
        provider = PRESETS[self.agent].provider(self.model)
        return [provider.key_variable, *([provider.subscription.variable] if provider.subscription else [])]

    @property
    def needs_proxy(self) -> bool:
        return bool(self.agent or self.setup_hosts) or self.allow_hosts is not None

    @property
    def time_limit(self) -> float | None:
        return self.max_runtime or (_DEFAULT_TIME if self.agent else None)

    @property
    def check_basis(self) -> str:
        """Changes whenever a check that passed earlier can no longer stand for the lane's."""
        keys = {"check", "image", "build", "env", "setup", "services", "mounts"}
        return hashlib.sha256(self.model_dump_json(include=keys).encode()).hexdigest()[:16]

    def for_check(self) -> "Lane":
        """The same sandbox, with nothing that the worker was trusted with."""
        keys = self.model_dump(exclude_unset=True, exclude={"secrets", "role", "profile"})
        changes = {"max_runtime": self.max_runtime or _DEFAULT_TIME}
        on_host = {"runtime": "process", "command": self.check}
        return Lane.model_validate({**keys, **changes, **({} if self.runtime == "docker" else on_host)})

    def running(self, command: list[str] | None, **changes: Any) -> "Lane":
        """The same image and limits, for another command."""
        return self.model_copy(update={"command": command, "entrypoint": [], **changes})

    def frozen(self) -> str:
        """The form kept with a run; `Lane.model_validate_json` reads it back."""
        return self.model_dump_json(exclude_unset=True)

    def reaches_no_further_than(self, other: "Lane") -> bool:
        theirs = [parse_rule(rule) for rule in other.allow_hosts or ()]
        return (
            self.runtime == "docker"
            and not self.may_assign
            and set(self.secrets) <= set(other.secrets)
            and set(self.mounts) <= set(other.mounts)
            and self.network in (None, other.network)
            and set(self.setup_secrets) <= set(other.setup_secrets)
            and set(self.setup_hosts) <= set(other.setup_hosts)
            and (not self.repo or (self.repo, self.check, self.reviewer) == (other.repo, other.check, other.reviewer))
            and (not self.agent or bool(other.agent))
            and self.web_tools <= other.web_tools
            and all(any(covers(rule, parse_rule(ours)) for rule in theirs) for ours in self.allow_hosts or ())
        )


class Config(Table):
    dispatcher: Settings = Field(default_factory=Settings)
    lanes: Annotated[dict[LaneName, Lane], BeforeValidator(lower_case_keys)] = {}

    def assignable_by(self, maker: Lane) -> list[str]:
        """The lanes that a worker may give cards to."""
        if maker.may_assign is not None:
            return [name for name in maker.may_assign if name in self.lanes]
        return [name for name, lane in self.lanes.items() if lane.reaches_no_further_than(maker)]
