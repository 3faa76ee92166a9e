"""Verbs for looking after a board."""

from pathlib import Path
from typing import Annotated

import typer

from kanban_docker.board import catalog
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, CardId, DryRun
from kanban_docker.dispatch.cleanup import Retention
from kanban_docker.lanes import loader
from kanban_docker.operations import backup as backups
from kanban_docker.operations.gc import collect
from kanban_docker.units import format_size
lazy from kanban_docker.operations.shell import open_shell


def shell(
    ctx: typer.Context,
    task_id: CardId,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", help="Instead of a shell.")] = None,
) -> None:
    """Open a card's workspace in its lane's sandbox, without the lane's secrets."""
    board, task_id = common.open_card(ctx, task_id)
    raise typer.Exit(open_shell(board, loader.load(board.paths.home), task_id, command or [], output.note))


def backup(
    ctx: typer.Context,
    target: Annotated[Path, typer.Argument(help="A new name, or a folder to put the copy in.")] = Path(),
    whole_home: Annotated[
        bool, typer.Option("--all", help="Copy the whole home, with every board and its files, to a folder.")
    ] = False,
) -> None:
    """Copy the board to one complete file, or the whole home to a folder, safely even while in use."""
    if not whole_home:
        output.say(str(backups.of_board(common.open_board(ctx), target)))
        output.hint("That is the board's file alone. `backup --all` adds lanes, attachments, logs and workspaces.")
        return
    made = backups.of_home(catalog.require_home(common.home_of(ctx)), target)
    output.say(str(made.folder))
    for missed in made.missed:
        output.error(f"the backup lacks {missed}")
    output.hint("The copy is a home. To restore it, name it with --home, or move it to where the old one was.")
    raise typer.Exit(bool(made.missed))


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
    keep = Retention(event_retention_days, log_retention_days, workspace_retention_days)
    garbage, warnings, failures = collect(board, loader.load(board.paths.home), keep, dry_run=dry_run)
    for warning in warnings:
        output.warn(warning)
    for failure in failures:
        output.error(failure)
    if as_json:
        output.as_json([{"kind": item.kind, "name": item.name, "bytes": item.size} for item in garbage])
    else:
        rows = ((item.kind, "-" if item.size is None else format_size(item.size), item.name) for item in garbage)
        output.table(("KIND", "SIZE", "WHAT"), rows, cut=False)
        output.say(f"{'Would free' if dry_run else 'Freed'} {format_size(sum(item.size or 0 for item in garbage))}")
    raise typer.Exit(bool(failures))
