"""Tells this board's containers from those of every other board on the same engine."""

import os

from kanban_docker.board.store import Board


def instance(board: Board) -> str:
    """A random name for the board. A moved or restored file keeps it; a copy elsewhere gets a new one."""
    place = {"path": str(board.paths.database), "inode": board.paths.database.stat().st_ino}
    with board.write():
        known = board.meta("instance") or {}
        is_same = any(known.get(key) == value for key, value in place.items())
        name = str(known["name"]) if is_same else os.urandom(5).hex()
        if known != {"name": name, **place}:
            board.set_meta("instance", {"name": name, **place})
        return name
