"""Writes lanes.toml for the user, keeping what they wrote."""

import shutil
from pathlib import Path
from typing import Any

from kanban_docker.errors import Conflict
from kanban_docker.home import lanes_file
from kanban_docker.lanes import file


def write_starter(home: Path) -> bool:
    """Return False if there is a lanes.toml already."""
    try:
        with open(lanes_file(home), "x") as target:
            target.write(Path(__file__).with_name("starter.toml").read_text())
    except FileExistsError:
        return False
    return True


def add_lane(home: Path, name: str, keys: dict[str, Any]) -> None:
    """Append a lane, unless the file would then be wrong."""
    import tomlkit

    from kanban_docker.lanes import loader

    if name.lower() in file.lane_names(home):
        raise Conflict(f"there is a lane '{name}' already. Edit it in {lanes_file(home)}.")
    text = f"{file.read_text(home).rstrip()}\n\n{tomlkit.dumps({'lanes': {name.lower(): keys}})}".lstrip()
    loader.from_text(home, text)
    target = lanes_file(home).resolve()
    partial = target.with_name(f".{target.name}.partial")
    partial.write_text(text, encoding="utf-8")
    if target.exists():
        shutil.copymode(target, partial)
    partial.replace(target)
