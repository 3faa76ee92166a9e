"""Writes lanes.toml for the user, keeping what they wrote."""

import codecs
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomlkit

from kanban_docker import files, locks
from kanban_docker.errors import Conflict, NotFound
from kanban_docker.home import lanes_file
from kanban_docker.lanes import file, loader


def add_lane(home: Path, name: str, keys: dict[str, Any]) -> None:
    def append(text: str) -> str:
        if (lane := name.strip().lower()) in file.lane_names(home):
            raise Conflict(f"there is a lane '{lane}' already. Edit it in {lanes_file(home)}.")
        # A later `init` keeps the file as it is, so a new one starts with what `init` would have written.
        if not lanes_file(home).exists() and lane not in file.parse(home, file.starter())["lanes"]:
            text = file.starter()
        if text:
            text += "\n" if text.endswith("\n") else "\n\n"
        return text + tomlkit.dumps({"lanes": {lane: {key: _written(value) for key, value in keys.items()}}})

    _edit(home, append)


def _written(value: Any) -> Any:
    """A table goes on its key's line, so that keys added at the end of the file are still the lane's."""
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def add_host(home: Path, name: str, rule: str, *, key: str = "allow_hosts") -> None:
    def entry(table: Any, wanted: str) -> Any:
        return next((value for found, value in table.items() if found.lower() == wanted), None)

    def extend(text: str) -> str:
        if name not in file.lane_names(home):
            raise NotFound(f"there is no lane '{name}' in {lanes_file(home)}. Assign the card to one first.")
        document = tomlkit.parse(text)
        lane = entry(entry(document, "lanes"), name)
        if (hosts := entry(lane, key)) is None:
            lane[key] = [rule]
        elif rule not in hosts:
            hosts.append(rule)
        return tomlkit.dumps(document)

    _edit(home, extend)


def _edit(home: Path, change: Callable[[str], str]) -> None:
    """Rewrite lanes.toml, unless it would then be wrong. Its line endings and byte-order mark are kept."""
    with locks.folder(home):  # Of two edits at once, one would otherwise be lost.
        loader.load(home)
        text = change(file.read_text(home))
        loader.from_text(home, text)
        target = lanes_file(home).resolve()
        if not target.exists():
            target.touch()  # With the umask's mode
        before = target.read_bytes()
        text = text.replace("\n", "\r\n") if b"\r\n" in before else text
        content = text.encode("utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8")
        files.replace(target, content, stat.S_IMODE(target.stat().st_mode), synced=True)
