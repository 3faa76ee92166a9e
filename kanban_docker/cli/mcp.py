"""The `mcp` verb."""

from typing import Annotated

import typer

from kanban_docker.cli import common
from kanban_docker.operations.actors import Actor
lazy from kanban_docker.server import operator_mcp


def mcp(
    ctx: typer.Context,
    author: Annotated[str, typer.Option(help="The name on its cards and comments.")] = "assistant",
    lane: Annotated[
        list[str] | None,
        typer.Option(
            help="Let it use this lane, though that runs on the host, or lands or pushes unreviewed. Repeatable.",
            autocompletion=common.complete_lane,
        ),
    ] = None,
) -> None:
    """Serve the board to your own agent, over MCP on stdin and stdout. It cannot approve or land."""
    operator_mcp.serve(common.open_board(ctx), Actor.from_environment(author), lane or ())
