"""The boards of one home, recorded in the files that Hermes uses for them."""

import json
import os
import re
import time
from pathlib import Path
from typing import Any

from kanban_docker import files
from kanban_docker.errors import Invalid, NotFound, did_you_mean
from kanban_docker.home import DEFAULT_BOARD, NAME_PATTERN, BoardPaths, board_slug, boards_folder


def _current_file(home: Path) -> Path:
    return home / "kanban" / "current"


def _record_file(paths: BoardPaths) -> Path:
    return boards_folder(paths.home) / paths.slug / "board.json"


def exists(paths: BoardPaths) -> bool:
    return paths.slug == DEFAULT_BOARD or _record_file(paths).exists() or paths.database.exists()


def every_board(home: Path) -> list[BoardPaths]:
    names = sorted(path.name for path in boards_folder(home).glob("*") if path.name != DEFAULT_BOARD)
    found = (BoardPaths(home, name) for name in [DEFAULT_BOARD, *names] if re.fullmatch(NAME_PATTERN, name))
    return list(filter(exists, found))


def choose(home: Path, named: str | None = None) -> BoardPaths:
    """The board named, else $HERMES_KANBAN_BOARD, else the one switched to, else the default."""
    if not (named := named or os.environ.get("HERMES_KANBAN_BOARD", "").strip()):
        return current(home)
    paths = BoardPaths(home, board_slug(named))
    if not exists(paths):
        hint = did_you_mean(paths.slug, (board.slug for board in every_board(home)))
        raise NotFound(
            f"there is no board '{paths.slug}'.{hint} To make it: `kanban-docker boards create {paths.slug}`."
        )
    return paths


def require_home(home: Path) -> Path:
    if not home.exists():
        raise NotFound(f"there is no board in {home}. Run `kanban-docker init`, or check --home.")
    return home


def current(home: Path) -> BoardPaths:
    file = _current_file(home)
    slug = file.read_text(encoding="utf-8-sig", errors="replace").strip().lower() if file.exists() else ""
    paths = BoardPaths(home, slug)
    return paths if re.fullmatch(NAME_PATTERN, slug) and exists(paths) else BoardPaths(home)


def switch(paths: BoardPaths) -> None:
    _replace(_current_file(paths.home), f"{paths.slug}\n")


def record(paths: BoardPaths) -> dict[str, Any]:
    file = _record_file(paths)
    try:
        stored = {**json.loads(file.read_bytes())} if file.exists() else {}
    except (TypeError, ValueError) as error:
        raise Invalid(f"{file} is not a JSON object: {error}. Fix it or delete it.") from error
    defaults = {
        "name": re.sub("[-_]+", " ", paths.slug).title(),
        "description": "",
        "icon": "",
        "color": "",
        "default_workdir": None,
        "created_at": None,
        "archived": False,
    }
    return {**defaults, **stored, "slug": paths.slug}


def amend(paths: BoardPaths, **changes: Any) -> None:
    fields = {**record(paths), **changes}
    fields["created_at"] = fields["created_at"] or int(time.time())
    _replace(_record_file(paths), json.dumps(fields, indent=2) + "\n")


def _replace(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    files.replace(file, text.encode())
