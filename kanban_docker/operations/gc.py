"""`gc`: removing what a board no longer needs."""

from contextlib import closing
from typing import NamedTuple

from kanban_docker.board import branches, retention
from kanban_docker.board.store import Board
from kanban_docker.dispatch import cleanup
from kanban_docker.dispatch.cleanup import Garbage, Retention
from kanban_docker.errors import KanbanError
from kanban_docker.lanes.model import Config
from kanban_docker.pipeline import sync
from kanban_docker.runtimes.protocol import Unreachable
from kanban_docker.runtimes.registry import Runtimes


class Collected(NamedTuple):
    removed: list[Garbage]  # In a dry run, what would be
    warnings: list[str]
    failures: list[str]


def collect(board: Board, config: Config, keep: Retention, *, dry_run: bool) -> Collected:
    """Remove what is past keeping. Something that cannot be removed does not stop the rest."""
    result, garbage = Collected([], [], []), list[Garbage]()
    with closing(Runtimes(board)) as runtimes, cleanup.files_lock(board.paths, shared=dry_run):
        try:
            garbage += cleanup.containers(board, runtimes.local_containers)
        except Unreachable as error:
            result.warnings.append(f"containers were not looked at: {error}")
        if not dry_run:
            sync.everything(board)  # A landing may have been undone.
        garbage += cleanup.on_disk(board, keep)
        garbage += cleanup.setups(board, config.dispatcher.max_setup_cache)
        garbage += cleanup.spare_checkouts(board)
        for task_id in retention.archived_with_unsaved_work(board):
            result.warnings.append(
                f"{board.paths.workspaces / task_id} is kept, since it holds work that was not saved. "
                f"Copy out what you need, then run `kanban-docker archive --rm {task_id}`."
            )
        if dry_run:
            return result._replace(removed=garbage)
        for item in garbage:
            try:
                item.remove()
                result.removed.append(item)
            except (KanbanError, OSError) as error:
                result.failures.append(f"cannot remove {item.kind} {item.name}: {error}")
        try:
            result.removed.extend(cleanup.prune_stores(board))
        except (KanbanError, OSError) as error:
            result.failures.append(f"cannot tidy a git store: {error}")
    if not result.failures:
        retention.forget_deleted_cards(board)
        with board.write():
            branches.forget_unused_bases(board)
    return result
