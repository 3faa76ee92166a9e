"""`demo`."""

import signal
import sys
from typing import Annotated

import typer
from rich.live import Live
from rich.table import Table
from rich.text import Text

from kanban_docker.board import details
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output, progress
from kanban_docker.cli.dashboard import print_link
from kanban_docker.dispatch.loop import open_loop
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.demo import fetch_images, prepare
from kanban_docker.server.addresses import Address, announce
from kanban_docker.server.listening import listening

_STYLES = {"done": "green", "running": "cyan", "blocked": "red", "ready": "blue", "todo": "dim"}
_NEXT = """
Each card ran in a container of its own: not root, no network, a read-only root. Now try yours:

  kanban-docker init
  kanban-docker create 'Say hello' --assignee script --body 'echo hello'
  kanban-docker serve --until-idle
  kanban-docker list"""


def demo(
    image: Annotated[str | None, typer.Option(help="Any image with sh and sed, instead of the built-in one.")] = None,
    open_it: Annotated[
        bool, typer.Option("--open", help="Leave the code cards for you to review and land in the dashboard.")
    ] = False,
) -> None:
    """Run a small pipeline in containers on a throwaway board. Needs no key and no set-up."""
    common.interrupt_when_ended()
    with progress.shown() as tell:
        fetch_images(image, tell)
    with prepare(image) as pipeline:
        with Live(get_renderable=lambda: _view(pipeline.board, pipeline.task_ids), refresh_per_second=10):
            pipeline.run(common.listen)
        if not sys.stdout.isatty():
            output.say()
        if not pipeline.code_cards:
            output.say("The code cards were left out: they need git, and `kanban-docker images build worker`.")
        if open_it:
            _serve_dashboard(pipeline.board)
        elif pipeline.code_cards:
            output.say("Approving the code cards, and landing them together. To do that yourself, add --open.")
            pipeline.approve_and_land(common.listen)
        if commits := pipeline.commits():
            output.say("On main:")
            output.say("\n".join(commits), indent="  ")
    output.say(f"The pipeline ended as planned.\n{_NEXT}")


def _serve_dashboard(board: Board) -> None:
    with open_loop(board) as loop, listening(loop.dispatcher, Address("127.0.0.1", 0, None, None)) as url:
        announce(board, url)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.stop())
        output.say("Review and land the cards here. Ctrl-C ends the demo, and removes its board.")
        print_link(board, Actor(), "you", open_it=True)
        sys.stdout.flush()
        loop.run()


def _view(board: Board, ids: list[str]) -> Table:
    table = Table("CARD", "STATUS", "RUNS", "SAID", box=None, pad_edge=False)
    for task_id in ids:
        whole = details.read(board, task_id)
        own = [run for run in whole.runs if not run.step_key]
        said = (own[-1].summary or own[-1].error or "") if own else ""
        table.add_row(
            whole.card.title,
            Text(whole.label, _STYLES.get(whole.label, "magenta")),
            ", ".join(run.outcome or "…" for run in whole.runs),
            Text(output.line(said.partition("\n")[0])),
        )
    return table
