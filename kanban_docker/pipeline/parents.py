"""Holds a code card whose parent was archived with work that it was to build on."""

from kanban_docker.board import branches, cards, events, links, submissions, transitions
from kanban_docker.board.store import Board


def hold_if_work_is_gone(board: Board, task_id: str) -> bool:
    """Block a waiting code card, once for each such parent. Return whether it was blocked."""
    parents = branches.of_cards(board, links.parents(board, task_id))
    gone = {parent_id for parent_id, branch in parents.items() if branch.has_change and _is_dropped(board, parent_id)}
    for event in events.of_card(board, task_id) if gone else ():
        if event.kind == "held":
            gone -= set(event.payload.get("parents", ()))
    if gone:
        reason = (
            f"it was to build on the work of {', '.join(sorted(gone)[:5])}, which was archived unapproved. "
            "Unblock it to run without that work, or archive it too."
        )
        transitions.move(board, cards.get(board, task_id), "held", {"reason": reason, "parents": sorted(gone)})
    return bool(gone)


def _is_dropped(board: Board, task_id: str) -> bool:
    card, submission = cards.find(board, task_id), submissions.latest(board, task_id)
    return bool(card and card.status == "archived" and not (submission and submission.is_accepted))
