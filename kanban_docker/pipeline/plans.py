"""The cards that an orchestrator makes are its plan. If it has a reviewer, they wait until the plan is approved.

They wait as children of the orchestrator's card, which is done only once it is approved, so Hermes holds them too.
"""

from kanban_docker.board import cards, claims, comments, lifecycle, links, transitions
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import flow


def needs_approval(spec: RunSpec) -> bool:
    return spec.role == "orchestrator" and bool(spec.reviewer)


def drop(board: Board, maker_id: str) -> None:
    """Archive the cards of a plan that was sent back or dropped. Its maker cannot edit them, so it makes them anew."""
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
    maker = _awaited_maker(board, task_id)
    if not maker or maker.status != "archived" or maker.completed_at:
        return False
    _hold(board, task_id, maker, "was archived unfinished")
    return True


def hold_if_unapproved(board: Board, task_id: str) -> bool:
    """Block a card whose plan needs approval, and was only marked done. Return whether it was."""
    maker, run_id = _awaited_maker(board, task_id), cards.extras(board, task_id).made_by_run
    if not (maker and maker.completed_at and run_id):
        return False
    plan = flow.current(board, maker.id)
    if plan.is_accepted and (plan.run_id or run_id) >= run_id:  # An earlier plan's approval does not count.
        return False
    if not needs_approval(RunSpec.from_json(claims.get(board, run_id).spec)):
        return False
    _hold(board, task_id, maker, "was marked done without being approved")
    return True


def _awaited_maker(board: Board, task_id: str) -> Card | None:
    """The card whose worker made this one, if it is also a parent."""
    maker_id = cards.extras(board, task_id).made_by_task
    return cards.find(board, maker_id) if maker_id and maker_id in links.parents(board, task_id) else None


def _hold(board: Board, task_id: str, maker: Card, fate: str) -> None:
    links.unlink(board, maker.id, task_id)  # So that `unblock` is the last word.
    reason = f"it was planned by {maker.id}, which {fate}. Unblock it to run it, or archive it."
    transitions.move(board, cards.get(board, task_id), "held", {"reason": reason})
