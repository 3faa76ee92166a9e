"""The keys of lanes.toml, their types and their defaults."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kanban_docker.board.endings import RetryPolicy
from kanban_docker.errors import Invalid
from kanban_docker.home import NAME_PATTERN
from kanban_docker.units import parse_duration, parse_size

DEFAULT_MEMORY = parse_size("2g")
_CONTAINER_KEYS = {"image", "build", "entrypoint", "memory", "cpus", "pids", "tmp_size", "network"}
HUMAN = "human"
_CHECK_TIME = 3600
_STARTING_KEYS = {"on_success", "env", "secrets", "max_log", "repo", "base", "check"}
_RESERVED_VARIABLES = r"HERMES_KANBAN_\w+|HERMES_(PROFILE|TENANT)|KANBAN_(API|TOKEN|CONTEXT|RESULT|BODY|ROLE|BASE|DIFF)"


def _parsed_with(parser: Callable[[Any], object]) -> BeforeValidator:
    def parse(value: Any) -> object:
        try:
            return parser(value)
        except Invalid as error:
            raise ValueError(str(error)) from error

    return BeforeValidator(parse)


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        # Not repeated in the message: it may be a secret's value, pasted in the place of its name.
        raise ValueError("not a variable's name. Give only the name, such as API_TOKEN.")
    if re.fullmatch(_RESERVED_VARIABLES, name):
        raise ValueError(f"{name} is set by the board. Choose another name.")
    return name


def _variable_value(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _lane_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(f"'{name}' is not a lane name. Use up to 64 of a-z, 0-9, '-' and '_'.")
    return name


def _from_home(path: Path, info: ValidationInfo) -> Path:
    home = (info.context or {}).get("home", "/")
    return Path(os.path.realpath(os.path.join(home, os.path.expanduser(path))))


def _shell_line(value: Any) -> Any:
    return ["sh", "-c", value] if isinstance(value, str) and value.strip() else value


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _default_max_running() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(2 * (os.cpu_count() or 1), memory // DEFAULT_MEMORY))


Lower = BeforeValidator(_lower_case)
Duration = Annotated[float, _parsed_with(parse_duration)]
Size = Annotated[int, _parsed_with(parse_size)]
Count = Annotated[int, Field(strict=True, ge=1, le=1_000_000)]
Slots = Annotated[int, Field(strict=True, ge=0, le=1_000_000)]
Word = Annotated[str, Field(pattern=r"^[^\s\x00]+$")]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Command = Annotated[list[Text], BeforeValidator(_shell_line), Field(min_length=1)]
HostPath = Annotated[Path, AfterValidator(_from_home)]
LaneName = Annotated[str, Lower, AfterValidator(_lane_name)]
VariableName = Annotated[str, AfterValidator(_variable_name)]


def _lower_case_keys(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    keys = [key.lower() for key in table]
    if len(set(keys)) < len(keys):
        twice = next(key for key in keys if keys.count(key) > 1)
        raise ValueError(f"'{twice}' appears twice, in different letter case. Keep one.")
    return dict(zip(keys, table.values(), strict=True))


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _ignore_letter_case(cls, table: Any) -> Any:
        return _lower_case_keys(table)


class Settings(_Table):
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

    @property
    def retry_policy(self) -> RetryPolicy:
        return RetryPolicy(self.failure_limit, self.deferral_limit, self.retry_delay)


class Lane(_Table):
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
    may_assign: list[LaneName] | None = None
    max_running: Slots | None = None
    max_runtime: Duration | None = None
    memory: Size = DEFAULT_MEMORY
    cpus: Annotated[float, Field(strict=True, ge=0.01)] | None = None
    pids: Annotated[Count, Field(ge=8)] = 1024
    tmp_size: Size = parse_size("1g")
    max_log: Size = parse_size("10m")
    network: Word | None = None
    env: dict[VariableName, Annotated[Text, BeforeValidator(_variable_value)]] = {}
    secrets: list[VariableName] = []
    repo: HostPath | None = None
    base: Word | None = None
    check: Command | None = None
    reviewer: Annotated[list[LaneName], BeforeValidator(_one_or_many)] = []

    @field_validator("memory")
    @classmethod
    def _enough_to_start(cls, memory: int) -> int:
        if memory < parse_size("6m"):
            raise ValueError('a container needs at least 6m. Give a unit, as in "512m".')
        return memory

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        allowed = {
            "docker": _CONTAINER_KEYS | _STARTING_KEYS | {"command"},
            "process": _STARTING_KEYS | {"command", "profile"},
            "pull": set(),
        }
        optional = allowed["docker"] | allowed["process"]
        if unused := sorted((self.model_fields_set & optional) - allowed.get(self.runtime, _STARTING_KEYS)):
            raise ValueError(f'{unused[0]} has no effect with runtime = "{self.runtime}". Remove one of them.')
        for first, second in (("image", "build"), ("command", "profile")):
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"{first} and {second} are both set. Keep one.")
        if self.runtime == "docker" and not (self.image or self.build or self.command or self.entrypoint):
            raise ValueError('there is nothing to run. Set command, as in command = ["make", "test"], or image.')
        if both := set(self.env) & set(self.secrets):
            raise ValueError(f"{min(both)} is in both env and secrets. Keep it in secrets only.")
        return self

    @property
    def runs_hermes(self) -> bool:
        return self.runtime == "process" and self.command is None

    def for_check(self) -> "Lane":
        """The same sandbox, with nothing that the worker was trusted with."""
        runtime = "docker" if self.runtime == "docker" else "process"
        keys = self.model_dump(exclude_unset=True, exclude={"secrets", "role", "profile", "entrypoint"})
        changes = {"runtime": runtime, "command": self.check, "max_runtime": self.max_runtime or _CHECK_TIME}
        return Lane.model_validate({**keys, **changes, **({"entrypoint": []} if runtime == "docker" else {})})

    def frozen(self) -> str:
        """The form kept with a run; `Lane.model_validate_json` reads it back."""
        return self.model_dump_json(exclude_unset=True)


class Config(_Table):
    dispatcher: Settings = Field(default_factory=Settings)
    lanes: Annotated[dict[LaneName, Lane], BeforeValidator(_lower_case_keys)] = {}

    def assignable_by(self, maker: Lane) -> list[str]:
        """The lanes that a worker may give cards to. By default none that can reach more than it can."""
        if maker.may_assign is not None:
            return [name for name in maker.may_assign if name in self.lanes]
        return [
            name
            for name, lane in self.lanes.items()
            if lane.runtime == "docker"
            and set(lane.secrets) <= set(maker.secrets)
            and lane.network in (None, maker.network)
            and lane.repo in (None, maker.repo)
            and not lane.may_assign
        ]
