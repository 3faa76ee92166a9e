"""`dashboard`: sign-in links, sessions and metrics tokens."""

import os
import sys
import webbrowser
from typing import Annotated

import typer

from kanban_docker.board import wakeup
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.errors import Unavailable
from kanban_docker.operations import access
from kanban_docker.operations.actors import Actor, login_name
from kanban_docker.server import addresses
from kanban_docker.units import format_duration

dashboard = typer.Typer()


@dashboard.callback(invoke_without_command=True)
def link(
    ctx: typer.Context,
    name: Annotated[
        str | None, typer.Option(help="Whose link it is, for comments and approvals. Else your login name.")
    ] = None,
    open_it: Annotated[bool, typer.Option("--open/--no-open", help="Open it too, if this is a desktop.")] = True,
) -> None:
    """Print and open a link that signs one browser in to the dashboard."""
    if ctx.invoked_subcommand:
        return
    actor = Actor.from_environment()
    actor.require_operator()  # Or a worker would be told to start a dashboard.
    print_link(common.open_board(ctx), actor, login_name() if name is None else name, open_it=open_it)


def print_link(board: Board, actor: Actor, name: str, *, open_it: bool) -> None:
    if not (wakeup.is_served(board.paths) and (url := addresses.announced(board))):
        raise Unavailable("no dashboard is being served. Start one: `kanban-docker serve --listen 127.0.0.1:8080`.")
    # After the #, the secret stays out of proxies' logs, and a chat's link preview cannot spend it.
    address = f"{url}/sign-in#{access.create_link(board, actor, name)}"
    output.say(address)
    output.hint(f"It signs one browser in as '{name}', and is good for {format_duration(access.LINK_LIFETIME)}.")
    if open_it and sys.stdout.isatty() and _has_desktop():
        webbrowser.open(address)


def _has_desktop() -> bool:
    """Whether a graphical browser can open. A text one would take over the terminal, and could not sign in."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


@dashboard.command("list")
def list_(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List signed-in browsers, unused links and metrics tokens."""
    found = access.list_sessions(common.open_board(ctx), Actor.from_environment())
    if as_json:
        return output.as_json([item._asdict() for item in found])
    rows = (
        (item.id, item.kind, output.when(item.created_at), output.when(item.expires_at) or "-", item.name)
        for item in found
    )
    return output.table(("ID", "KIND", "CREATED", "EXPIRES", "NAME"), rows, empty="Nobody is signed in.")


@dashboard.command()
def revoke(ctx: typer.Context, who: Annotated[str, typer.Argument(help="An id or a name, from `list`.")]) -> None:
    """Withdraw one sign-in, or all that have a name."""
    for item in access.revoke_sessions(common.open_board(ctx), Actor.from_environment(), who):
        output.say(f"Revoked {item.id} ({item.kind} of {item.name})")


@dashboard.command()
def metrics_token(ctx: typer.Context, name: Annotated[str, typer.Argument(help="What it is for.")] = "metrics") -> None:
    """Make a token that can read /metrics and nothing else, and print it, once."""
    output.say(access.create_metrics_token(common.open_board(ctx), Actor.from_environment(), name))
    output.hint("Send it as `Authorization: Bearer TOKEN`. It cannot be shown again.")
