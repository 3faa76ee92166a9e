"""Turns lanes.toml into a Config, or into messages that name the key and the cure."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
lazy from importlib.metadata import entry_points

from pydantic import ValidationError

from kanban_docker.board.submissions import HUMAN
from kanban_docker.errors import did_you_mean
from kanban_docker.home import lanes_file
from kanban_docker.lanes import file, hermes
from kanban_docker.lanes.file import LanesError
from kanban_docker.lanes.model import Config, Lane, Service
from kanban_docker.lanes.prices import Price
from kanban_docker.lanes.runtime_kinds import BUILT_IN
from kanban_docker.lanes.settings import Settings

PLUGIN_GROUP = "kanban_docker.runtimes"

_EXPECTED = {
    "missing": "is required.",
    "bool_type": "must be true or false, without quotes.",
    "list_type": 'must be a list, as in ["one", "two"].',
    "too_short": "is empty. Give it a value or remove it.",
    "string_type": "must be text in quotes.",
    "path_type": "must be a path in quotes.",
    "string_pattern_mismatch": "is empty, or has a space or control character that it cannot have.",
    "int_type": "must be a whole number, without quotes.",
    "float_type": "must be a number, without quotes.",
    "dict_type": 'must be a table, as in [lanes.NAME] or env = { CI = "1" }.',
    "model_type": "must be a table. Put a line such as [lanes.NAME] above its keys.",
}


def load(home: Path) -> Config:
    return from_text(home, file.read_text(home))


def from_text(home: Path, text: str) -> Config:
    try:
        config = Config.model_validate(file.parse(home, text), context={"home": home})
    except ValidationError as error:
        raise LanesError(home, *map(_describe, error.errors()[:20])) from None
    if mistakes := list(_mistakes_between_tables(home, config)):
        raise LanesError(home, *mistakes)
    return config


def _describe(error: Mapping[str, Any]) -> str:
    place = [part for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    if error["type"] == "extra_forbidden":
        innermost = Price if place[2:3] == ["prices"] else Service
        known = list((Config, Settings, Lane, Lane, innermost)[len(place) - 1].model_fields)
        if len(place) != 2 and place[-1] in Settings.model_fields:
            return f"{'.'.join(place)}: that key belongs under [dispatcher]. Move it there."
        hint = did_you_mean(place[-1], known) or f" The keys here are: {', '.join(known)}."
        return f"{'.'.join(place)}: unknown key.{hint}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must").rstrip(".") + "."
    return f"{'.'.join(place) or 'top level'}: {_EXPECTED.get(error['type'], message)}"


def _mistakes_between_tables(home: Path, config: Config) -> Iterator[str]:
    profiles = hermes.profiles(home)
    for name, lane in config.lanes.items():
        if name in profiles:
            yield f"lanes.{name}: {hermes.name_clash(name)}"
        if name in (HUMAN, "check"):
            yield f"lanes.{name}: that name has a meaning of its own in reviews. Rename the lane."
        for key, targets in (("may_assign", lane.may_assign or ()), ("reviewer", set(lane.reviewer) - {HUMAN})):
            for target in sorted(set(targets) - set(config.lanes)):
                hint = did_you_mean(target, [*config.lanes, HUMAN]) or " Add it, or take it off the list."
                yield f"lanes.{name}.{key}: there is no lane '{target}'.{hint}"
        for reviewer in set(lane.reviewer) & set(config.lanes):
            if problem := config.unfit_to_review(reviewer, {name}):
                yield f"lanes.{name}.reviewer: {problem}"
        if lane.runtime not in BUILT_IN:
            known = [*BUILT_IN, *entry_points(group=PLUGIN_GROUP).names]
            if lane.runtime not in known:
                hint = did_you_mean(lane.runtime, known) or f" Use {', '.join(known)}, or install its plugin."
                yield f"lanes.{name}.runtime: there is no runtime '{lane.runtime}'.{hint}"


class LiveConfig:
    """lanes.toml as it changes. A broken edit leaves the last good version in force."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._stamp = self._read_stamp()
        self.current = load(home)
        self.error: str | None = None

    def refresh(self) -> bool:
        """Read the file again if it has changed. Return whether it had."""
        if (stamp := self._read_stamp()) == self._stamp:
            return False
        self._stamp = stamp
        try:
            self.current, self.error = load(self._home), None
        except LanesError as error:
            self.error = str(error)
        return True

    def _read_stamp(self) -> tuple[int, ...] | None:
        try:
            status = lanes_file(self._home).stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
