"""`allow`: an operator's answer to a refused host."""

from kanban_docker.board import cards, comments, events, lifecycle, receipts
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.lanes import editing
from kanban_docker.lanes.hosts import parse_rule
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import flow


def allow_host(board: Board, actor: Actor, task_id: str, host: str, *, for_lane: bool) -> tuple[Card, str]:
    """Let a card or its lane reach a host, and unblock the card unless a person blocked it.

    Return the card, and the rule as it is stored.
    """
    rule = str(parse_rule(host))
    if for_lane:
        editing.add_host(board.paths.home, cards.get(board, task_id).assignee or "", rule)
    with board.write():
        flow.catch_up(board, task_id)
        card = cards.get(board, task_id)
        if not for_lane:
            receipts.grant(board, task_id, rule)
        events.add(board, task_id, "host_allowed", {"host": rule, "by": actor.name, "for_lane": for_lane})
        comments.add(board, task_id, actor.name, f"{rule} can now be reached.")
        cards.set_extras(board, task_id, not_before=0)
        is_waiting = card.status == "blocked" and flow.current(board, task_id).stage != "awaiting_review"
        if is_waiting and not lifecycle.is_held_by_hand(board, card):
            card = lifecycle.unblock(board, task_id)
        return card, rule
