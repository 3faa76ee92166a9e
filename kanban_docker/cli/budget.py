"""`budget`."""

from typing import Annotated

import typer

from kanban_docker.board.spending import Budget
from kanban_docker.cli import common, output
from kanban_docker.cli.common import CardId
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.budgets import set_budget
from kanban_docker.operations.explain import explain_stored
from kanban_docker.units import format_dollars, parse_dollars, parse_tokens


def budget(
    ctx: typer.Context,
    task_id: CardId,
    cost: Annotated[str | None, typer.Option(metavar="DOLLARS", help="Instead of its lane's cost_budget.")] = None,
    tokens: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="Instead of its lane's token_budget, as in 2m.")
    ] = None,
) -> None:
    """Set what a card may spend in all, and resume it if it is over its budget."""
    board, task_id = common.open_card(ctx, task_id)
    given = Budget(None if tokens is None else parse_tokens(tokens), None if cost is None else parse_dollars(cost))
    card = set_budget(board, Actor.from_environment(), task_id, given)
    amounts = [given.cost_usd and format_dollars(given.cost_usd), given.tokens and f"{given.tokens:,} tokens"]
    output.say(f"{task_id} may spend {' and '.join(map(str, filter(None, amounts)))} in all; it is {card.status}")
    if card.status == "blocked" and (why := explain_stored(board, task_id)).code == "over_budget":
        output.say(output.aimed(f"{why.cause} To raise that: {why.cure}"))
