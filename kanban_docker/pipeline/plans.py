"""The cards that an orchestrator makes are its plan. If it has a reviewer, they wait until the plan is approved.

They wait as children of the orchestrator's card, which is done only once it is approved, so Hermes holds them too.
"""

from kanban_docker.board import cards, comments, lifecycle, links, transitions
from kanban_docker.board.store import Board
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import flow


def needs_approval(spec: RunSpec) -> bool:
    return spec.role == "orchestrator" and bool(spec.reviewer)


def drop(board: Board, maker_id: str) -> None:
    """Archive the cards of a plan that was sent back. An orchestrator cannot edit its cards, so it makes them anew."""
    waiting = set(links.children(board, maker_id))
    unstarted = [card.id for card in cards.made_by(board, maker_id) if card.id in waiting and not card.started_at]
    dropped = [task_id for task_id in unstarted if cards.get(board, task_id).status not in ("done", "archived")]
    for task_id in dropped:
        lifecycle.archive(board, task_id)
    if dropped:
        text = f"The cards of this plan were archived: {', '.join(dropped)}. Make every card of the new plan."
        comments.add(board, maker_id, flow.BOARD, text)


def hold_if_abandoned(board: Board, task_id: str) -> bool:
    """Block a card whose maker was archived unfinished, which would otherwise release it. Return whether it was."""
    maker_id = cards.extras(board, task_id).made_by_task
    maker = cards.find(board, maker_id) if maker_id else None
    if not maker or maker.status != "archived" or maker.completed_at or maker.id not in links.parents(board, task_id):
        return False
    links.unlink(board, maker.id, task_id)  # So that `unblock` is the last word.
    reason = f"it was planned by {maker.id}, which was archived unfinished. Unblock it to run it, or archive it too."
    transitions.move(board, cards.get(board, task_id), "held", {"reason": reason})
    return True
