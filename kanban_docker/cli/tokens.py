"""`token`: the tokens of pull lanes."""

from typing import Annotated

import typer

from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.operations import access
from kanban_docker.operations.actors import Actor

token = typer.Typer(no_args_is_help=True, help="Manage the tokens with which outside services claim cards.")


@token.command()
def create(
    ctx: typer.Context,
    lane: Annotated[str, typer.Argument(help="A pull lane.", autocompletion=common.complete_lane)],
    note: Annotated[str | None, typer.Option(help="Who or what it is for.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it, once."""
    board, lane = common.open_board(ctx), lane.lower()
    token_id, secret = access.create_token(board, Actor.from_environment(), lane, note)
    if as_json:
        return output.as_json({"id": token_id, "lane": lane, "token": secret})
    output.say(secret)
    return output.hint(f"It cannot be shown again. To withdraw it: kanban-docker token revoke {token_id}")


@token.command("list")
def list_(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List tokens, without their secrets."""
    found = access.list_tokens(common.open_board(ctx))
    if as_json:
        return output.as_json([item._asdict() for item in found])
    rows = (
        (item.id, item.lane, output.when(item.created_at), output.when(item.revoked_at) or "-", item.note)
        for item in found
    )
    empty = "No tokens. To make one: kanban-docker token create LANE"
    return output.table(("ID", "LANE", "CREATED", "REVOKED", "NOTE"), rows, empty=empty)


@token.command()
def revoke(ctx: typer.Context, token_id: Annotated[str, typer.Argument(help="From `token list`.")]) -> None:
    """Withdraw a token, and reclaim the cards that were claimed with it."""
    reclaimed = access.revoke_token(common.open_board(ctx), Actor.from_environment(), token_id)
    output.say("\n".join([f"Token {token_id} is revoked", *(f"{task_id} is ready" for task_id in reclaimed)]))
