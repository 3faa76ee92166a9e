"""How one run is to be run, fixed at its claim and stored with it.

This is a storage format, so a field's name and default never change. lanes.toml's keys may: `Lane.spec` maps them.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from kanban_docker.agents import PRESETS
from kanban_docker.errors import Invalid
from kanban_docker.lanes.runtime_kinds import RuntimeKind, kind_of

VERSION = 1
DEFAULT_COST_BUDGET, DEFAULT_TOKEN_BUDGET = 50.0, 100_000_000  # For each of an agent's cards
LOCK_FILES = (
    *("requirements*.txt", "constraints*.txt", "pyproject.toml", "setup.py", "setup.cfg", "*.lock", "pylock*.toml"),
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lockb"),
    *("go.mod", "go.sum", "Cargo.toml", "pom.xml", "build.gradle*", "*.lockfile", "packages.lock.json"),
)
_DEFAULT_TIME_LIMIT = 3600  # Of an agent's run, and of a check
_CONTAINER_TIME_LIMIT = 24 * 3600  # Of any other container


@dataclass(frozen=True)
class ServiceSpec:
    image: str
    port: int
    command: list[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    memory: int = 2**30
    cpus: float | None = None
    start_timeout: float = 120


@dataclass(frozen=True)
class RunSpec:
    runtime: str = "docker"
    role: str = "worker"
    # What runs
    image: str | None = None
    build: Path | None = None
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    profile: str | None = None
    on_success: str = "crash"
    check: list[str] | None = None
    reviewer: list[str] = field(default_factory=list)
    # What it is given
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    network: str | None = None
    allow_hosts: list[str] | None = None
    services: Mapping[str, ServiceSpec] = field(default_factory=dict)
    mounts: Sequence[tuple[Path, str]] = field(default_factory=list)
    repo: Path | None = None
    base: str | None = None
    workdir: str | None = None
    # Its limits
    max_runtime: float | None = None
    memory: int = 2 * 2**30
    cpus: float | None = None
    pids: int = 1024
    tmp_size: int = 2**30
    max_log: int = 10 * 2**20
    constraints: list[str] = field(default_factory=list)
    # Its agent
    agent: str | None = None
    model: str | None = None
    model_url: str | None = None
    model_key: str | None = None
    context_window: int | None = None
    instructions: str | None = None
    web_tools: bool = False
    token_budget: int | None = None
    daily_token_budget: int | None = None
    cost_budget: float | None = None
    daily_cost_budget: float | None = None
    prices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # Its setup
    setup: list[str] | None = None
    setup_files: list[str] = field(default_factory=lambda: list(LOCK_FILES))
    setup_secrets: list[str] = field(default_factory=list)
    setup_hosts: list[str] = field(default_factory=list)
    setup_timeout: float = 1800

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> RunSpec:
        """Build a spec from plain values. Keys that it has no field for are ignored."""
        known = _fields_of(cls, values)
        known |= {name: Path(known[name]) for name in ("build", "repo") if known.get(name)}
        known["mounts"] = [(Path(source), target) for source, target in known.get("mounts", ())]
        known["services"] = {
            label: ServiceSpec(**_fields_of(ServiceSpec, service))
            for label, service in known.get("services", {}).items()
        }
        return cls(**known)

    @classmethod
    def from_json(cls, stored: str) -> RunSpec:
        values = json.loads(stored)
        if values.get("version", VERSION) > VERSION:
            raise Invalid("a newer kanban-docker started this run. Upgrade kanban-docker.")
        return cls.from_values(values)

    def to_json(self) -> str:
        changed = {name: value for name, value in asdict(self).items() if value != getattr(_DEFAULTS, name)}
        return json.dumps({"version": VERSION, **changed}, default=str)

    @property
    def has_cost_budget(self) -> bool:
        """Whether the lane sets a budget in dollars, which the default one is not."""
        return bool(self.cost_budget or self.daily_cost_budget)

    @property
    def kind(self) -> RuntimeKind:
        return kind_of(self.runtime)

    @property
    def in_container(self) -> bool:
        return self.kind.in_container

    @property
    def runs_hermes(self) -> bool:
        return self.kind.on_host and not self.kind.is_plugin and self.command is None

    @property
    def key_names(self) -> list[str]:
        """The variables that may hold its model's key, the preferred one first."""
        if self.model_key:
            return [self.model_key]
        if not self.agent:
            return []
        provider = PRESETS[self.agent].provider(self.model)
        return list(filter(None, [provider.key_variable, provider.subscription_variable]))

    @property
    def needs_proxy(self) -> bool:
        return bool(self.agent or self.setup_hosts) or self.allow_hosts is not None

    @property
    def time_limit(self) -> float | None:
        if self.max_runtime is None and self.in_container:
            return _DEFAULT_TIME_LIMIT if self.agent else _CONTAINER_TIME_LIMIT
        return self.max_runtime

    @property
    def check_key(self) -> str:
        """Names the check and all that it runs in. A result counts only for a check with the same key."""
        parts = (self.check, self.image, self.build, self.env, self.setup, self.mounts, *filter(None, [self.workdir]))
        services = {
            label: (service.image, service.port, service.command, service.env)
            for label, service in self.services.items()
        }
        return hashlib.sha256(json.dumps([parts, services], default=str, sort_keys=True).encode()).hexdigest()[:16]

    def for_check(self) -> RunSpec:
        """The same sandbox, with nothing that the worker was trusted with."""
        spec = replace(
            self, secrets=[], role="worker", profile=None, max_runtime=self.max_runtime or _DEFAULT_TIME_LIMIT
        )
        return spec if self.in_container else replace(spec, runtime="process", command=self.check)

    def running(self, command: list[str] | None, **changes: Any) -> RunSpec:
        """The same image and limits, for another command."""
        return replace(self, command=command, entrypoint=[], **changes)


def _fields_of(kind: type[RunSpec | ServiceSpec], values: Mapping[str, Any]) -> dict[str, Any]:
    return {each.name: values[each.name] for each in fields(kind) if each.name in values}


_DEFAULTS = RunSpec()
