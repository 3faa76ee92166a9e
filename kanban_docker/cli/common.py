"""What most verbs share: finding the board, and the arguments that recur."""

import json
import os
import signal
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import typer

from kanban_docker.board import cards, catalog
from kanban_docker.board.store import Board
from kanban_docker.cli import output
from kanban_docker.errors import Invalid, KanbanError, TooLarge
from kanban_docker.home import BoardPaths, find_home
from kanban_docker.operations.actors import Actor
from kanban_docker.units import format_size
lazy from kanban_docker.dispatch.reconcile import Dispatcher
lazy from kanban_docker.lanes.file import LanesError, lane_names
lazy from kanban_docker.server.listening import listening


def home_of(ctx: typer.Context) -> Path:
    return find_home(ctx.find_root().params.get("home"))


def board_name(ctx: typer.Context) -> str | None:
    return ctx.find_root().params.get("board")


def paths_of(ctx: typer.Context) -> BoardPaths:
    return catalog.choose(home_of(ctx), board_name(ctx))


def open_board(ctx: typer.Context, *, make_home: bool = False) -> Board:
    """Open the chosen board until the command ends."""
    if not make_home:
        catalog.require_home(home_of(ctx))
    return ctx.with_resource(Board(paths_of(ctx)))


def open_card(ctx: typer.Context, typed: str) -> tuple[Board, str]:
    board = open_board(ctx)
    return board, cards.resolve(board, typed)


def for_each(board: Board, typed_ids: Iterable[str], action: Callable[[str], object]) -> None:
    """Act on each card. One that is refused does not stop the rest, but does fail the command."""
    failed = False
    for typed in dict.fromkeys(typed_ids):
        try:
            action(cards.resolve(board, typed))
        except KanbanError as error:
            output.error(str(error))
            failed = True
    if failed:
        raise typer.Exit(1)


def listen(dispatcher: Dispatcher) -> AbstractContextManager[object]:
    """Serve the workers' sockets, for a verb that has to run cards itself."""
    return listening(dispatcher)


def interrupt_when_ended() -> None:
    """Treat `kill` and a closed terminal as Ctrl-C. No dispatcher would clear away a throwaway board's containers."""
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) is signal.SIG_DFL:  # Under nohup it is not.
            signal.signal(number, signal.default_int_handler)


def author(given: str | None = None) -> str:
    return Actor.from_environment(given).name


def json_object(text: str | None) -> dict[str, Any] | None:
    try:
        return {**json.loads(text)} if text else None
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid("""--metadata is not a JSON object. Write it like '{"tests_run": 12}'.""") from error


def read_file(path: str, limit: int) -> bytes:
    """Read a file of at most `limit` bytes. `-` is standard input."""
    with open(0 if path == "-" else os.path.expanduser(path), "rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise TooLarge(f"'{path}' is over the limit of {format_size(limit)}. Make it smaller.")
    return content


def read_text(path: str, limit: int) -> str:
    try:
        return read_file(path, limit).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise Invalid(f"'{path}' is not UTF-8 text. Save it as UTF-8.") from error


def _complete_id(ctx: typer.Context, incomplete: str) -> list[tuple[str, str]]:
    try:
        board = open_board(ctx)
        left_off = "" if "t_".startswith(incomplete[:2]) else "t_"
        found = cards.ids_starting(board, left_off + incomplete, 50)
        return [(task_id.removeprefix(left_off), output.line(cards.get(board, task_id).title)) for task_id in found]
    except KanbanError, OSError:
        return []


def complete_lane(ctx: typer.Context, incomplete: str) -> list[str]:
    try:
        return [name for name in lane_names(home_of(ctx)) if name.startswith(incomplete)]
    except LanesError:
        return []


_ID_HELP = "A card's id, or the start of it."
CardId = Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP, autocompletion=_complete_id)]
CardIds = Annotated[list[str], typer.Argument(metavar="ID", help=_ID_HELP, autocompletion=_complete_id)]
OptionalCardIds = Annotated[list[str] | None, typer.Argument(metavar="ID", help=_ID_HELP, autocompletion=_complete_id)]
ParentId = Annotated[str, typer.Argument(help="The card that comes first.", autocompletion=_complete_id)]
ChildId = Annotated[str, typer.Argument(help="The card that waits.", autocompletion=_complete_id)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Author = Annotated[str | None, typer.Option(help="Else $HERMES_PROFILE, or 'user'.")]
Assignee = Annotated[str | None, typer.Option(help="A lane's name.", autocompletion=complete_lane)]
Tenant = Annotated[str | None, typer.Option(help="A label that groups cards; workers get it as $HERMES_TENANT.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
