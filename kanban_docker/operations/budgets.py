"""An operator's answer to an agent that is over its budget: a higher one for its card."""

from kanban_docker.board import cards, events, lifecycle, spending
from kanban_docker.board.cards import Card
from kanban_docker.board.spending import Budget, BudgetName
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import flow
from kanban_docker.units import format_dollars

_LARGEST = 10**15


def set_budget(board: Board, actor: Actor, task_id: str, budget: Budget) -> Card:
    """Give a card budgets of its own, and unblock the cards that those which they replace had stopped."""
    actor.require_operator()
    if budget == Budget():
        raise Invalid("no budget is given. Add --cost DOLLARS or --tokens NUMBER.")
    for amount in (each for each in budget if each is not None):
        if amount > _LARGEST:
            raise Invalid(f"that budget is too large. The most is {_LARGEST:,}.")
        if not amount > 0:
            raise Invalid("a budget must be a number above zero.")
    with board.write():
        flow.catch_up(board, task_id)
        cards.get(board, task_id)
        spending.set_own_budget(board, task_id, budget)
        events.add(board, task_id, "budget_set", {**budget._asdict(), "by": actor.name})
        for name in spending.SHARED:
            if limit := budget.named(name):
                _free(board, task_id, name, limit)
        return cards.get(board, task_id)


def _free(board: Board, task_id: str, name: BudgetName, limit: float) -> None:
    """Unblock the cards that this budget of a card had stopped. Raises Invalid if the new limit would stop them too."""
    for member in spending.family_of(board, task_id, name).members:
        card, gone = cards.find(board, member), spending.exhausted(board, member)
        if not (card and card.status == "blocked" and gone and (gone.name, gone.holder) == (name, task_id)):
            continue
        if limit <= gone.used:
            used = format_dollars(gone.used) if name == "cost_budget" else f"{gone.used:,} tokens"
            raise Invalid(f"{task_id} has used {used} of its {name} already. Give a total above that.")
        flow.catch_up(board, member)
        lifecycle.unblock(board, member)
