"""The settings of the user's git that decide what a commit holds."""

import os
from pathlib import Path
from typing import NamedTuple

from kanban_docker.workspaces.git.repository import Repository

_FALSE = ("false", "no", "off", "0", "")


class Settings(NamedTuple):
    excludes: bytes  # The global ignore file, then info/exclude
    attributes: bytes  # info/attributes, which outranks those in the tree
    global_attributes: bytes  # These the tree's outrank.
    normalizes_line_ends: bool
    filters: set[str]  # Those that git would run on a file to store it, other than LFS

    def write(self, git_dir: Path) -> None:
        """Apply them to a new repository. Filters are programs on the host, so they are left out."""
        (git_dir / "info").mkdir(exist_ok=True)
        (git_dir / "info" / "exclude").write_bytes(self.excludes)
        (git_dir / "info" / "attributes").write_bytes(self.attributes)
        (git_dir / "info" / "global-attributes").write_bytes(self.global_attributes)
        # Never `true`: scripts that are checked out with CRLF do not run in a container.
        autocrlf = "input" if self.normalizes_line_ends else "false"
        with open(git_dir / "config", "a") as config:
            config.write(f"[core]\n\tautocrlf = {autocrlf}\n\tattributesFile = .git/info/global-attributes\n")


def read(source: Repository) -> Settings:
    config = {}
    for entry in source.git("config", "--list", "-z").split("\0"):
        key, has_value, value = entry.partition("\n")
        config[key] = value if has_value else "true"
    environment = {**os.environ, **source.as_owner.get("env", {})}
    home = environment.get("HOME", "/nonexistent")
    defaults = Path(environment.get("XDG_CONFIG_HOME") or f"{home}/.config", "git")

    def global_file(key: str, default: str) -> bytes:
        name = config.get(key, str(defaults / default))
        if name.startswith("~/"):
            name = home + name[1:]
        return _read_file(source, source.root / os.path.expanduser(name))

    return Settings(
        global_file("core.excludesfile", "ignore") + _read_file(source, source.common_dir / "info" / "exclude"),
        _read_file(source, source.common_dir / "info" / "attributes"),
        global_file("core.attributesfile", "attributes"),
        config.get("core.autocrlf", "false").lower() not in _FALSE,
        _filters(config) - {"lfs"},
    )


def _filters(config: dict[str, str]) -> set[str]:
    found = set()
    for key, value in config.items():
        name, _, setting = key.removeprefix("filter.").rpartition(".")
        if key.startswith("filter.") and setting in ("clean", "process", "required") and value.lower() not in _FALSE:
            found.add(name)
    return found


def _read_file(source: Repository, path: Path) -> bytes:
    """Read as the repository's owner, whose config must not get to show a worker root's files."""
    if not os.path.isfile(path):
        return b""
    content = source.run_program("cat", path).stdout if source.as_owner else _read_if_allowed(path)
    return content.removeprefix(b"\xef\xbb\xbf") + b"\n"


def _read_if_allowed(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # Git passes over such a file too.
        return b""
