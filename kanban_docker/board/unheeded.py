"""People's comments and steers that a card's worker ended without heeding."""

from collections.abc import Collection

from kanban_docker.board import comments, events, runs
from kanban_docker.board.store import Board

_NOTED, _WAIVED = "comments_unheeded", "comments_waived"


def note_unread(board: Board, task_id: str, run_id: int, lanes: Collection[str]) -> bool:
    """Say on the card, once, if people have written what a worker's run was not given. Return whether they have."""
    if unread := comments.unread_from_people(board, run_id, lanes):
        authors = ", ".join(sorted({comment.author for comment in unread})[:10])
        _note(board, task_id, run_id, f"Run {run_id} ended without reading what {authors} wrote.")
    return bool(unread)


def note_unanswered(board: Board, task_id: str, run_id: int) -> None:
    """Say on the card that a run's verdict was refused for a comment, and stands only because it gave no other."""
    text = (
        f"Run {run_id} was handed a person's comment with its verdict, and ended without giving another. "
        "Its work may be unfinished."
    )
    _note(board, task_id, run_id, text)


def waive(board: Board, task_id: str) -> None:
    """Record that a person takes the work as it is, whatever has been written so far."""
    if needs_person(board, task_id):
        events.add(board, task_id, _WAIVED)
    if run_id := runs.last_of_worker(board, task_id):
        _pass_over(board, run_id)


def of_card(board: Board, task_id: str) -> str | None:
    """What was noted of the card's last worker, if anything. A later one is given the whole thread."""
    event = events.latest(board, task_id, _NOTED)
    return event.payload["note"] if event and event.run_id == runs.last_of_worker(board, task_id) else None


def needs_person(board: Board, task_id: str) -> bool:
    """Whether there is such a note, and no person has approved the work since."""
    last = events.latest(board, task_id, _NOTED, _WAIVED)
    return bool(last and last.kind == _NOTED and of_card(board, task_id))


def _note(board: Board, task_id: str, run_id: int, text: str) -> None:
    comments.add(board, task_id, comments.BOARD, text)
    events.add(board, task_id, _NOTED, {"note": text}, run_id)
    _pass_over(board, run_id)


def _pass_over(board: Board, run_id: int) -> None:
    board.update("kd_runs", {"run_id": run_id}, seen_comment=comments.last_id(board))
