"""How much of its budgets a card or a lane has used."""

from typing import NamedTuple

from kanban_docker.board import spending
from kanban_docker.board.spending import BudgetName
from kanban_docker.board.store import Board
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.units import format_dollars

DEFAULT_COST_BUDGET = 50.0


class Use(NamedTuple):
    """One budget, and how much of it is gone."""

    name: BudgetName
    used: float
    limit: float
    is_daily: bool = False

    @property
    def share(self) -> float:
        return self.used / self.limit

    @property
    def problem(self) -> str:
        """What to say once it is all gone."""
        if self.name == "cost_budget":
            used, limit = f"spent {format_dollars(self.used)}", format_dollars(self.limit)
        else:
            used, limit = f"used {self.used:,} tokens", f"{self.limit:,}"
        if self.is_daily:
            return (
                f"the lane has {used} today, and its daily_{self.name} is {limit}. "
                "It goes on at midnight UTC, or when you raise that."
            )
        return f"it has {used}, and its {self.name} is {limit}."


def of_card(board: Board, task_id: str, lane: str, spec: RunSpec) -> list[Use]:
    spent, own = spending.of_card(board, task_id, lane), spending.own_budget(board, task_id)
    uses = [Use("cost_budget", spent.cost_usd or 0, own.cost_usd or spec.cost_budget or DEFAULT_COST_BUDGET)]
    if tokens := own.tokens or spec.token_budget:
        uses.append(Use("token_budget", spent.tokens, tokens))
    return uses


def of_lane(board: Board, lane: str, spec: RunSpec) -> list[Use]:
    uses = []
    if spec.daily_cost_budget:
        uses.append(Use("cost_budget", spending.today(board, lane).cost_usd or 0, spec.daily_cost_budget, True))
    if spec.daily_token_budget:
        uses.append(Use("token_budget", spending.today(board, lane).tokens, spec.daily_token_budget, True))
    return uses


def first_exhausted(uses: list[Use]) -> Use | None:
    return next((use for use in uses if use.share >= 1), None)
