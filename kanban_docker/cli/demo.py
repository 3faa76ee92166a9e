"""`demo`."""

import sys
from typing import Annotated

import typer
from rich.live import Live
from rich.table import Table
from rich.text import Text

from kanban_docker.board import cards, runs
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.operations.demo import prepare

_STYLES = {"done": "green", "running": "cyan", "blocked": "red", "ready": "blue", "todo": "dim"}
_NEXT = """
Each card ran in a container of its own: not root, no network, a read-only root. Now try yours:

  kanban-docker init
  kanban-docker create 'Say hello' --assignee script --body 'echo hello'
  kanban-docker serve --until-idle
  kanban-docker list"""


def demo(
    image: Annotated[str | None, typer.Option(help="Any image with sh and sed, instead of the built-in one.")] = None,
) -> None:
    """Run a small pipeline in containers on a throwaway board. Needs no key and no set-up."""
    with prepare(image, output.note) as pipeline:
        with Live(get_renderable=lambda: _view(pipeline.board, pipeline.task_ids), refresh_per_second=10):
            pipeline.run(common.listen)
        if not sys.stdout.isatty():
            output.say()
        if commits := pipeline.finish():
            output.say("Landed on main:")
            output.say("\n".join(commits), indent="  ")
        else:
            output.say("The code card was left out: it needs git, and `kanban-docker images build worker`.")
    output.say(f"The pipeline ended as planned.\n{_NEXT}")


def _view(board: Board, ids: list[str]) -> Table:
    table = Table("CARD", "STATUS", "RUNS", "SAID", box=None, pad_edge=False)
    for task_id in ids:
        card, attempts = cards.get(board, task_id), runs.of_card(board, task_id)
        said = (attempts[-1].summary or attempts[-1].error or "") if attempts else ""
        table.add_row(
            card.title,
            Text(card.status, _STYLES[card.status]),
            ", ".join(run.outcome or "…" for run in attempts),
            Text(output.line(said.partition("\n")[0])),
        )
    return table
