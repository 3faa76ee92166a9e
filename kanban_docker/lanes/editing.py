"""Writes lanes.toml for the user, keeping what they wrote."""

import fcntl
import os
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
    turn = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)  # Of two at once, one would otherwise be lost.
        _append(home, name.strip().lower(), keys)
    finally:
        os.close(turn)


def _append(home: Path, name: str, keys: dict[str, Any]) -> None:
    import tomlkit

    from kanban_docker.lanes import loader

    if name in file.lane_names(home):
        raise Conflict(f"there is a lane '{name}' already. Edit it in {lanes_file(home)}.")
    table = tomlkit.dumps({"lanes": {name: keys}})
    loader.from_text(home, f"{file.read_text(home)}\n{table}")
    target = lanes_file(home).resolve()
    before = target.read_bytes() if target.exists() else b""
    gap = "" if not before else "\n" if before.endswith(b"\n") else "\n\n"
    partial = target.with_name(f".{target.name}.partial")
    partial.write_bytes(before + (gap + table).replace("\n", "\r\n" if b"\r\n" in before else "\n").encode())
    if target.exists():
        shutil.copymode(target, partial)
    partial.replace(target)
