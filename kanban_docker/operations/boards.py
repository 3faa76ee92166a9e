"""Making, describing and removing the boards of one home."""

import time
from pathlib import Path
from typing import Any

from kanban_docker.board import cards, catalog, claims, wakeup
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict
from kanban_docker.home import DEFAULT_BOARD, BoardPaths, board_slug, boards_folder
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.workspaces.policy import real
from kanban_docker.workspaces.untrusted import remove_tree


def describe(paths: BoardPaths, current: BoardPaths) -> dict[str, Any]:
    """A board's details and counts of cards, as `boards list --json` prints them."""
    counts: dict[str, int] = {}
    if paths.database.exists():
        with Board(paths) as board:
            counts = cards.totals(board)
    facts = {"db_path": str(paths.database), "is_current": paths == current}
    return {**catalog.record(paths), **facts, "counts": counts, "total": sum(counts.values())}


def describe_all(current: BoardPaths, *, archived: bool) -> list[dict[str, Any]]:
    described = (describe(paths, current) for paths in catalog.every_board(current.home))
    return [board for board in described if archived or not board["archived"]]


def create(home: Path, slug: str, **details: str | None) -> BoardPaths:
    """Make a board unless it exists, and set those of its details that are not None."""
    paths = BoardPaths(home, board_slug(slug))
    Board(paths).close()
    if folder := details.get("default_workdir"):
        details["default_workdir"] = str(real(folder))
    catalog.amend(paths, **{key: value for key, value in details.items() if value is not None})
    return paths


def switch(home: Path, slug: str) -> BoardPaths:
    paths = catalog.choose(home, slug)
    catalog.switch(paths)
    return paths


def rename(home: Path, slug: str, name: str) -> None:
    catalog.amend(catalog.choose(home, slug), name=name)


def set_default_workdir(home: Path, slug: str, path: str | None) -> str | None:
    """Set or clear the folder that `--workspace dir` means. Return it as it is stored."""
    folder = str(real(path)) if path else None
    catalog.amend(catalog.choose(home, slug), default_workdir=folder)
    return folder


def delete(home: Path, slug: str) -> None:
    remove_tree(set_aside(home, slug))


def set_aside(home: Path, slug: str) -> Path:
    """Move the board's folder to where Hermes keeps removed boards, and return that place."""
    paths = catalog.choose(home, slug)
    if paths.slug == DEFAULT_BOARD:
        raise Conflict("the default board cannot be removed. Archive its cards instead.")
    if wakeup.is_served(paths):
        raise Conflict(f"cannot remove '{paths.slug}': `serve` is running on it. Stop that first.")
    with Board(paths) as board:
        if any(not kind_of(claim.runtime).is_by_hand for claim in claims.active(board)) or cards.totals(board).get(
            "running"
        ):
            raise Conflict(
                f"cannot remove '{paths.slug}': it has workers. Archive its running cards, then run "
                f"`kanban-docker --board {paths.slug} dispatch --max 0`."
            )
    if catalog.current(paths.home) == paths:
        catalog.switch(BoardPaths(paths.home))
    place = boards_folder(paths.home) / "_archived" / f"{paths.slug}-{time.time_ns()}"
    place.parent.mkdir(exist_ok=True)
    return paths.root.rename(place)
