"""`allow`."""

from typing import Annotated

import typer

from kanban_docker.cli import common, output
from kanban_docker.cli.common import CardId
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.hosts import allow_host


def allow(
    ctx: typer.Context,
    task_id: CardId,
    host: Annotated[str, typer.Argument(help="Such as packages.example.com or *.example.org:8443.")],
    lane: Annotated[
        bool, typer.Option("--lane", help="For every card of its lane, by adding it to lanes.toml.")
    ] = False,
) -> None:
    """Let a card reach a host, and resume it unless a person blocked it."""
    board, task_id = common.open_card(ctx, task_id)
    card, rule = allow_host(board, Actor.from_environment(), task_id, host, for_lane=lane)
    output.say(f"{f'Lane {card.assignee}' if lane else task_id} may reach {rule}; {task_id} is {card.status}")
