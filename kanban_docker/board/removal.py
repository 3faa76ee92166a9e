"""Taking a whole board out of use."""

import time
from pathlib import Path

from kanban_docker.board import cards, catalog, claims, wakeup
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict
from kanban_docker.home import DEFAULT_BOARD, BoardPaths, boards_folder


def set_aside(paths: BoardPaths) -> Path:
    """Move the board's folder to where Hermes keeps removed boards, and return that place."""
    if paths.slug == DEFAULT_BOARD:
        raise Conflict("the default board cannot be removed. Archive its cards instead.")
    if wakeup.is_served(paths):
        raise Conflict(f"cannot remove '{paths.slug}': `serve` is running on it. Stop that first.")
    with Board(paths) as board:
        if any(claim.runtime != "manual" for claim in claims.active(board)) or cards.totals(board).get("running"):
            raise Conflict(
                f"cannot remove '{paths.slug}': it has workers. Archive its running cards, then run "
                f"`kanban-docker --board {paths.slug} dispatch --max 0`."
            )
    if catalog.current(paths.home) == paths:
        catalog.switch(BoardPaths(paths.home))
    place = boards_folder(paths.home) / "_archived" / f"{paths.slug}-{time.time_ns()}"
    place.parent.mkdir(exist_ok=True)
    return paths.root.rename(place)
