"""Verbs for looking after a board."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from kanban_docker.board import retention, snapshot
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, CardId, DryRun
from kanban_docker.dispatch import cleanup
from kanban_docker.errors import KanbanError
from kanban_docker.lanes import loader
from kanban_docker.runtimes.protocol import Unreachable
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.units import format_size


def shell(
    ctx: typer.Context,
    task_id: CardId,
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Instead of a shell.")] = None,
) -> None:
    """Open a card's workspace in its lane's sandbox, without the lane's secrets."""
    from kanban_docker.operations.shell import visit

    board, task_id = common.open_card(ctx, task_id)
    runtimes = ctx.with_resource(closing(Runtimes(board)))
    raise typer.Exit(visit(board, loader.load(board.paths.home), runtimes, task_id, command or [], output.note))


def backup(
    ctx: typer.Context, target: Annotated[Path, typer.Argument(help="A new file, or a folder to put one in.")] = Path()
) -> None:
    """Copy the board to one complete file, safely even while it is in use."""
    board = common.open_board(ctx)
    if target.is_dir():
        target /= f"kanban-{board.paths.slug}-{time.strftime('%Y%m%d-%H%M%S')}.db"
    snapshot.backup(board, target)
    output.say(str(target))
    output.hint(f"Attachments, logs and workspaces are plain files under {board.paths.root}; copy those as usual.")


def gc(
    ctx: typer.Context,
    dry_run: DryRun = False,
    event_retention_days: Annotated[
        int, typer.Option(min=0, max=10**6, help="Keep finished cards' events this long.")
    ] = 30,
    log_retention_days: Annotated[
        int, typer.Option(min=0, max=10**6, help="Keep finished cards' logs this long.")
    ] = 30,
    workspace_retention_days: Annotated[
        int,
        typer.Option(min=0, max=10**6, help="Keep done cards' scratch workspaces this long. Archived ones go at once."),
    ] = 30,
    as_json: AsJson = False,
) -> None:
    """Remove what this board's finished cards left behind. Your own folders and Hermes's cards are never touched."""
    board = common.open_board(ctx)
    garbage, failed = list[cleanup.Garbage](), False
    try:
        garbage += cleanup.containers(board, ctx.with_resource(closing(Runtimes(board))).docker)
    except Unreachable as error:
        output.warn(f"containers were not looked at: {error}")
    garbage += cleanup.on_disk(
        board, cleanup.Retention(event_retention_days, log_retention_days, workspace_retention_days)
    )
    garbage += cleanup.setups(board, loader.load(board.paths.home).dispatcher.max_setup_cache)
    for item in [] if dry_run else garbage.copy():
        try:
            item.remove()
        except (KanbanError, OSError) as error:
            output.error(f"cannot remove {item.name}: {error}")
            garbage.remove(item)
            failed = True
    if not (dry_run or failed):
        retention.forget_deleted_cards(board)
    if as_json:
        output.as_json([{"kind": item.kind, "name": item.name, "bytes": item.size} for item in garbage])
    else:
        rows = ((item.kind, "-" if item.size is None else format_size(item.size), item.name) for item in garbage)
        output.table(("KIND", "SIZE", "WHAT"), rows, cut=False)
        output.say(f"{'Would free' if dry_run else 'Freed'} {format_size(sum(item.size or 0 for item in garbage))}")
    raise typer.Exit(failed)
