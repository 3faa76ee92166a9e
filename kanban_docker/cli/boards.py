"""`boards`: keeping several boards in one home."""

from typing import Annotated

import typer

from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.cli.list import describe_counts
from kanban_docker.operations import boards as board_operations

boards = typer.Typer()
Slug = Annotated[str, typer.Argument(help="The board's short name.")]


@boards.callback(invoke_without_command=True)
def overview(ctx: typer.Context) -> None:
    """Keep several boards in one home. Each has its own cards and its own `serve`; all share lanes.toml."""
    if not ctx.invoked_subcommand:
        list_(ctx)


@boards.command("list")
@boards.command("ls", hidden=True)
def list_(
    ctx: typer.Context,
    as_json: AsJson = False,
    every: Annotated[bool, typer.Option("--all", help="Boards marked as archived too.")] = False,
) -> None:
    """List boards."""
    found = board_operations.describe_all(common.paths_of(ctx), archived=every)
    if as_json:
        return output.as_json(found)
    rows = (
        ("*" if board["is_current"] else "", board["slug"], board["name"], describe_counts(board["counts"]))
        for board in found
    )
    return output.table((" ", "BOARD", "NAME", "CARDS"), rows)


@boards.command()
@boards.command("new", hidden=True)
def create(
    ctx: typer.Context,
    slug: Slug,
    name: Annotated[str | None, typer.Option(help="A name for people.")] = None,
    description: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    icon: Annotated[str | None, typer.Option(help="For Hermes's dashboard.")] = None,
    color: Annotated[str | None, typer.Option(help="For Hermes's dashboard.")] = None,
    switch: Annotated[bool, typer.Option("--switch", help="Make it the current board.")] = False,
    default_workdir: Annotated[str | None, typer.Option(help="The folder that `--workspace dir` means.")] = None,
) -> None:
    """Make a board, or change the details of one."""
    paths = board_operations.create(
        common.home_of(ctx),
        slug,
        name=name,
        description=description,
        icon=icon,
        color=color,
        default_workdir=default_workdir,
    )
    if switch:
        board_operations.switch(paths.home, slug)
    output.say(f"Board '{paths.slug}': {paths.database}")


@boards.command()
@boards.command("remove", hidden=True)
def rm(
    ctx: typer.Context,
    slug: Slug,
    delete: Annotated[bool, typer.Option("--delete", help="Delete it for good.")] = False,
) -> None:
    """Move a board's folder to boards/_archived."""
    if delete:
        board_operations.delete(common.home_of(ctx), slug)
        output.say(f"Board '{slug}' is deleted")
    else:
        output.say(f"Board '{slug}' is now at {board_operations.set_aside(common.home_of(ctx), slug)}")


@boards.command("delete", hidden=True)
def delete_(
    ctx: typer.Context, slug: Slug, delete: Annotated[bool, typer.Option("--delete", help="Implied.")] = True
) -> None:
    """Delete a board for good."""
    rm(ctx, slug, delete=True)


@boards.command()
@boards.command("use", hidden=True)
def switch(ctx: typer.Context, slug: Slug) -> None:
    """Make a board the current one, for Hermes too."""
    paths = board_operations.switch(common.home_of(ctx), slug)
    output.say(f"The current board is '{paths.slug}'")


@boards.command()
@boards.command("current", hidden=True)
def show(ctx: typer.Context) -> None:
    """Describe the current board."""
    paths = common.paths_of(ctx)
    board = board_operations.describe(paths, paths)
    lines = [f"{paths.slug}: {board['name']}", board["description"], board["db_path"], describe_counts(board["counts"])]
    output.say("\n".join(str(text) for text in lines if text))


@boards.command()
def rename(ctx: typer.Context, slug: Slug, name: Annotated[str, typer.Argument(help="A name for people.")]) -> None:
    """Change a board's display name. Its short name stays."""
    board_operations.rename(common.home_of(ctx), slug, name)
    output.say(f"Board '{slug}' is named {name}")


@boards.command()
def set_default_workdir(
    ctx: typer.Context, slug: Slug, path: Annotated[str | None, typer.Argument(help="Leave out to clear it.")] = None
) -> None:
    """Set the folder that `--workspace dir` means on a board."""
    folder = board_operations.set_default_workdir(common.home_of(ctx), slug, path)
    output.say(f"The default folder of '{slug}' is {folder or 'not set'}")
