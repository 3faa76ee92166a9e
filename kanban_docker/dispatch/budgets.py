"""How much of its budgets a card or a lane has used."""

from typing import NamedTuple

from kanban_docker.board import spending
from kanban_docker.board.claims import Claim, FaultKind
from kanban_docker.board.spending import Budget, BudgetName
from kanban_docker.board.store import Board
from kanban_docker.lanes.spec import DEFAULT_COST_BUDGET, DEFAULT_TOKEN_BUDGET, RunSpec
from kanban_docker.units import format_dollars

_NAMES: tuple[BudgetName, ...] = ("cost_budget", "token_budget")
_DEFAULTS = Budget(DEFAULT_TOKEN_BUDGET, DEFAULT_COST_BUDGET)


class Use(NamedTuple):
    """One budget, and how much of it is gone."""

    name: BudgetName
    used: float
    limit: float
    is_daily: bool = False
    shared_with: str | None = None  # The head of the family whose budget it is

    @property
    def fault(self) -> FaultKind:
        return spending.SHARED[self.name] if self.shared_with else self.name

    @property
    def share(self) -> float:
        return self.used / self.limit

    @property
    def problem(self) -> str:
        """What to say once it is all gone."""
        if self.name == "cost_budget":
            used, limit = f"spent {format_dollars(self.used)}", format_dollars(self.limit)
        else:
            used, limit = f"used {self.used:,} tokens", f"{self.limit:,.0f}"
        if self.is_daily:
            return (
                f"the lane has {used} today, and its daily_{self.name} is {limit}. "
                "It goes on at midnight UTC, or when you raise that."
            )
        if self.shared_with:
            return f"{self.shared_with} and the cards made from it have {used}, and share a {self.name} of {limit}."
        return f"it has {used}, and its {self.name} is {limit}."


def of_card(board: Board, task_id: str, lane: str, spec: RunSpec, *, is_step: bool) -> list[Use]:
    """The budgets of a card's run. What `budget` has given a card is for its worker, and not for its reviewers."""
    spent, lanes = spending.of_card(board, task_id, lane), Budget(spec.token_budget, spec.cost_budget)
    uses = []
    for name in _NAMES:
        family = spending.family_of(board, task_id, None if is_step else name)
        given = None if is_step else spending.own_budget(board, family.head).named(name)
        default = _DEFAULTS.named(name) or 0
        usual = lanes.named(name) or default
        own = Use(name, spent.towards(name), given if given and family.head == task_id else usual)
        if len(family.members) == 1:
            uses.append(own)
            continue
        used = spending.of_family(board, family, in_reviews=is_step).towards(name)
        shared = Use(name, used, given or max(usual, default), shared_with=family.head)
        # First comes the one that, when it is raised, frees the card from both.
        uses += [shared, own] if family.head == task_id else [own, shared]
    return uses


def needs_prices(board: Board, claim: Claim, spec: RunSpec) -> bool:
    """Whether a person has set a budget in dollars that covers the run."""
    if spec.has_cost_budget or claim.step:
        return spec.has_cost_budget
    return bool(spending.own_budget(board, spending.family_of(board, claim.task_id, "cost_budget").head).cost_usd)


def of_lane(board: Board, lane: str, spec: RunSpec) -> list[Use]:
    uses = []
    if spec.daily_cost_budget:
        uses.append(Use("cost_budget", spending.today(board, lane).cost_usd or 0, spec.daily_cost_budget, True))
    if spec.daily_token_budget:
        uses.append(Use("token_budget", spending.today(board, lane).tokens, spec.daily_token_budget, True))
    return uses


def first_exhausted(uses: list[Use]) -> Use | None:
    return next((use for use in uses if use.share >= 1), None)
