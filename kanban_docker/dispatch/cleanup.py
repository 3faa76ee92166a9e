"""Finds what a board no longer needs."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kanban_docker import locks
from kanban_docker.board import branches, cards, claims, retention, submissions
from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict
from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.protocol import Runtime
from kanban_docker.workspaces import folders, layers, setup_cache
from kanban_docker.workspaces.git import checkouts
from kanban_docker.workspaces.git.clone import sources_of
from kanban_docker.workspaces.git.repository import GitError
from kanban_docker.workspaces.git.store import Store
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
    """Lock the cards' files: exclusively to clear them away, or shared for a backup, which must find them all."""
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


def is_spent(board: Board, task_id: str) -> bool:
    """Whether a card is over, so that its workspace holds nothing that a run needs or that is still to be saved."""
    card, branch = cards.find(board, task_id), branches.find(board, task_id)
    if (card and card.status not in ("done", "archived")) or claims.active_on(board, task_id):
        return False
    if not card or not branch:
        return True
    # Saved commits are in the git store, so a clone is needed only for a card that may run again.
    return not branch.unsaved and (card.status == "archived" or not branch.has_change or has_landed(board, task_id))


def has_landed(board: Board, task_id: str) -> bool:
    submission = submissions.latest(board, task_id)
    return bool(submission and submission.landed)


def remove_workspace_folder(board: Board, task_id: str, folder: Path, is_due: Callable[[], bool]) -> bool:
    """Remove one of a card's workspace folders if it is still due, and say whether it was. Needs the files lock."""
    discarded = workspace_folders(board.paths, task_id)[-1]
    remove_tree(discarded)
    with board.write():  # Renamed under the write lock, so that a card that is reopened never gets half a workspace.
        if not is_due():
            return False
        if folder.is_dir() and not folder.is_symlink():
            folder.rename(discarded)
    remove_tree(discarded)
    return True


def on_disk(board: Board, keep: Retention) -> Iterator[Garbage]:
    """The files, branches and events of finished cards and ended runs that are past keeping."""
    now, seen = board.clock(), set[tuple[int, int]]()
    logs = defaultdict[str, list[Path]](list)
    for log in sorted(board.paths.logs.glob("*.log*")):
        logs[log.name.partition(".log")[0]].append(log)
    for card in retention.finished_cards(board):
        if not folders.is_folder_name(card.task_id) or not is_spent(board, card.task_id):
            continue
        yield from _of_card(board, card, keep, logs[card.task_id], seen)
        is_deleted, branch = card.status == "deleted", branches.find(board, card.task_id)
        if branch and (is_deleted or has_landed(board, card.task_id)):
            yield from _of_branch(board, branch, is_deleted=is_deleted)
    for folder in ended_run_folders(board):
        yield from _tree("run files", folder, seen)
    before = now - keep.event_days * _DAY
    if count := retention.count_old_events(board, before):
        yield Garbage("events", f"{count} of finished cards", None, partial(retention.delete_old_events, board, before))


def setups(board: Board, room: int) -> Iterator[Garbage]:
    """The cached setups that were used longest ago, beyond the room that the cache is given."""
    for entry in setup_cache.entries(board.paths):
        for found in _tree("setup", entry.folder, set()):
            if (room := room - (found.size or 0)) < 0 and not entry.is_in_use():
                yield found._replace(remove=entry.remove)


def spare_checkouts(board: Board) -> Iterator[Garbage]:
    """The checkouts that were made ahead or to be shared, and that no run has. They are made again when needed."""
    for shelf in checkouts.shelves(board.paths):
        if not layers.is_held(board.paths, shelf):
            for found in _tree("checkout", shelf, set()):
                yield found._replace(remove=partial(checkouts.clear, board.paths, shelf))


def containers(board: Board, runtime: Runtime) -> Iterator[Garbage]:
    """The containers of runs that are no longer active."""
    workers = runtime.list_workers()
    for run_id in sorted(set(workers) - {claim.run_id for claim in claims.active(board)}):
        yield Garbage("container", f"of run {run_id}", None, partial(runtime.remove, run_id))


