"""`init`."""

import typer

from kanban_docker.cli import output
from kanban_docker.cli.common import open_board
from kanban_docker.home import lanes_file
from kanban_docker.lanes import file


def init(ctx: typer.Context) -> None:
    """Make the board, and a lanes.toml that works. What is there already is kept."""
    paths = open_board(ctx, make_home=True).paths
    is_new = file.write_starter(paths.home)
    output.say(f"Board: {paths.database}\nLanes: {lanes_file(paths.home)}{'' if is_new else ' (kept as it was)'}")
    if is_new:
        output.hint(
            "\nNext:\n"
            "  kanban-docker create 'Say hello' --assignee script --body 'echo hello'\n"
            "  kanban-docker serve --until-idle\n"
            "  kanban-docker list"
        )
