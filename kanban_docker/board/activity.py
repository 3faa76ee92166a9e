"""What has happened since some moment, and what waits now. No query here reads the board's older history."""

from typing import NamedTuple

from kanban_docker.board import cards
from kanban_docker.board.cards import Card
from kanban_docker.board.spending import Spent
from kanban_docker.board.store import Board


class Landing(NamedTuple):
    task_id: str
    title: str
    lane: str | None
    at: int
    base: str | None
    commit: str


class Completion(NamedTuple):
    task_id: str
    title: str
    lane: str | None
    at: int
    summary: str | None


class RunCost(NamedTuple):
    task_id: str
    lane: str
    step: str | None
    outcome: str | None  # None while it runs
    error: str | None  # Or what a failed check printed
    started_at: int
    ended_at: int | None
    tokens_in: int
    tokens_out: int
    tokens_cached: int
    tokens_priced: int
    cost: float

    @property
    def spent(self) -> Spent:
        return Spent.from_columns(self.tokens_in + self.tokens_out + self.tokens_cached, self.tokens_priced, self.cost)


def _first_id(board: Board, table: str, column: str, moment: float) -> int:
    """The id from which a table's rows are no older than `moment`. Ids grow with time, and times have no index."""
    low, high = 0, int(board.value(f"SELECT max(id) FROM {table}") or 0) + 1
    while low < high:
        middle = (low + high) // 2
        if board.value(f"SELECT {column} >= ? FROM {table} WHERE id >= ? ORDER BY id LIMIT 1", moment, middle):
            high = middle
        else:
            low = middle + 1
    return low


def landings(board: Board, since: float) -> list[Landing]:
    """The cards that have landed since then and are still on their base, in order."""
    sql = """
        SELECT tasks.id, title, assignee, max(event.created_at), base, landed
        FROM task_events AS event NOT INDEXED
        CROSS JOIN tasks ON tasks.id = event.task_id
        CROSS JOIN kd_submissions ON kd_submissions.task_id = tasks.id AND is_latest
        LEFT JOIN kd_branches ON kd_branches.task_id = tasks.id
        WHERE event.id >= ? AND kind = 'landed' AND +stage = 'landed'
        GROUP BY +tasks.id ORDER BY max(event.id)
    """
    return list(map(Landing._make, board.rows(sql, _first_id(board, "task_events", "created_at", since))))


def completions(board: Board, since: float) -> list[Completion]:
    """The cards that have been finished since then with nothing to land, in order."""
    sql = """
        SELECT id, title, assignee, completed_at, coalesce((
            SELECT summary FROM task_runs WHERE task_id = tasks.id AND outcome = 'completed' ORDER BY +id DESC LIMIT 1
        ), result)
        FROM tasks INDEXED BY kd_done_order WHERE status = 'done' AND completed_at >= ?
          AND NOT EXISTS (SELECT 1 FROM kd_branches WHERE task_id = tasks.id AND has_change)
        ORDER BY completed_at
    """
    return list(map(Completion._make, board.rows(sql, since)))


def runs(board: Board, since: float) -> list[RunCost]:
    """The runs that have ended since then, or are going on, in order."""
    sql = """
        SELECT task_runs.task_id, coalesce(profile, ''), step_key, outcome,
               iif(outcome = 'failed', coalesce(error, summary), error), task_runs.started_at, ended_at,
               coalesce(tokens_in, 0), coalesce(tokens_out, 0), coalesce(tokens_cached, 0),
               coalesce(tokens_priced, 0), coalesce(cost, 0)
        FROM task_runs LEFT JOIN kd_runs ON run_id = id
        WHERE id IN (
            SELECT id FROM task_runs WHERE id >= ?1
            UNION ALL SELECT id FROM task_runs WHERE status = 'running'
            UNION ALL SELECT id FROM task_runs WHERE task_id IN (
                SELECT task_id FROM task_events NOT INDEXED WHERE id >= ?2
            )
        ) AND coalesce(ended_at, ?3) >= ?3
          AND (run_id IS NOT NULL OR ended_at IS NOT task_runs.started_at)  -- Not one that only holds a handoff
        ORDER BY id
    """
    first_run = _first_id(board, "task_runs", "started_at", since)
    first_event = _first_id(board, "task_events", "created_at", since)
    return list(map(RunCost._make, board.rows(sql, first_run, first_event, since)))


def with_status(board: Board, status: str) -> list[Card]:
    return cards.select(board, "INDEXED BY idx_tasks_status WHERE status = ? ORDER BY rowid", status)


def next_ready(board: Board, assignee: str) -> str | None:
    """The ready card that is first in line for a lane. With an empty name, one that has no assignee."""
    sql = """
        SELECT id FROM tasks INDEXED BY kd_queue WHERE status = 'ready' AND assignee IS ?
        ORDER BY priority DESC, created_at LIMIT 1
    """
    task_id: str | None = board.value(sql, assignee or None) or board.value(sql, assignee)
    return task_id
