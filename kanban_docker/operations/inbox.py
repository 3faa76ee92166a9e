"""The comments that others add to a card while its worker runs."""

from kanban_docker.board import comments, context, run_state
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board

_AT_ONCE = 20
_LONGEST_COMMENT = 16_000


def waiting(board: Board, claim: Claim) -> list[int]:
    """The ids of the next comments for the run's worker."""
    return comments.unseen(board, claim.run_id, _AT_ONCE)


def take(board: Board, claim: Claim) -> list[int]:
    """Return the waiting comments' ids, and record that the worker has been given them."""
    with board.write():
        if ids := waiting(board, claim):
            comments.mark_seen(board, claim.task_id, claim.run_id, ids)
            if not waiting(board, claim):
                run_state.put(board, claim.run_id, run_state.INTERRUPT_AT, None)
        return ids


def as_text(board: Board, introduction: str, ids: list[int]) -> str:
    parts = [introduction]
    for comment in comments.by_id(board, ids).values():
        parts.append(f"From {' '.join(comment.author.split())}:\n{context.quoted(comment.body[:_LONGEST_COMMENT])}")
        if len(comment.body) > _LONGEST_COMMENT:
            parts.append("That comment goes on. `kanban_show` has all of it.")
    return "\n\n".join(parts)
