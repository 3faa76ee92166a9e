"""The comments that others add to a card while its worker runs."""

from kanban_docker.board import comments
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board

_AT_ONCE = 20


def waiting(board: Board, claim: Claim) -> list[int]:
    """The ids of the next comments for the run's worker."""
    return comments.unseen(board, claim.run_id, _AT_ONCE)


def take(board: Board, claim: Claim) -> list[int]:
    """Return the waiting comments' ids, and record that the worker has been given them."""
    with board.write():
        if ids := waiting(board, claim):
            comments.mark_seen(board, claim.task_id, claim.run_id, ids)
        return ids
