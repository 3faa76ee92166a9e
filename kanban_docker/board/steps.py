"""The checks and reviews that are due, and what checks have found."""

from collections.abc import Container
from typing import Literal, NamedTuple

from kanban_docker.board.store import Board

# A check of the work, a check of the base that it stands on, a reviewer lane, or a check of what is about to land.
StepKind = Literal["check", "base", "review", "land"]


class Step(NamedTuple):
    """See kd_steps in schema.sql."""

    task_id: str
    kind: StepKind
    lane: str
    spec: str | None
    revision: str
    tries: int = 0
    run_id: int | None = None


class CheckResult(NamedTuple):
    passed: bool
    output: str = ""


_SELECT = f"SELECT {', '.join(Step._fields)} FROM kd_steps CROSS JOIN tasks ON id = task_id"


def due(board: Board) -> list[Step]:
    """Every step that has not ended, whether or not it has started. Landings come first, then the urgent cards."""
    return list(map(Step._make, board.rows(f"{_SELECT} ORDER BY kind != 'land', priority DESC, created_at")))


def find(board: Board, task_id: str) -> Step | None:
    return next(map(Step._make, board.rows(f"{_SELECT} WHERE task_id = ?", task_id)), None)


def put(board: Board, step: Step) -> None:
    board.execute(f"INSERT OR REPLACE INTO kd_steps VALUES ({', '.join('?' * len(step))})", *step)


def remove(board: Board, task_id: str) -> None:
    board.execute("DELETE FROM kd_steps WHERE task_id = ?", task_id)


def check_result(board: Board, tree: str | None, check_key: str) -> CheckResult | None:
    rows = board.rows("SELECT passed, output FROM kd_checks WHERE tree = ? AND check_key = ?", tree, check_key)
    return CheckResult(bool(rows[0][0]), rows[0][1]) if rows else None


def failure_of(board: Board, tree: str, check_keys: Container[str]) -> str | None:
    """The output of one of these checks that a tree has failed, if it has."""
    failures = board.rows("SELECT check_key, output FROM kd_checks WHERE tree = ? AND NOT passed", tree)
    return next((str(output) for key, output in failures if key in check_keys), None)


def store_check_result(board: Board, tree: str, check_key: str, result: CheckResult) -> None:
    output = "" if result.passed else result.output
    board.execute("INSERT OR REPLACE INTO kd_checks VALUES (?, ?, ?, ?)", tree, check_key, result.passed, output)


def forget_failed_checks(board: Board) -> None:
    """Let failed checks run again. A person who asks again may have fixed something outside the tree."""
    board.execute("DELETE FROM kd_checks WHERE NOT passed")
