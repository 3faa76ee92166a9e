"""An operator's answers to an agent that has had to stop: a higher budget for its card, and resuming its lane."""

from kanban_docker.board import cards, events, lifecycle, pauses, spending
from kanban_docker.board.cards import Card
from kanban_docker.board.spending import Budget
from kanban_docker.board.store import Board
from kanban_docker.dispatch import status
from kanban_docker.errors import Invalid, NotFound, did_you_mean
from kanban_docker.lanes import file
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import flow
from kanban_docker.units import format_dollars


def set_budget(board: Board, actor: Actor, task_id: str, budget: Budget) -> Card:
    """Give a card budgets of its own, and unblock it if one of them is what had stopped it."""
    actor.require_operator()
    if budget == Budget():
        raise Invalid("no budget is given. Add --cost DOLLARS or --tokens NUMBER.")
    if not all(0 < amount < 2**62 for amount in budget if amount is not None):
        raise Invalid("a budget must be a number above zero.")
    with board.write():
        flow.catch_up(board, task_id)
        card = cards.get(board, task_id)
        spending.set_own_budget(board, task_id, budget)
        events.add(board, task_id, "budget_set", {**budget._asdict(), "by": actor.name})
        if card.status == "blocked" and _frees(board, task_id, budget):
            return lifecycle.unblock(board, task_id)
        return card


def _frees(board: Board, task_id: str, budget: Budget) -> bool:
    """Whether the budget replaces one that blocks the card. Raises Invalid if it would block it too."""
    match spending.exhausted(board, task_id):
        case ("cost_budget", spent) if budget.cost_usd:
            if budget.cost_usd <= (used := spent.cost_usd or 0):
                raise Invalid(f"{task_id} has spent {format_dollars(used)} already. Give a total above that.")
            return True
        case ("token_budget", spent) if budget.tokens:
            if budget.tokens <= spent.tokens:
                raise Invalid(f"{task_id} has used {spent.tokens:,} tokens already. Give a total above that.")
            return True
    return False


def resume_lane(board: Board, actor: Actor, name: str) -> str:
    """End a pause that a lane's provider caused. Return what to tell the operator."""
    actor.require_operator()
    name, known = name.strip().lower(), status.read(board).lanes
    if name in pauses.in_force(board):
        pauses.lift(board, [name])
        return f"Lane '{name}' is resumed."
    if name not in (names := file.lane_names(board.paths.home)):
        raise NotFound(f"there is no lane '{name}'.{did_you_mean(name, names)}")
    if name in known and known[name].problem:
        raise Invalid(f"resuming cannot help lane '{name}': {known[name].problem}")
    return f"Lane '{name}' was not paused by its provider."
