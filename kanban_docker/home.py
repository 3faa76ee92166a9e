"""Where things are on disk. The layout is Hermes's, so one home can serve both programs."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kanban_docker.errors import Invalid

DEFAULT_BOARD = "default"
NAME_PATTERN = r"[a-z0-9][a-z0-9_-]{0,63}"
_IGNORED_BY_GIT = ("/kanban.db*", "/kanban/", "/lanes.toml", "/tls/")


def find_home(chosen: str | Path | None = None) -> Path:
    named = chosen or os.environ.get("KANBAN_HOME") or os.environ.get("HERMES_KANBAN_HOME")
    return Path(os.path.realpath(os.path.expanduser(named or "~/.kanban-docker")))


def board_slug(text: str) -> str:
    slug = text.strip().lower()
    if not re.fullmatch(NAME_PATTERN, slug):
        raise Invalid(f"'{text}' is not a board name. Use up to 64 letters, digits, '-' and '_'.")
    return slug


def lanes_file(home: Path) -> Path:
    return home / "lanes.toml"


def boards_folder(home: Path) -> Path:
    return home / "kanban" / "boards"


class BoardPaths(NamedTuple):
    home: Path
    slug: str = DEFAULT_BOARD

    @property
    def root(self) -> Path:
        return self.home / "kanban" if self.slug == DEFAULT_BOARD else boards_folder(self.home) / self.slug

    @property
    def database(self) -> Path:
        return (self.home if self.slug == DEFAULT_BOARD else self.root) / "kanban.db"

    @property
    def workspaces(self) -> Path:
        return self.root / "workspaces"

    @property
    def attachments(self) -> Path:
        return self.root / "attachments"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def diffs(self) -> Path:
        return self.root / "diffs"

    @property
    def state(self) -> Path:
        """The dispatcher's private folder."""
        return self.root / "dispatcher"

    @property
    def shared(self) -> Path:
        """What every worker of this board may read: the API socket and the `kanban` command."""
        return self.state / "shared"

    @property
    def socket(self) -> Path:
        return self.shared / "api.sock"

    @property
    def egress_socket(self) -> Path:
        return self.shared / "egress.sock"

    @property
    def model_socket(self) -> Path:
        return self.shared / "model.sock"

    @property
    def job_socket(self) -> Path:
        return self.shared / "job.sock"

    @property
    def setups(self) -> Path:
        return self.state / "setups"

    @property
    def checkouts(self) -> Path:
        return self.state / "checkouts"

    @property
    def overlays(self) -> Path:
        return self.state / "overlays"

    @property
    def runs(self) -> Path:
        return self.state / "runs"

    @property
    def sessions(self) -> Path:
        return self.state / "sessions"

    def session(self, task_id: str) -> Path:
        """The conversation of a card's agent."""
        return self.sessions / f"{task_id}.session"

    def log(self, task_id: str) -> Path:
        return self.logs / f"{task_id}.log"

    @property
    def disk_reserve(self) -> Path:
        return self.state / "reserve"

    def make_state(self) -> None:
        """Make the dispatcher's folder, in a home that git ignores."""
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(OSError):  # A .gitignore that cannot be written must not stop the board.
            _hide_from_git(self.home)


def _hide_from_git(home: Path) -> None:
    """Add our files to the home's .gitignore, once. They are named one by one, since the home may hold others."""
    file = home / ".gitignore"
    existing = file.read_bytes() if file.exists() else b""
    if _IGNORED_BY_GIT[0].encode() in existing.splitlines():
        return
    lines = ["# kanban-docker's boards, keys and settings", *_IGNORED_BY_GIT]
    if existing:
        lines.insert(0, "")
    elif not (home / ".git").exists():
        lines.append("/.gitignore")
    with open(file, "a") as stream:
        stream.write("\n".join(lines) + "\n")
