"""`budget`."""

from typing import Annotated

import typer

from kanban_docker.board.spending import Budget
from kanban_docker.cli import common, output
from kanban_docker.cli.common import CardId
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.budgets import set_budget
from kanban_docker.units import format_dollars


def budget(
    ctx: typer.Context,
    task_id: CardId,
    cost: Annotated[float | None, typer.Option(metavar="DOLLARS", help="Instead of its lane's cost_budget.")] = None,
    tokens: Annotated[int | None, typer.Option(metavar="NUMBER", help="Instead of its lane's token_budget.")] = None,
) -> None:
    """Set what a card may spend in all, and resume it if it is over its budget."""
    board, task_id = common.open_card(ctx, task_id)
    card = set_budget(board, Actor.from_environment(), task_id, Budget(tokens, cost))
    amounts = filter(None, [cost and format_dollars(cost), tokens and f"{tokens:,} tokens"])
    output.say(f"{task_id} may spend {' and '.join(map(str, amounts))} in all; it is {card.status}")
