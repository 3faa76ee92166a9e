"""`demo`: a small real pipeline on a throwaway board."""

import shutil
import subprocess
import textwrap
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from kanban_docker.board import runs
from kanban_docker.board.store import Board
from kanban_docker.errors import KanbanError
from kanban_docker.lanes import loader
from kanban_docker.operations import cards as card_operations
from kanban_docker.operations import landing, review
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.throwaway import run_until_idle, throwaway_board
from kanban_docker.operations.waiting import Listen
from kanban_docker.runtimes.docker import images
from kanban_docker.runtimes.docker.engine import Engine
from kanban_docker.workspaces.git.repository import Repository

_YOU = Actor("you")


class Planned(NamedTuple):
    """A card, and how its runs should end."""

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
    Planned("Split the range", "echo 'parts of 3000'"),
    Planned("Count primes, part 1", _count_primes(0), (0,)),
    Planned("Count primes, part 2 (crashes once)", _CRASH_ONCE + _count_primes(1), (0,), ("crashed", "completed")),
    Planned("Count primes, part 3", _count_primes(2), (0,)),
    Planned("Add up the parts", _ADD_UP, (1, 2, 3), summary="1117 primes up to 9000"),
    Planned("Run for ever (has 2s)", "sleep 1000", outcomes=("timed_out",), max_runtime=2),
)
_REVIEWED = ("completed", "passed", "approved")
_CODE = (
    Planned(
        "Write a greeting (sent back once)",
        """
        if [ -e notes.txt ]; then rm notes.txt; echo 'Took the stray marker out.'; exit; fi
        echo 'echo Hello' > greet.sh; echo '<<<<<<< HEAD' > notes.txt; echo 'Wrote the greeting.'
        """,
        outcomes=("completed", "passed", "changes_requested", *_REVIEWED),
        lane="coder",
    ),
    Planned(
        "Add a farewell (stacked on that)",
        "echo 'echo Goodbye' >> greet.sh; echo 'It now says goodbye too.'",
        (len(_PIPELINE),),
        _REVIEWED,
        lane="coder",
    ),
    Planned(
        "Add a README", "echo 'Run: sh greet.sh' > README.md; echo 'Says how to run it.'", (), _REVIEWED, lane="coder"
    ),
)
_PLAIN_REVIEW = """
    if grep -q '^+<<<<<<<' "$KANBAN_DIFF"; then outcome=request_changes; else outcome=approve; fi
    echo "{\\"outcome\\": \\"$outcome\\", \\"reason\\": \\"looked for conflict markers\\"}" > "$KANBAN_RESULT"
"""


class Demo:
    """The pipeline's cards on their board. Without a repository there are no code cards."""

    def __init__(self, board: Board, repository: Repository | None) -> None:
        self.board, self._repository = board, repository
        self._plan = (*_PIPELINE, *_CODE) if repository else _PIPELINE
        self.task_ids: list[str] = []
        for planned in self._plan:
            is_code = planned in _CODE
            request = card_operations.CardRequest(
                planned.title,
                textwrap.dedent(planned.script).strip(),
                planned.lane,
                [self.task_ids[index] for index in planned.parents],
                stack=is_code and bool(planned.parents),
                max_runtime=planned.max_runtime,
                max_retries=len(planned.outcomes),
                workspace=f"worktree:{repository.root}" if is_code and repository else None,
            )
            self.task_ids.append(card_operations.create(board, _YOU, request).id)
        self.code_cards = self.task_ids[len(_PIPELINE) :]

    def run(self, listen: Listen) -> None:
        """Run every card as far as it goes without a person, and check that each ended as planned."""
        run_until_idle(self.board, listen)
        for planned, task_id in zip(self._plan, self.task_ids, strict=True):
            _verify(planned, runs.of_card(self.board, task_id))

    def approve_and_land(self, listen: Listen) -> None:
        config = loader.load(self.board.paths.home)
        for task_id in self.code_cards:
            review.approve(self.board, config, _YOU, task_id)
        landing.request(self.board, config, _YOU, self.code_cards)
        landing.follow(self.board, config, _YOU, self.code_cards, listen, lambda _: None, lambda *_: None)
        for submission in landing.progress(self.board, self.code_cards):
            if not submission.landed:
                raise KanbanError(f"a code card did not land: {submission.reason}\nRun `kanban-docker doctor`.")

    def commits(self) -> list[str]:
        """What is on main, newest first."""
        return self._repository.git("log", "--format=%h %an: %s").splitlines() if self._repository else []


def fetch_images(image: str | None, tell: Callable[[str], None]) -> None:
    """Get the built-in images ready, or `image` in their place."""
    sources = [images.named(image)] if image else map(images.shipped, images.SHIPPED)
    with closing(Engine()) as engine:
        for source in sources:
            images.ensure(engine, source, tell)


@contextmanager
def prepare(image: str | None) -> Iterator[Demo]:
    """Make the cards. `image` takes the place of the built-in ones."""
    with closing(Engine()) as engine:
        # Whatever the lanes use, a code card's commits are packed in the built-in image.
        has_code = bool(shutil.which("git") and images.find(engine, images.shipped("worker")))
    with throwaway_board({"dispatcher": {"max_running": 4, "retry_delay": "1s"}, "lanes": _lanes(image)}) as board:
        yield Demo(board, _sample_repository(board.paths.home / "shop") if has_code else None)


def _lanes(image: str | None) -> dict[str, dict[str, object]]:
    box: dict[str, object] = {"image": image, "entrypoint": []} if image else {}
    script = {**box, "command": 'exec sh -e "$KANBAN_BODY"', "on_success": "complete"}
    return {
        "script": script,
        "coder": {**script, "check": "sh greet.sh", "reviewer": ["critic", "human"]},
        "critic": {**box, "command": _PLAIN_REVIEW} if image else {"image": "kanban-docker-reviewer"},
    }


def _sample_repository(folder: Path) -> Repository:
    folder.mkdir()
    (folder / "greet.sh").write_text("echo Hi\n")
    repository = Repository(folder)
    repository.git("init", "--initial-branch=main")
    for key, value in {"user.name": "you", "user.email": "you@example.com", "commit.gpgSign": "false"}.items():
        repository.git("config", key, value)
    repository.git("add", "greet.sh")
    repository.git("commit", "-m", "Start")
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return repository


def _verify(planned: Planned, attempts: list[runs.Run]) -> None:
    outcomes = tuple(run.outcome for run in attempts)
    if outcomes != planned.outcomes or planned.summary not in (None, attempts[-1].summary):
        detail = (attempts[-1].error or attempts[-1].summary) if attempts else "it never ran"
        raise KanbanError(f"'{planned.title}' did not end as planned: {detail}\nRun `kanban-docker doctor`.")
