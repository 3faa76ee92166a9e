"""`allow`: an operator's answer to a refused host."""

from kanban_docker.board import cards, comments, events, lifecycle, receipts
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.lanes import editing
from kanban_docker.lanes.hosts import parse_rule


def allow_host(board: Board, task_id: str, host: str, author: str, *, for_lane: bool) -> tuple[Card, str]:
    rule = str(parse_rule(host))
    if for_lane:
        editing.add_host(board.paths.home, cards.get(board, task_id).assignee or "", rule)
    with board.write():
        card = cards.get(board, task_id)
        if not for_lane:
            receipts.grant(board, task_id, rule)
        events.add(board, task_id, "host_allowed", {"host": rule, "by": author, "for_lane": for_lane})
        comments.add(board, task_id, author, f"{rule} can now be reached.")
        cards.set_extras(board, task_id, not_before=0)
        is_waiting = card.status == "blocked" and not lifecycle.awaits_review(board, card)
        return lifecycle.unblock(board, task_id) if is_waiting else card, rule
