"""A person's moves that take more than one step, each in one transaction."""

from kanban_docker.board import cards, comments, lifecycle
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board


def block(
    board: Board,
    task_id: str,
    author: str,
    reason: str | None,
    *,
    kind: lifecycle.BlockKind | None = None,
    expected_run_id: int | None = None,
) -> Card:
    with board.write():
        if reason:
            comments.add(board, task_id, author, f"BLOCKED: {reason}")
        return lifecycle.block(board, task_id, reason, kind=kind, expected_run_id=expected_run_id)


def unblock(board: Board, task_id: str, author: str, reason: str | None) -> Card:
    with board.write():
        if reason and reason.strip():
            comments.add(board, task_id, author, f"UNBLOCK: {reason}")
        return lifecycle.unblock(board, task_id)


def reassign(board: Board, task_id: str, lane: str | None, *, reclaim: bool, reason: str | None = None) -> Card:
    with board.write():
        if reclaim and cards.get(board, task_id).status == "running":
            lifecycle.reclaim(board, task_id, reason or "reassigned")
        return lifecycle.assign(board, task_id, lane)
