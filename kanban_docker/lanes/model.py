"""The keys of a lane, their defaults, and which go together.

The string under each key is its entry in docs/lanes-reference.md, which `make docs` writes.
"""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from kanban_docker.agents import PRESETS
from kanban_docker.errors import did_you_mean
from kanban_docker.lanes.hosts import covers, parse_rule
from kanban_docker.lanes.prices import Dollars, Price
from kanban_docker.lanes.runtime_kinds import AGENT_KEYS, SETUP_KEYS, RuntimeKind, kind_of
from kanban_docker.lanes.settings import DEFAULT_MEMORY, Settings
from kanban_docker.lanes.spec import DEFAULT_TOKEN_BUDGET, LOCK_FILES, RunSpec
from kanban_docker.lanes.values import (
    Budget,
    Command,
    Constraint,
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
    Subfolder,
    Table,
    Text,
    Url,
    VariableName,
    Variables,
    Word,
    lower_case_keys,
)
from kanban_docker.units import parse_size

# The relay's, on the loopback of a worker that has one.
API_PORT, MODEL_PORT, EGRESS_PORT = 18642, 18643, 18644

_RIVAL_KEYS = (
    ("image", "build"),
    ("auto_land", "auto_pr"),
    ("command", "profile"),
    *(("agent", key) for key in ("command", "entrypoint", "on_success")),
    *(("network", key) for key in ("allow_hosts", "setup_hosts", "services")),
)


class Service(Table):
    """[lanes.NAME.services.LABEL]"""

    image: Word
    """Pulled on first use."""
    port: Annotated[int, Field(strict=True, ge=1, le=65535)]
    """Where it listens. Each service needs its own; 18642 to 18644 are taken."""
    command: Command | None = None
    """Instead of the image's."""
    env: Variables = {}
    """Its variables."""
    memory: Memory = parse_size("1g")
    """With no swap."""
    cpus: Cpus | None = None
    """A number, such as `1.5`."""
    start_timeout: Duration = 120
    """How long the port may take to accept a connection."""


