"""`gc`: finds what this board no longer needs."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kanban_docker.board import claims, retention, work
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.runtimes.protocol import Runtime
from kanban_docker.workspaces import folders, setup_cache
from kanban_docker.workspaces.git.clone import sources_of
from kanban_docker.workspaces.git.repository import GitError, Repository
from kanban_docker.workspaces.untrusted import remove_tree, walk

_DAY = 86400


class Retention(NamedTuple):
    event_days: int
    log_days: int
    workspace_days: int


class Garbage(NamedTuple):
    kind: str
    name: str
    size: int | None
    remove: Callable[[], object]


def on_disk(board: Board, keep: Retention) -> Iterator[Garbage]:
    paths, now = board.paths, board.clock()
    for card in retention.finished_cards(board):
        commits = work.find(board, card.task_id)
        # A deleted card's commits are still on its branch.
        is_spent = not commits or commits.is_safe_to_lose or (card.status == "deleted" and not commits.unsaved)
        if folders.is_folder_name(card.task_id) and is_spent:
            yield from _of_card(board, card, keep, is_code=commits is not None)
            yield from _refs(board, commits) if commits and card.status == "deleted" else ()
    # Listed before the held runs are read, so that a run that starts in between is not mistaken for an old one.
    run_folders = [folder for folder in paths.runs.glob("*") if folder.name.isdecimal()]
    held = {str(claim.run_id) for claim in claims.active(board)}
    for folder in run_folders:
        if folder.name not in held:
            yield from _tree("run files", folder)
    before = now - keep.event_days * _DAY
    if count := retention.count_old_events(board, before):
        yield Garbage("events", f"{count} of finished cards", None, partial(retention.delete_old_events, board, before))


def setups(board: Board, room: int) -> Iterator[Garbage]:
    """Those used longest ago, beyond the room that the cache is given."""
    for entry in setup_cache.entries(board.paths):
        for found in _tree("setup", entry.folder):
            if (room := room - (found.size or 0)) < 0:
                yield found._replace(remove=entry.remove)


def containers(board: Board, runtime: Runtime) -> Iterator[Garbage]:
    workers = runtime.list_workers()
    for run_id in sorted(set(workers) - {claim.run_id for claim in claims.active(board)}):
        yield Garbage("container", f"of run {run_id}", None, partial(runtime.remove, run_id))


def _of_card(board: Board, card: retention.Finished, keep: Retention, *, is_code: bool) -> Iterator[Garbage]:
    (task_id, status, completed_at), paths, now = card, board.paths, board.clock()
    if is_code or status != "done" or (completed_at or now) <= now - keep.workspace_days * _DAY:
        yield from _tree("workspace", paths.workspaces / task_id)
        yield from _tree("workspace", sources_of(paths.workspaces / task_id))
    if status != "done":
        yield from _tree("diffs", paths.diffs / task_id)
    if status == "deleted":
        yield from _tree("attachments", paths.attachments / task_id)
    for log in paths.log_files(task_id):
        if log.is_file() and (status == "deleted" or log.stat().st_mtime <= now - keep.log_days * _DAY):
            yield Garbage("log", str(log), log.stat().st_size, log.unlink)


def _refs(board: Board, commits: Work) -> Iterator[Garbage]:
    """The card's branch stays: that is the operator's to delete."""
    source = Repository(Path(commits.repo))
    try:
        refs = source.kept(commits.task_id) if source.root.is_dir() else []
    except GitError:  # It is no repository now, but may be mended.
        return

    def remove() -> None:
        if refs:
            source.let_go(refs)
        work.forget(board, commits.task_id)

    if not refs or commits.landed or commits.head in (commits.start, source.tip(commits.branch)):
        yield Garbage("refs", f"refs/kanban/{commits.task_id} in {commits.repo}", None, remove)


def _tree(kind: str, folder: Path) -> Iterator[Garbage]:
    if not folder.is_dir() or folder.is_symlink():
        return
    size = sum(status.st_size for _, status in walk(folder))
    yield Garbage(kind, str(folder), size, partial(remove_tree, folder))
