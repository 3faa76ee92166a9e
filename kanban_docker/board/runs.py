"""A card's attempts, as history."""

from typing import Any, NamedTuple

from kanban_docker.board import limits, receipts
from kanban_docker.board.events import decoded
from kanban_docker.board.spending import Spent
from kanban_docker.board.store import Board


class Run(NamedTuple):
    id: int
    profile: str | None
    step_key: str | None
    status: str
    outcome: str | None
    summary: str | None
    error: str | None
    metadata: Any
    worker_pid: int | None
    started_at: int
    ended_at: int | None
    container_id: str | None
    image_id: str | None
    exit_code: int | None
    limits: Any
    commit: str | None
    tokens: Any
    cost_usd: float | None  # Of the tokens that have a price. None if none has.
    unpriced_tokens: int
    log_path: str
    hosts_reached: list[str]
    hosts_refused: list[str]

    @property
    def spent(self) -> Spent:
        return Spent(self.tokens["total"] if self.tokens else 0, self.cost_usd, self.unpriced_tokens)


_SELECT = """
    SELECT id, profile, step_key, status, outcome, summary, error, metadata, worker_pid,
           task_runs.started_at, ended_at, iif(runtime = 'docker', handle, NULL), image_id, exit_code,
           limits, revision, iif(tokens_in + tokens_out + tokens_cached, json_object(
               'input', tokens_in, 'output', tokens_out, 'cached', tokens_cached,
               'cache_writes', tokens_cache_writes, 'total', tokens_in + tokens_out + tokens_cached
           ), NULL),
           iif(tokens_priced, round(cost, 9), NULL), coalesce(tokens_in + tokens_out + tokens_cached - tokens_priced, 0)
    FROM task_runs LEFT JOIN kd_runs ON run_id = id
    WHERE task_runs.task_id = ?
"""


def _select(board: Board, task_id: str, clause: str) -> list[Run]:
    log_path = str(board.paths.log(task_id))
    found = (
        Run._make((*row, log_path, *receipts.hosts(board, row[0]))) for row in board.rows(_SELECT + clause, task_id)
    )
    return [
        run._replace(**{name: decoded(getattr(run, name)) for name in ("metadata", "limits", "tokens")})
        for run in found
    ]


def of_card(board: Board, task_id: str) -> list[Run]:
    return _select(board, task_id, "ORDER BY id")


def handoff(board: Board, task_id: str) -> Run | None:
    """The run that speaks for a finished card."""
    return next(iter(_select(board, task_id, "AND outcome = 'completed' ORDER BY id DESC LIMIT 1")), None)


def begin(board: Board, task_id: str, profile: str | None, **columns: Any) -> int:
    return board.insert(
        "task_runs", task_id=task_id, profile=profile, status="running", started_at=board.now(), **columns
    )


def close(
    board: Board,
    run_id: int,
    outcome: str,
    *,
    summary: str | None = None,
    metadata: dict[str, Any] | None = None,
    error: str | None = None,
) -> None:
    """End a run. One that has ended already keeps its first ending."""
    board.execute(
        """
        UPDATE task_runs SET status = ?, outcome = ?, summary = ?, metadata = ?, error = ?, ended_at = ?,
                             claim_lock = NULL, claim_expires = NULL, worker_pid = NULL
        WHERE id = ? AND ended_at IS NULL
        """,
        "done" if outcome == "completed" else outcome,
        outcome,
        summary and limits.text("summary", summary),
        limits.metadata(metadata),
        error,
        board.now(),
        run_id,
    )


def amend(board: Board, run_id: int, summary: str | None, metadata: dict[str, Any] | None) -> None:
    """Replace what a run that has ended says."""
    text = summary and limits.text("summary", summary)
    board.update("task_runs", {"id": run_id}, summary=text, metadata=limits.metadata(metadata))


def workers(board: Board, task_id: str) -> set[str]:
    """The lanes that have had a hand in the card's work."""
    sql = """
        SELECT lane FROM task_runs JOIN kd_runs ON run_id = id
        WHERE task_runs.task_id = ? AND step IS NULL AND runtime != 'manual'
    """
    return set(board.column(sql, task_id))


def last_of_worker(board: Board, task_id: str) -> int | None:
    sql = "SELECT max(id) FROM task_runs JOIN kd_runs ON run_id = id WHERE task_runs.task_id = ? AND step IS NULL"
    run_id: int | None = board.value(sql, task_id)
    return run_id


def is_step(board: Board, run_id: int) -> bool:
    return board.value("SELECT step FROM kd_runs WHERE run_id = ?", run_id) is not None


def outcome(board: Board, run_id: int) -> str:
    return str(board.value("SELECT outcome FROM task_runs WHERE id = ?", run_id))