class Lane(Table):
    """[lanes.NAME]"""

    description: str | None = None
    """Shown to workers that choose a lane."""
    runtime: Annotated[Word, Lower] = "docker"
    """Or `"swarm"`, `"process"`, `"pull"`, or a plugin's name."""
    image: Word | None = None
    """Pulled on first use. By default, the agent's image, or a built-in one with Python, git, make and curl."""
    build: HostPath | None = None
    """Instead of `image`: a folder with a Dockerfile. Rebuilt when it changes."""
    entrypoint: list[Text] | None = None
    """A list, instead of the image's; `[]` clears that."""
    command: Command | None = None
    """What the worker runs. By default, the image's command, or Hermes on a process lane."""
    profile: LaneName | None = None
    """A Hermes profile, with `agent = "hermes"` or on a process lane."""
    on_success: Annotated[Literal["crash", "complete", "review"], Lower] = "crash"
    """What exit status 0 with no verdict means. Or `"complete"`, `"review"`."""
    role: Annotated[Literal["worker", "orchestrator"], Lower] = "worker"
    """Or `"orchestrator"`."""
    may_assign: LaneNames | None = None
    """Lanes that its workers may make cards for. By default, the container lanes that reach no further than it does."""
    env: Variables = {}
    """Variables. The board's own names are refused."""
    secrets: list[VariableName] = []
    """Names of variables to pass from the dispatcher's environment, and to mask. The lane waits while one is unset."""

    max_running: Slots | None = None
    """This lane's runs at once. 0 pauses it."""
    max_runtime: Duration | None = None
    """Limit of each run; by default, one hour for agents and checks, and a day for other containers. A card's
    `--max-runtime` wins for its worker."""
    memory: Memory = DEFAULT_MEMORY
    """With no swap. At least `"6m"`."""
    cpus: Cpus | None = None
    """A number, such as `1.5`."""
    pids: Annotated[Count, Field(ge=8)] = 1024
    """Processes and threads. At least 8."""
    tmp_size: Size = parse_size("1g")
    """For each of `/tmp` and `$HOME`, which are in memory. With `setup`, `$HOME` is on disk and has no cap."""
    max_log: Size = parse_size("10m")
    """Output kept for each run, besides its last lines."""
    network: Word | None = None
    """A Docker network to join, unfiltered. Not with `allow_hosts`, `setup_hosts` or `services`; `"host"` not with
    `agent`."""
    constraints: list[Constraint] = []
    """Which of a Swarm's nodes may run it, each as in `"node.labels.disk == ssd"`."""
    allow_hosts: Hosts | None = None
    """Hosts reached through the proxy. Unset, a lane with no agent gets no proxy; `[]` turns it on with no host."""

    repo: HostPath | None = None
    """Makes its cards code cards on this repository."""
    base: Word | None = None
    """The branch where cards start and land. By default, the one checked out at a card's first run, or when it was
    made with `--workspace worktree`. One such as `"origin/main"` is fetched first, and reached by pull request."""
    workdir: Subfolder | None = None
    """The folder of the repository in which the worker, setup, the check and reviewers start. By default, its root."""
    check: Command | None = None
    """A command that must pass on the delivered work."""
    reviewer: LaneNames = []
    """A lane or `"human"`, or a list of them in order. Each `"human"` is a different person."""
    land: Annotated[Literal["squash", "merge"], Lower] = "squash"
    """One commit for each card. `"merge"` keeps the worker's own commits."""
    auto_land: Annotated[bool, Field(strict=True)] = False
    """Queue each card for landing as soon as it is accepted."""
    auto_pr: Annotated[bool, Field(strict=True)] = False
    """Open a pull request for each card: a draft while it awaits review. Not with `auto_land`."""

    agent: Annotated[Word | None, Lower] = None
    """`"claude-code"`, `"codex"`, `"opencode"` or `"hermes"`. Not with `command`, `entrypoint` or `on_success`."""
    model: Word | None = None
    """The agent's model, instead of the preset's."""
    model_url: Url | None = None
    """Instead of the agent's provider, another server with the same API."""
    model_key: VariableName | None = None
    """The name of the variable that holds the agent's key, instead of the provider's usual one."""
    context_window: Annotated[int, Field(strict=True, ge=8192, le=100_000_000)] | None = None
    """With `agent = "opencode"`, how many tokens its model takes. By default, 128,000 for a model with no prefix."""
    instructions: Text | None = None
    """Text added to the agent's prompt."""
    web_tools: Annotated[bool, Field(strict=True)] = False
    """Allow the agent the provider's own search and fetch tools."""
    token_budget: Budget = DEFAULT_TOKEN_BUDGET
    """The agent's tokens for each card on this lane."""
    daily_token_budget: Budget | None = None
    """The agent's tokens for the lane on one board in a UTC day."""
    cost_budget: Dollars | None = None
    """The agent's estimated cost for each card on this lane, in US dollars. By default, 50."""
    daily_cost_budget: Dollars | None = None
    """The agent's estimated cost for the lane on one board in a UTC day, in US dollars."""
    prices: Annotated[dict[Word, Price], BeforeValidator(lower_case_keys)] = {}
    """Prices by model, instead of the built-in ones."""

    setup: Command | None = None
    """A command that installs dependencies."""
    setup_files: list[Annotated[Word, Field(pattern=r"^[^/\s]\S*$")]] = list(LOCK_FILES)
    """Patterns of the files that setup's cache depends on."""
    setup_secrets: list[VariableName] = []
    """Variables that only setup gets."""
    setup_hosts: Hosts = []
    """Hosts that setup may reach. It does not get `allow_hosts`."""
    setup_timeout: Duration = 1800
    """Setup's time limit."""
    services: Annotated[dict[LaneName, Service], BeforeValidator(lower_case_keys)] = {}
    """Containers beside each run, by label."""
    mounts: list[Mount] = []
    """Read-only folders, each `"HOST:CONTAINER"`."""

    @model_validator(mode="after")
    def _keys_have_an_effect(self) -> Self:
        given, reasons = self.model_fields_set, self.kind.cannot_honour
        if key := min(given & reasons.keys(), default=None):
            raise ValueError(f'{key} cannot work with runtime = "{self.runtime}": {reasons[key]}. Remove one of them.')
        if unused := given & self.kind.unused_keys:
            raise ValueError(f'{min(unused)} has no effect with runtime = "{self.runtime}". Remove one of them.')
        for needed, keys in (("agent", AGENT_KEYS), ("setup", SETUP_KEYS)):
            if given & keys and not getattr(self, needed):
                raise ValueError(f"{min(given & keys)} has no effect without {needed}. Set that, or remove it.")
        for first, second in _RIVAL_KEYS:
            if getattr(self, first) and getattr(self, second) and second in given:
                raise ValueError(f"{first} and {second} are both set. Keep one.")
        return self

    @model_validator(mode="after")
    def _runtime_can_do_the_job(self) -> Self:
        if self.role == "orchestrator" and not (self.in_container or self.kind.is_outside):
            raise ValueError("only a container can give an orchestrator a read-only workspace. Remove runtime.")
        if self.spec.runs_hermes and (self.check or self.reviewer):
            raise ValueError('Hermes on the host ends its own cards, past any check or reviewer. Use agent = "hermes".')
        if self.in_container and self.profile and self.agent != "hermes":
            raise ValueError('profile needs agent = "hermes", or runtime = "process".')
        if self.context_window and self.agent != "opencode":
            raise ValueError('context_window needs agent = "opencode". Remove it.')
        if self.in_container and not (self.image or self.build or self.command or self.entrypoint or self.agent):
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
        if key := set(self.spec.key_names) & {*self.env, *self.secrets}:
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
    def kind(self) -> RuntimeKind:
        return kind_of(self.runtime)

    @property
    def in_container(self) -> bool:
        return self.kind.in_container

    @cached_property
    def spec(self) -> RunSpec:
        """What a run of this lane is given."""
        return RunSpec.from_values(self.model_dump(exclude=None if self.agent else {"token_budget"}))

    def reaches_no_further_than(self, other: Lane) -> bool:
        theirs = [parse_rule(rule) for rule in other.allow_hosts or ()]
        return (
            self.in_container
            and not self.may_assign
            and set(self.secrets) <= set(other.secrets)
            and set(self.mounts) <= set(other.mounts)
            and self.network in (None, other.network)
            and set(self.setup_secrets) <= set(other.setup_secrets)
            and set(self.setup_hosts) <= set(other.setup_hosts)
            and (not self.repo or self._delivers_no_further_than(other))
            and (not self.agent or bool(other.agent))
            and self.web_tools <= other.web_tools
            and all(any(covers(rule, parse_rule(ours)) for rule in theirs) for ours in self.allow_hosts or ())
        )

    def _delivers_no_further_than(self, other: Lane) -> bool:
        """Whether its work goes to the same place, past the same gates, and no more by itself."""
        same = ("repo", "base", "workdir", "check", "reviewer")
        return (
            all(getattr(self, key) == getattr(other, key) for key in same)
            and self.auto_land <= other.auto_land
            and self.auto_pr <= other.auto_pr
        )


class Config(Table):
    dispatcher: Settings = Field(default_factory=Settings)
    lanes: Annotated[dict[LaneName, Lane], BeforeValidator(lower_case_keys)] = {}

    def spec_of(self, name: str | None) -> RunSpec | None:
        lane = self.lanes.get(name or "")
        return lane.spec if lane else None

    def assignable_by(self, maker: Lane) -> list[str]:
        """The lanes that a worker may give cards to."""
        if maker.may_assign is not None:
            return [name for name in maker.may_assign if name in self.lanes]
        return [name for name, lane in self.lanes.items() if lane.reaches_no_further_than(maker)]

    def unfit_to_review(self, reviewer: str, authors: set[str]) -> str | None:
        """Why a lane cannot review the work of these lanes, if it cannot."""
        if reviewer not in self.lanes:
            return f"there is no lane '{reviewer}'.{did_you_mean(reviewer, self.lanes)}"
        if reviewer in authors:
            return f"lane '{reviewer}' cannot review its own work. Name another lane."
        if not self.lanes[reviewer].in_container:
            return (
                f"lane '{reviewer}' cannot review: a reviewer handles a worker's files, so it must run in a container."
            )
        return None
