"""`steer`: a comment that a running agent must hear now, even if that means interrupting it."""

from typing import NamedTuple

from kanban_docker.board import cards, claims, comments, events, run_state
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim
from kanban_docker.board.details import CardDetails
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict, Invalid
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import latest
lazy from kanban_docker.lanes.spec import RunSpec  # `show` comes to this module, and has no need of it.

# Seconds that an agent has to reach its next turn. The rest of the ten that we promise are for starting it again.
_PATIENCE = 2.0


class Steer(NamedTuple):
    run_id: int | None
    author: str
    text: str
    created_at: int
    delivered_at: int | None
    is_pending: bool  # Its run has not been given it, and still may be.


def steer(board: Board, actor: Actor, task_id: str, text: str) -> bool:
    """Send words to a card's running worker. Return whether that is an agent: any other has to ask for them."""
    actor.require_not_worker_of(task_id, "steer")
    with board.write():
        card, claim = cards.get(board, task_id), claims.active_on(board, task_id)
        cure = f"For its next run, use `kanban-docker comment {task_id} TEXT`."
        if not claim or not _is_at_work(claim):
            idle = f"it is {card.status}, and no worker is at work on it. {cure}"
            raise Conflict(f"cannot steer {task_id}: {_past_its_worker(board, card) or idle}")
        if _is_ending(claim):
            raise Conflict(f"cannot steer {task_id}: its run is ending. {cure}")
        if actor.name.strip() in (claim.lane, comments.BOARD):
            raise Invalid(f"a worker is not given comments by '{actor.name}'. Steer it under another name.")
        comment_id = comments.add(board, task_id, actor.name, text.strip())
        events.add(board, task_id, "steered", {"comment": comment_id, "by": actor.name}, claim.run_id)
        is_agent = bool(RunSpec.from_json(claim.spec).agent)
        if is_agent and not run_state.get(board, claim.run_id, run_state.INTERRUPT_AT):
            run_state.put(board, claim.run_id, run_state.INTERRUPT_AT, board.clock() + _PATIENCE)
        return is_agent


def _past_its_worker(board: Board, card: Card) -> str | None:
    """What to say of a card whose work has been handed in, and which is due no other run."""
    submission = latest.of_card(board, card.id, in_git=False).submission
    if submission and submission.landed and card.status == "done":
        return "it has landed. For a further change, make a new card."
    if submission and submission.is_open:
        when = " once its check has ended" if submission.stage == "checking" else ""
        command = f"kanban-docker review request-changes {card.id} TEXT"
        return f"its worker has handed in its work. To send that back{when}, use `{command}`."
    return None


def is_possible(board: Board, task_id: str) -> bool:
    """Whether a card has a worker that a steer could reach."""
    claim = claims.active_on(board, task_id)
    return bool(claim and _is_at_work(claim) and not _is_ending(claim))


def _is_at_work(claim: Claim) -> bool:
    return claim.current and not claim.step


def _is_ending(claim: Claim) -> bool:
    return claim.verdict_at is not None or bool(claim.stop_reason)


def steers(board: Board, whole: CardDetails) -> list[Steer]:
    """A card's steers, oldest first, each with the moment when its run was given it."""
    sent = {each.payload["comment"]: each.run_id for each in whole.events if each.kind == "steered"}
    delivered = {
        comment_id: each.created_at
        for each in whole.events
        if each.kind == "comments_delivered"
        for comment_id in each.payload["comments"]
    }
    running = {run.id for run in whole.runs if run.ended_at is None}
    return [
        Steer(sent[number], *comment, delivered.get(number), number not in delivered and sent[number] in running)
        for number, comment in comments.by_id(board, list(sent)).items()
    ]
