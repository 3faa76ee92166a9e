"""Finds what a board no longer needs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kanban_docker import locks
from kanban_docker.board import claims, retention, work
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.protocol import Runtime
from kanban_docker.workspaces import folders, setup_cache
from kanban_docker.workspaces.git.clone import sources_of
from kanban_docker.workspaces.git.repository import GitError, Repository
from kanban_docker.workspaces.untrusted import allocated, disk_usage, remove_tree

_DAY = 86400


class Retention(NamedTuple):
    event_days: int
    log_days: int
    workspace_days: int


class Garbage(NamedTuple):
    kind: str
    name: str
    size: int | None  # Bytes of disk
    remove: Callable[[], object]


def files_lock(paths: BoardPaths, *, shared: bool) -> AbstractContextManager[None]:
    """Exclusive for clearing away cards' files, and shared for a backup, which must find them all."""
    paths.make_state()
    (folder := paths.state / "files.lock").mkdir(exist_ok=True)
    return locks.folder(folder, shared=shared)


def workspace_folders(paths: BoardPaths, task_id: str) -> list[Path]:
    """The folders that make up a card's workspace. The last is the name that one has while it is being removed."""
    workspace = paths.workspaces / task_id
    return [workspace, sources_of(workspace), paths.workspaces / f".{task_id}.discarded"]


def ended_run_folders(board: Board) -> list[Path]:
    # Listed before the active runs are read, so that a run that starts in between is not mistaken for an old one.
    run_folders = [folder for folder in board.paths.runs.glob("*") if folder.name.isdecimal()]
    active = {str(claim.run_id) for claim in claims.active(board)}
    return [folder for folder in run_folders if folder.name not in active]


def on_disk(board: Board, keep: Retention) -> Iterator[Garbage]:
    now, seen = board.clock(), set[tuple[int, int]]()
    for card in retention.finished_cards(board):
        commits = work.find(board, card.task_id)
        # The saved commits of an archived or deleted card are still on its branch.
        is_spent = not commits or commits.is_safe_to_lose or (card.status != "done" and not commits.unsaved)
        if folders.is_folder_name(card.task_id) and is_spent:
            yield from _of_card(board, card, keep, seen, is_code=commits is not None)
            yield from _refs(board, commits) if commits and card.status == "deleted" else ()
    for folder in ended_run_folders(board):
        yield from _tree("run files", folder, seen)
    before = now - keep.event_days * _DAY
    if count := retention.count_old_events(board, before):
        yield Garbage("events", f"{count} of finished cards", None, partial(retention.delete_old_events, board, before))


def setups(board: Board, room: int) -> Iterator[Garbage]:
    """Those used longest ago, beyond the room that the cache is given."""
    for entry in setup_cache.entries(board.paths):
        for found in _tree("setup", entry.folder, set()):
            if (room := room - (found.size or 0)) < 0:
                yield found._replace(remove=entry.remove)


def containers(board: Board, runtime: Runtime) -> Iterator[Garbage]:
    workers = runtime.list_workers()
    for run_id in sorted(set(workers) - {claim.run_id for claim in claims.active(board)}):
        yield Garbage("container", f"of run {run_id}", None, partial(runtime.remove, run_id))


def _of_card(
    board: Board, card: retention.Finished, keep: Retention, seen: set[tuple[int, int]], *, is_code: bool
) -> Iterator[Garbage]:
    (task_id, status, completed_at), paths, now = card, board.paths, board.clock()
    if is_code or status != "done" or (completed_at or now) <= now - keep.workspace_days * _DAY:
        for folder in workspace_folders(paths, task_id):
            yield from _tree("workspace", folder, seen)
    if status != "done":
        yield from _tree("diffs", paths.diffs / task_id, seen)
    if status == "deleted":
        yield from _tree("attachments", paths.attachments / task_id, seen)
    for log in paths.log_files(task_id):
        if log.is_file() and (status == "deleted" or log.stat().st_mtime <= now - keep.log_days * _DAY):
            yield Garbage("log", str(log), allocated(log.stat()), log.unlink)


def _refs(board: Board, commits: Work) -> Iterator[Garbage]:
    """The card's branch stays: that is the operator's to delete."""
    source = Repository(Path(commits.repo))
    try:
        refs = source.kept(commits.task_id) if source.root.is_dir() else []
    except GitError:  # It is no repository now, but may be repaired.
        return

    def remove() -> None:
        if refs:
            source.let_go(refs)
        work.forget(board, commits.task_id)

    if not refs or commits.landed or commits.head in (commits.start, source.tip(commits.branch)):
        yield Garbage("refs", f"refs/kanban/{commits.task_id} in {commits.repo}", None, remove)


def _tree(kind: str, folder: Path, seen: set[tuple[int, int]]) -> Iterator[Garbage]:
    if folder.is_dir() and not folder.is_symlink():
        yield Garbage(kind, str(folder), disk_usage(folder, seen), partial(remove_tree, folder))
