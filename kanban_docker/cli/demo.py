"""A small real pipeline on a throwaway board."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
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
from kanban_docker.lanes import loader
from kanban_docker.operations import landing
from kanban_docker.operations.actors import Actor
from kanban_docker.runtimes.docker import images
from kanban_docker.runtimes.docker.engine import Engine
from kanban_docker.workspaces.git.repository import Repository


class Step(NamedTuple):
    title: str
    script: str  # For any POSIX sh, so that `--image` can be as small as busybox.
    parents: tuple[int, ...] = ()
    outcomes: tuple[str, ...] = ("completed",)
    summary: str | None = None
    max_runtime: float = 120
    lane: str = "script"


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
_CODE = Step(
    "Write a greeting (sent back once)",
    """
    if [ -e notes.txt ]; then rm notes.txt; echo 'took the stray marker out'; exit; fi
    echo 'echo Hello' > greet.sh; echo '<<<<<<< HEAD' > notes.txt; echo 'wrote the greeting'
    """,
    outcomes=("completed", "passed", "changes_requested", "completed", "passed", "approved"),
    lane="coder",
)
_PLAIN_REVIEW = """
    if grep -q '^+<<<<<<<' "$KANBAN_DIFF"; then outcome=request_changes; else outcome=approve; fi
    echo "{\\"outcome\\": \\"$outcome\\", \\"reason\\": \\"looked for conflict markers\\"}" > "$KANBAN_RESULT"
"""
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
    lanes, sources = _lanes(image), [images.named(image)] if image else map(images.shipped, images.SHIPPED)
    with closing(Engine()) as engine:
        for source in sources:
            images.ensure(engine, source, output.note)
        # Whatever the lanes use, a code card's commits are packed in the built-in image.
        has_code = bool(shutil.which("git") and images.find(engine, images.shipped("worker")))
    steps = (*_PIPELINE, _CODE) if has_code else _PIPELINE
    with throwaway_board({"dispatcher": {"max_running": 4, "retry_delay": "1s"}, "lanes": lanes}) as board:
        repository = _sample_repository(board.paths.home / "shop") if has_code else None
        ids: list[str] = []
        for step in steps:
            parents = [ids[index] for index in step.parents]
            new = creation.NewCard(step.title, step.script, step.lane, parents, max_runtime=step.max_runtime)
            if step is _CODE and repository:
                new = new._replace(workspace_kind="worktree", workspace_path=str(repository.root))
            ids.append(creation.create(board, new._replace(max_retries=len(step.outcomes))).id)
        with Live(get_renderable=lambda: _view(board, ids), refresh_per_second=10):
            run_until_idle(board)
        if not sys.stdout.isatty():
            output.say()
        for step, task_id in zip(steps, ids, strict=True):
            _verify(step, runs.of_card(board, task_id))
        if repository:
            _land(board, ids[-1])
            output.say(f"Landed on main:\n{repository.git('log', '--format=  %h %an: %s')}")
        else:
            output.say("The code card was left out: it needs git, and `kanban-docker images build worker`.")
    output.say(f"The pipeline ended as planned.\n{_NEXT}")


def _land(board: Board, task_id: str) -> None:
    """The base has not moved, so the check that the card passed still stands."""
    config = loader.load(board.paths.home)
    landing.request(board, config, Actor(), [task_id])
    landing.advance(board, config, [task_id])
    if not (submission := landing.progress(board, [task_id])[0]).landed:
        raise KanbanError(f"the code card did not land: {submission.reason}\nRun `kanban-docker doctor`.")


def _lanes(image: str | None) -> dict[str, dict[str, object]]:
    box: dict[str, object] = {"image": image, "entrypoint": []} if image else {}
    script = {**box, "command": 'exec sh -e "$KANBAN_BODY"', "on_success": "complete"}
    return {
        "script": script,
        "coder": {**script, "check": "sh greet.sh | grep Hello", "reviewer": "critic"},
        "critic": {**box, "command": _PLAIN_REVIEW} if image else {"image": "kanban-docker-reviewer"},
    }


def _sample_repository(folder: Path) -> Repository:
    folder.mkdir()
    (folder / "greet.sh").write_text("echo TODO\n")
    repository = Repository(folder)
    repository.git("init", "--initial-branch=main")
    for key, value in {"user.name": "you", "user.email": "you@example.com", "commit.gpgSign": "false"}.items():
        repository.git("config", key, value)
    repository.git("add", "greet.sh")
    repository.git("commit", "-m", "Start")
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return repository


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
