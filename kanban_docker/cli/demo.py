"""A small real pipeline on a throwaway board."""

import sys
from contextlib import closing
from typing import Annotated, NamedTuple

import typer
from rich.live import Live
from rich.table import Table
from rich.text import Text

from kanban_docker.board import cards, creation, runs
from kanban_docker.board.store import Board
from kanban_docker.cli import output
from kanban_docker.cli.throwaway import run_until_idle, throwaway_board
from kanban_docker.errors import KanbanError
from kanban_docker.runtimes.docker import images
from kanban_docker.runtimes.docker.engine import Engine


class Step(NamedTuple):
    title: str
    script: str  # For any POSIX sh, so that `--image` can be as small as busybox.
    parents: tuple[int, ...] = ()
    outcomes: tuple[str, ...] = ("completed",)
    summary: str | None = None
    max_runtime: float = 120


def _count_primes(part: int) -> str:
    return f"""
        size=$(sed -n 's/^parts of //p' "$KANBAN_CONTEXT"); n=$((size * {part} + 1)); found=0
        while [ $n -le $((size * {part + 1})) ]; do
            d=2; while [ $((d * d)) -le $n ] && [ $((n % d)) -ne 0 ]; do d=$((d + 1)); done
            if [ $n -gt 1 ] && [ $((d * d)) -gt $n ]; then found=$((found + 1)); fi
            n=$((n + 1))
        done
        echo "primes: $found"
    """


_CRASH_ONCE = "[ -e tried ] || { touch tried; echo 'tripped over a cable'; exit 1; }"
_ADD_UP = """
    total=0; for part in $(sed -n 's/^primes: //p' "$KANBAN_CONTEXT"); do total=$((total + part)); done
    echo "$total primes up to 9000"
"""
_PIPELINE = (
    Step("Split the range", "echo 'parts of 3000'"),
    Step("Count primes, part 1", _count_primes(0), (0,)),
    Step("Count primes, part 2 (crashes once)", _CRASH_ONCE + _count_primes(1), (0,), ("crashed", "completed")),
    Step("Count primes, part 3", _count_primes(2), (0,)),
    Step("Add up the parts", _ADD_UP, (1, 2, 3), summary="1117 primes up to 9000"),
    Step("Run for ever (has 2s)", "sleep 1000", outcomes=("timed_out",), max_runtime=2),
)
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
    source = images.Source(image) if image else images.shipped("worker")
    with closing(Engine()) as engine:
        if not images.find(engine, source):
            images.fetch(engine, source, output.note)
    lane = {"image": source.tag, "entrypoint": [], "command": 'exec sh -e "$KANBAN_BODY"', "on_success": "complete"}
    config = {"dispatcher": {"max_running": 4, "retry_delay": "1s"}, "lanes": {"script": lane}}
    with throwaway_board(config) as board:
        ids: list[str] = []
        for step in _PIPELINE:
            parents = [ids[index] for index in step.parents]
            new = creation.NewCard(step.title, step.script, "script", parents, max_runtime=step.max_runtime)
            ids.append(creation.create(board, new._replace(max_retries=len(step.outcomes))).id)
        with Live(get_renderable=lambda: _view(board, ids), refresh_per_second=10):
            run_until_idle(board)
        if not sys.stdout.isatty():
            output.say()
        for step, task_id in zip(_PIPELINE, ids, strict=True):
            _verify(step, runs.of_card(board, task_id))
    output.say(f"The pipeline ended as planned.\n{_NEXT}")


def _verify(step: Step, attempts: list[runs.Run]) -> None:
    outcomes = tuple(run.outcome for run in attempts)
    if outcomes != step.outcomes or step.summary not in (None, attempts[-1].summary):
        detail = (attempts[-1].error or attempts[-1].summary) if attempts else "it never ran"
        raise KanbanError(f"'{step.title}' did not end as planned: {detail}\nRun `kanban-docker doctor`.")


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
