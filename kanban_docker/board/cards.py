"""Reading cards."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from kanban_docker.board.events import decoded
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Stage
from kanban_docker.errors import Invalid, NotFound

# Triage, scheduled and review are Hermes's: we never move a card into them.
Status = Literal["triage", "todo", "scheduled", "ready", "running", "blocked", "review", "done", "archived"]
Order = Literal["priority", "priority-desc", "created", "created-desc", "status", "assignee", "title", "updated"]

_ORDERS: dict[Order, str] = {
    "priority": "priority DESC, created_at, rowid",
    "priority-desc": "priority, created_at, rowid",
    "created": "created_at, rowid",
    "created-desc": "created_at DESC, rowid DESC",
    "status": "status, created_at, rowid",
    "assignee": "assignee, created_at, rowid",
    "title": "title, tasks.id",
    "updated": "started_at DESC NULLS LAST, created_at DESC",
}


class Card(NamedTuple):
    id: str
    title: str
    body: str | None
    assignee: str | None
    status: str
    priority: int
    tenant: str | None
    workspace_kind: str
    workspace_path: str | None
    branch_name: str | None
    project_id: str | None
    created_by: str | None
    created_at: int
    started_at: int | None
    completed_at: int | None
    result: str | None
    skills: str | None
    max_retries: int | None
    session_id: str | None
    workflow_template_id: str | None
    current_step_key: str | None
    max_runtime_seconds: int | None
    consecutive_failures: int
    last_failure_error: str | None
    current_run_id: int | None
    claim_lock: str | None

    @property
    def title_line(self) -> str:
        return " ".join(self.title.replace("\0", "").split())

    def to_json(self) -> dict[str, Any]:
        fields = self._asdict()
        fields["skills"] = decoded(self.skills) or []
        return fields


class Extras(NamedTuple):
    """What we know about a card beyond Hermes's columns; see kd_cards in schema.sql."""

    not_before: float = 0
    deferrals: int = 0
    trusted_path: str | None = None
    trusted_branch: str | None = None
    base: str | None = None
    made_by_task: str | None = None
    made_by_run: int | None = None
    depth: int = 0


COLUMNS = ", ".join(f"tasks.{name}" for name in Card._fields)


def select(board: Board, clause: str, *bindings: Any) -> list[Card]:
    return list(map(Card._make, board.rows(f"SELECT {COLUMNS} FROM tasks {clause}", *bindings)))


def find(board: Board, task_id: str) -> Card | None:
    return next(iter(select(board, "WHERE id = ?", task_id)), None)


def get(board: Board, task_id: str) -> Card:
    if card := find(board, task_id):
        return card
    where = f"board '{board.paths.slug}' of {board.paths.home}"
    raise NotFound(f"there is no card '{task_id}' on {where}. See `kanban-docker list`, or check --home and --board.")


def ids_starting(board: Board, prefix: str, limit: int) -> list[str]:
    sql = "SELECT id FROM tasks WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY id LIMIT ?2"
    return board.column(sql, prefix, limit)


def resolve(board: Board, typed: str) -> str:
    """The id that starts with what was typed; the `t_` may be left off."""
    text = typed.strip().lower()
    prefix = text if text.startswith("t_") else f"t_{text}"
    matches = ids_starting(board, prefix, 6) if prefix != "t_" else []
    if len(matches) > 1 and prefix not in matches:
        raise Invalid(f"'{typed}' fits several cards ({', '.join(matches[:5])}). Type more of the id.")
    return matches[0] if matches else get(board, typed).id


def assignee_name(typed: str | None) -> str | None:
    """Assignees are lower-case, as in Hermes."""
    return (typed or "").strip().lower() or None


def stream(
    board: Board,
    *,
    assignee: str | None = None,
    status: str | None = None,
    tenant: str | None = None,
    ids: Iterable[str] | None = None,
    archived: bool = False,
    order: Order = "priority",
    limit: int | None = None,
) -> Iterator[tuple[Card, Stage | None, bool]]:
    """Matching cards, read as they are needed. Each comes with its stored stage, and whether that has a change."""
    filters = {
        "assignee = ?": assignee_name(assignee),
        "status = ?": status,
        "tenant = ?": tenant,
        "tasks.id IN (SELECT value FROM json_each(?))": None if ids is None else json.dumps(list(ids)),
    }
    given = {condition: value for condition, value in filters.items() if value is not None}
    sql = f"""
        SELECT {COLUMNS}, stage, has_change FROM tasks LEFT JOIN kd_submissions ON task_id = tasks.id AND is_latest
        WHERE {" AND ".join([*given, "1" if archived or status else "status != 'archived'"])}
        ORDER BY {_ORDERS[order].replace("rowid", "tasks.rowid")} LIMIT ?
    """
    for row in board.stream(sql, *given.values(), limit or -1):
        yield Card._make(row[:-2]), row[-2], bool(row[-1])


def search(board: Board, **filters: Any) -> list[Card]:
    """The cards that `stream` finds."""
    return [card for card, _, _ in stream(board, **filters)]


def idempotency_key(board: Board, task_id: str) -> str | None:
    key = board.value("SELECT CAST(idempotency_key AS TEXT) FROM tasks WHERE id = ?", task_id)
    return str(key) if key else None


def extras(board: Board, task_id: str) -> Extras:
    rows = board.rows(f"SELECT {', '.join(Extras._fields)} FROM kd_cards WHERE task_id = ?", task_id)
    return Extras(*rows[0]) if rows else Extras()


def set_extras(board: Board, task_id: str, **columns: Any) -> None:
    board.execute("INSERT OR IGNORE INTO kd_cards (task_id) VALUES (?)", task_id)
    board.update("kd_cards", {"task_id": task_id}, **columns)


def totals(board: Board) -> dict[str, int]:
    return dict(board.rows("SELECT status, sum(cards) FROM kd_counts WHERE cards > 0 GROUP BY status"))


def stats(board: Board) -> dict[str, Any]:
    """Counts of the cards that are not archived."""
    by_assignee: dict[str, dict[str, int]] = {}
    with board.read():
        by_status = {status: number for status, number in totals(board).items() if status != "archived"}
        for assignee, status, number in board.rows("SELECT assignee, status, cards FROM kd_counts WHERE cards > 0"):
            if assignee and status in by_status:
                by_assignee.setdefault(assignee, {})[status] = number
        oldest = board.value("SELECT min(created_at) FROM tasks INDEXED BY kd_ready_age WHERE status = 'ready'")
    now = board.now()
    return {
        "by_status": by_status,
        "by_assignee": by_assignee,
        "oldest_ready_age_seconds": None if oldest is None else now - oldest,
        "now": now,
    }


def count_made(board: Board, task_id: str, run_id: int) -> int:
    sql = "SELECT count(*) FROM kd_cards WHERE made_by_task = ? AND made_by_run = ?"
    return int(board.value(sql, task_id, run_id))


def made_by(board: Board, task_id: str) -> list[Card]:
    return select(board, "JOIN kd_cards ON task_id = id WHERE made_by_task = ? ORDER BY tasks.rowid", task_id)


def last_workspace(board: Board, task_id: str) -> str | None:
    """The folder that the card's own worker was last given."""
    sql = """
        SELECT workspace FROM task_runs JOIN kd_runs ON run_id = id
        WHERE task_runs.task_id = ? AND step IS NULL AND kd_runs.started_at ORDER BY id DESC LIMIT 1
    """
    folder: str | None = board.value(sql, task_id)
    return folder
