"""The kinds of value in lanes.toml, read as people write them."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from kanban_docker.errors import Invalid
from kanban_docker.home import NAME_PATTERN
from kanban_docker.lanes.hosts import parse_rule
from kanban_docker.units import parse_duration, parse_size

_RESERVED_VARIABLES = (
    r"HERMES_KANBAN_\w+|HERMES_(PROFILE|TENANT)|KANBAN_(API|TOKEN|CONTEXT|RESULT|BODY|ROLE|BASE|DIFF|CHECK_LOG)"
)
_OUR_FOLDERS = (
    "/dev",
    "/etc/passwd",
    "/etc/group",
    "/etc/hosts",
    "/home/worker",
    "/kanban",
    "/proc",
    "/sys",
    "/workspaces",
)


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
    """Resolve a path from the home. This is done only once, since a worker may later put a link there."""
    if not info.context:
        return path
    return Path(os.path.realpath(os.path.join(info.context["home"], os.path.expanduser(path))))


def _subfolder(text: str) -> str | None:
    """A folder inside the repository, written plainly. None for its root."""
    path = PurePosixPath(os.path.normpath(text.strip().replace("\\", "/")))
    if path.is_absolute() or path.parts[:1] in (("..",), ("~",)) or ".git" in path.parts:
        raise ValueError('write a folder inside the repository, from its root, like "apps/web".')
    return str(path) if path.parts else None


def _shell_line(value: Any) -> Any:
    return ["sh", "-c", value] if isinstance(value, str) and value.strip() else value


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _enough_to_start(memory: int) -> int:
    if memory < parse_size("6m"):
        raise ValueError('a container needs at least 6m. Give a unit, as in "512m".')
    return memory


def _url(text: str) -> str:
    parts = urlsplit(text)
    may_hold_key = parts.username or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query)  # Azure needs that one.
    if parts.scheme not in ("http", "https") or not parts.hostname or may_hold_key or parts.port == 0:
        raise ValueError("write it like https://models.example.com/v1, with no key in it.")
    return text


def _constraint(text: str) -> str:
    """Check a placement constraint. Swarm accepts one on an unknown fact, and then never places the job."""
    facts = r"node\.(id|hostname|ip|role|platform\.(os|arch))|(node|engine)\.labels\.[\w.-]+"
    if not re.fullmatch(rf"\s*({facts})\s*[=!]=\s*\S.*", text, re.IGNORECASE):
        raise ValueError('write each like "node.labels.disk == ssd" or "node.role != manager".')
    return text


def _mount(text: Any, info: ValidationInfo) -> tuple[Path, str]:
    """Parse `HOST:CONTAINER`, or the pair that this made of it earlier."""
    parts = text if isinstance(text, list | tuple) else str(text).removesuffix(":ro").rsplit(":", 1)
    if len(parts) != 2 or not (target := PurePosixPath(os.path.normpath(parts[1]))).is_absolute():
        raise ValueError('write each like "~/datasets:/data". Mounts are always read-only.')
    if any(target.is_relative_to(ours) or PurePosixPath(ours).is_relative_to(target) for ours in _OUR_FOLDERS):
        raise ValueError(f"the sandbox needs {target} for itself. Choose a place such as /data.")
    return _from_home(Path(parts[0]), info), str(target)


Lower = BeforeValidator(_lower_case)
Duration = Annotated[float, _parsed_with(parse_duration)]
Size = Annotated[int, _parsed_with(parse_size)]
Count = Annotated[int, Field(strict=True, ge=1, le=1_000_000)]
Slots = Annotated[int, Field(strict=True, ge=0, le=1_000_000)]
Word = Annotated[str, Field(pattern=r"^[^\s\x00]+$")]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Command = Annotated[list[Text], BeforeValidator(_shell_line), Field(min_length=1)]
HostPath = Annotated[Path, AfterValidator(_from_home)]
Subfolder = Annotated[Text, AfterValidator(_subfolder)]
LaneName = Annotated[str, Lower, AfterValidator(_lane_name)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Variables = dict[VariableName, Annotated[Text, BeforeValidator(_variable_value)]]
LaneNames = Annotated[list[LaneName], BeforeValidator(_one_or_many)]
Hosts = list[Annotated[str, _parsed_with(lambda text: str(parse_rule(str(text))))]]
Url = Annotated[Word, AfterValidator(_url)]
Constraint = Annotated[str, AfterValidator(_constraint)]
Mount = Annotated[tuple[Path, str], PlainValidator(_mount), PlainSerializer(lambda mount: [str(mount[0]), mount[1]])]
Memory = Annotated[Size, AfterValidator(_enough_to_start)]
Cpus = Annotated[float, Field(strict=True, ge=0.01)]
Budget = Annotated[int, Field(strict=True, ge=1, lt=2**62)]


def lower_case_keys(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    keys = [key.lower() for key in table]
    if len(set(keys)) < len(keys):
        twice = next(key for key in keys if keys.count(key) > 1)
        raise ValueError(f"'{twice}' appears twice, in different letter case. Keep one.")
    return dict(zip(keys, table.values(), strict=True))


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _ignore_letter_case(cls, table: Any) -> Any:
        return lower_case_keys(table)
