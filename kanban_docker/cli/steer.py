"""`steer`."""

from typing import Annotated

import typer

from kanban_docker.board import wakeup
from kanban_docker.cli import common, output
from kanban_docker.cli.common import Author, CardId
from kanban_docker.operations import steering
from kanban_docker.operations.actors import Actor


def steer(
    ctx: typer.Context,
    task_id: CardId,
    text: Annotated[list[str], typer.Argument(help="What to tell it.")],
    author: Author = None,
) -> None:
    """Tell a running agent something now. One that is in a long command is interrupted."""
    board, task_id = common.open_card(ctx, task_id)
    if not steering.steer(board, Actor.from_environment(author), task_id, " ".join(text)):
        output.say(
            f"Sent to {task_id}. Its worker is no agent: it gets this when it asks, or when it gives its verdict."
        )
    elif wakeup.is_served(board.paths):
        output.say(f"Sent to {task_id}. Its agent gets this at its next turn, or within ten seconds.")
    else:
        output.say(f"Sent to {task_id}.")
        output.warn("its agent gets this only once a dispatcher runs: kanban-docker serve")