def _of_card(
    board: Board, card: retention.Finished, keep: Retention, logs: list[Path], seen: set[tuple[int, int]]
) -> Iterator[Garbage]:
    task_id, status, paths, now = card.task_id, card.status, board.paths, board.clock()
    for folder in workspace_folders(paths, task_id):
        if os.path.lexists(folder) and _is_past_keeping(board, task_id, keep):
            for found in _tree("workspace", folder, seen):
                yield found._replace(remove=partial(_remove_workspace, board, task_id, folder, keep))
    if (session := paths.session(task_id)).exists() and _is_past_keeping(board, task_id, keep):
        yield Garbage("session", str(session), allocated(session.stat()), partial(session.unlink, missing_ok=True))
    if status != "done":
        yield from _tree("diffs", paths.diffs / task_id, seen)
    if status == "deleted":
        yield from _tree("attachments", paths.attachments / task_id, seen)
    for log in logs:
        if log.is_file() and (status == "deleted" or log.stat().st_mtime <= now - keep.log_days * _DAY):
            yield Garbage("log", str(log), allocated(log.stat()), log.unlink)


def _is_past_keeping(board: Board, task_id: str, keep: Retention) -> bool:
    """Whether a workspace may go. A done card's plain folder is its result, and so is kept for a time."""
    card = cards.find(board, task_id)
    if card and card.status == "done" and not branches.find(board, task_id):
        now = board.clock()
        if (card.completed_at or now) > now - keep.workspace_days * _DAY:
            return False
    return is_spent(board, task_id)


def _remove_workspace(board: Board, task_id: str, folder: Path, keep: Retention) -> None:
    if not remove_workspace_folder(board, task_id, folder, partial(_is_past_keeping, board, task_id, keep)):
        raise Conflict(f"{task_id} has just been reopened")


def _of_branch(board: Board, branch: Branch, *, is_deleted: bool) -> Iterator[Garbage]:
    """The card's own branch, unless it holds something of a person's, and a deleted card's commits."""
    store = Store(board.paths, Path(branch.repo))
    try:
        tip = store.source.tip(branch.name) if branch.tip and store.source.root.is_dir() else None
    except GitError:  # It is no repository now, but may be repaired.
        return
    is_ours = branch.name == f"kanban/{branch.task_id}" and not (is_deleted and branch.has_edits)
    if tip and tip == branch.tip and is_ours and not store.source.is_busy(branch.name):
        yield Garbage("branch", f"{branch.name} in {branch.repo}", None, partial(_remove_branch, board, store, branch))
    if is_deleted:
        yield Garbage("commits", f"of {branch.task_id}", None, partial(_forget_commits, board, store, branch.task_id))


def _remove_branch(board: Board, store: Store, branch: Branch) -> None:
    if branch.tip and store.remove_branch(branch.name, branch.tip):
        branches.amend(board, branch, tip=None)


def _forget_commits(board: Board, store: Store, task_id: str) -> None:
    store.forget(task_id)
    branches.forget(board, task_id)


def prune_stores(board: Board) -> Iterator[Garbage]:
    """Free what the git stores no longer need, and report how much that was. It is known only afterwards."""
    for repo in sorted({base.repo for base in branches.base_tips(board)}):
        store = Store(board.paths, Path(repo))
        before = disk_usage(store.root, set()) if store.root.is_dir() else 0
        store.prune()
        if before and (freed := before - disk_usage(store.root, set())) > 0:
            yield Garbage("git store", f"of {repo}", freed, lambda: None)


def _tree(kind: str, folder: Path, seen: set[tuple[int, int]]) -> Iterator[Garbage]:
    if folder.is_dir() and not folder.is_symlink():
        yield Garbage(kind, str(folder), disk_usage(folder, seen), partial(remove_tree, folder))
