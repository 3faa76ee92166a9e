"""The audit trail."""

import json
from typing import Any, NamedTuple

from kanban_docker.board.store import Board


class Event(NamedTuple):
    id: int
    task_id: str
    run_id: int | None
    kind: str
    payload: Any
    created_at: int


def decoded(stored: str | None) -> Any:
    """Parse a JSON column. Other programs write these too, so one that does not parse is kept as text."""
    try:
        return json.loads(stored) if stored else None
    except ValueError:
        return stored


def add(
    board: Board, task_id: str, kind: str, payload: dict[str, Any] | None = None, run_id: int | None = None
) -> None:
    stored = json.dumps(payload, ensure_ascii=False) if payload else None
    board.insert("task_events", task_id=task_id, run_id=run_id, kind=kind, payload=stored, created_at=board.now())


def _select(board: Board, clause: str, *bindings: Any) -> list[Event]:
    rows = board.rows(f"SELECT {', '.join(Event._fields)} FROM task_events WHERE {clause}", *bindings)
    return [Event(*row)._replace(payload=decoded(row[4])) for row in rows]


def of_card(board: Board, task_id: str, after: int = 0) -> list[Event]:
    return _select(board, "task_id = ? AND +id > ? ORDER BY id", task_id, after)


def latest(board: Board, task_id: str, *kinds: str) -> Event | None:
    clause = "task_id = ? AND kind IN (SELECT value FROM json_each(?)) ORDER BY +id DESC LIMIT 1"
    return next(iter(_select(board, clause, task_id, json.dumps(kinds))), None)


def since(board: Board, after: int) -> list[Event]:
    """The next page of events on any card."""
    return _select(board, "id > ? ORDER BY id LIMIT 1000", after)


def last_id(board: Board) -> int:
    return int(board.value("SELECT max(id) FROM task_events") or 0)


def count(board: Board, kind: str, after: int) -> int:
    return int(board.value("SELECT count(*) FROM task_events WHERE id > ? AND kind = ?", after, kind))


def first_between(board: Board, after: int, until: int, *kinds: str) -> Event | None:
    clause = "id > ? AND id <= ? AND kind IN (SELECT value FROM json_each(?)) ORDER BY id LIMIT 1"
    return next(iter(_select(board, clause, after, until, json.dumps(kinds))), None)
