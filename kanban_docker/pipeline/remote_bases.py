"""Bases such as `origin/main`: a remote's branches, which the operator's own git keeps up to date."""

import time
from pathlib import Path

from kanban_docker import locks
from kanban_docker.board import comments
from kanban_docker.board.store import Board
from kanban_docker.workspaces.git import remotes
from kanban_docker.workspaces.git.remotes import Remote
from kanban_docker.workspaces.git.repository import GitError
from kanban_docker.workspaces.git.store import Store

_fetch_began: dict[tuple[Path, str, str], float] = {}  # When the last good fetch of each remote branch did


def fetch(store: Store, remote: Remote, branch: str) -> str:
    """Fetch a remote's branch into the source, and return its name there. Cards that start together share a fetch."""
    key, asked_at = (store.root, remote.name, branch), time.monotonic()
    folder = store.paths.state / "fetches" / store.root.stem
    folder.mkdir(parents=True, exist_ok=True)
    with locks.folder(folder):
        if _fetch_began.get(key, 0) < asked_at:
            began = time.monotonic()
            remote.fetch(branch)
            _fetch_began[key] = began
    return f"{remote.name}/{branch}"


def refresh(board: Board, task_id: str, store: Store, base: str) -> bool:
    """Fetch a card's base if it is a remote's branch, and return whether it is.

    If the remote is out of reach, the last fetch has to do, and the card's thread says so.
    """
    if not (followed := remotes.of_base(store.source, base)):
        return False
    try:
        fetch(store, *followed)
    except GitError as error:
        if not store.source.tip(base):
            raise
        with board.write():
            comments.add_once(board, task_id, comments.BOARD, f"{base} is used as it was last fetched: {error}")
    return True
