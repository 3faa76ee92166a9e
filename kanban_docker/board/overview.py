"""The board as columns. Unfiltered, it reads only the cards that it shows."""

import json
from typing import Any, NamedTuple

from kanban_docker.board import cards, submissions
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Stage

COLUMNS = ("todo", "ready", "running", "blocked", "review", "done")
_ORDERS = {"ready": "priority DESC, created_at, rowid", "done": "completed_at DESC, rowid DESC"}
_INDEXES = {"ready": "kd_ready_order", "done": "kd_done_order"}
_BLOCK_REASON = """(
    SELECT iif(json_valid(payload), substr(payload ->> 'reason', 1, 500), NULL) FROM task_events
    WHERE task_id = tasks.id AND kind = 'blocked' ORDER BY +id DESC LIMIT 1
)"""
_BLOCKS = "kd_blocks INDEXED BY kd_blocks_order {} WHERE place IS NOT NULL AND awaits_review = ?"
_UNLANDED = f"kd_submissions CROSS JOIN tasks ON tasks.id = task_id WHERE {submissions.AWAITS_LANDING}"
_LABELS = {"checking": "checking", "reviewing": "in review", "awaiting_review": "awaiting review", "landed": "landed"}
_LANDING_LABELS = {"accepted": "ready to land", "queued": "queued to land", "landing": "landing"}


def label(status: str, stage: Stage | None, has_change: bool) -> str:
    """A card's status as people are shown it: its stage, where that says more."""
    if status == "archived" or stage is None:
        return status
    if has_change and stage in _LANDING_LABELS:
        return _LANDING_LABELS[stage]
    return _LABELS.get(stage, status) if stage != "landed" or status in ("done", "blocked") else status


class Filter(NamedTuple):
    text: str = ""
    lane: str = ""
    tenant: str = ""


class Tile(NamedTuple):
    id: str
    title: str
    assignee: str | None
    status: str
    priority: int | None
    tenant: str | None
    failures: int
    reason: str | None  # Why it is blocked or has not landed, or what there is to review
    stage: Stage | None
    has_change: bool

    @property
    def awaits_landing(self) -> bool:
        return bool(self.has_change) and self.stage in submissions.BEFORE_LANDING and self.status == "done"

    @property
    def label(self) -> str:
        return label(self.status, self.stage, self.has_change)


class Column(NamedTuple):
    total: int
    tiles: list[Tile]


def tiles(board: Board, clause: str, *bindings: Any) -> list[Tile]:
    sql = f"""
        SELECT tasks.id, substr(title, 1, 300), assignee, status, priority, tenant, consecutive_failures,
               iif(stage = 'awaiting_review', substr(coalesce(reason, summary), 1, 500),
                   iif(status = 'blocked', {_BLOCK_REASON},
                       iif(stage IN ('accepted', 'queued'), substr(reason, 1, 500), NULL))),
               stage, has_change
        FROM (SELECT * FROM tasks {clause}) AS tasks LEFT JOIN kd_submissions ON task_id = tasks.id AND is_latest
    """
    return list(map(Tile._make, board.rows(sql, *bindings)))


def named(board: Board, ids: list[str]) -> list[Tile]:
    # With no LIMIT, SQLite drops the order of a subquery that is joined.
    return tiles(board, "WHERE id IN (SELECT value FROM json_each(?)) ORDER BY rowid LIMIT -1", json.dumps(ids))


def count_unlanded(board: Board) -> int:
    return int(board.value(f"SELECT count(*) FROM {_UNLANDED}"))


def columns(board: Board, wanted: Filter, limit: int, *, archived: bool = False) -> dict[str, Column]:
    """The first `limit` cards of each column. Work that is ready to land leads `done`."""
    condition, bindings = _condition(wanted)
    blocks = _BLOCKS.format("CROSS JOIN tasks ON id = task_id" if bindings else "")

    def of_status(status: str) -> list[Tile]:
        # A partial index is used only if the query spells its status out.
        index, test = (f"INDEXED BY {_INDEXES[status]}", f"'{status}'") if status in _INDEXES else ("", "?")
        clause = f"{index} WHERE status = {test} AND {condition} ORDER BY {_ORDERS.get(status, 'rowid')} LIMIT ?"
        return tiles(board, clause, *([] if index else [status]), *bindings, limit) if totals.get(status) else []

    def gathered(*statuses: str) -> Column:
        found = [tile for status in statuses for tile in of_status(status)]
        return Column(sum(totals.get(status, 0) for status in statuses), found)

    def blocked(*, awaits_review: bool) -> list[Tile]:
        sql = f"SELECT task_id FROM {blocks} AND {condition} ORDER BY place LIMIT ?"
        return named(board, board.column(sql, awaits_review, *bindings, limit))

    with board.read():
        counting = f"SELECT status, count(*) FROM tasks WHERE {condition} GROUP BY +status"
        totals = dict(board.rows(counting, *bindings)) if any(wanted) else cards.totals(board)
        found = {name: gathered(name) for name in ("ready", "running", "review", "done")}
        if archived:
            found["archived"] = gathered("archived")
        found["todo"] = gathered("todo", *sorted(set(totals) - {*COLUMNS, "archived"}))  # And Hermes's own statuses
        asking = board.value(f"SELECT count(*) FROM {blocks} AND {condition}", True, *bindings)
        found["blocked"] = Column(totals.get("blocked", 0) - asking, blocked(awaits_review=False))
        found["review"] = Column(found["review"].total + asking, blocked(awaits_review=True) + found["review"].tiles)
        unlanded = f"SELECT task_id FROM {_UNLANDED} AND {condition} LIMIT ?"
        landable = named(board, board.column(unlanded, *bindings, limit))
    found["done"] = Column(found["done"].total, list(dict.fromkeys(landable + found["done"].tiles)))
    order = [name for name in (*COLUMNS, "archived") if name in found]
    return {name: Column(found[name].total, found[name].tiles[:limit]) for name in order}


def _condition(wanted: Filter) -> tuple[str, list[str]]:
    tests = [("+assignee = ?", wanted.lane), ("+tenant = ?", wanted.tenant)]
    for word in wanted.text.split()[:10]:
        pattern = "%" + word.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"
        tests.append(("concat_ws(' ', tasks.id, title, body) LIKE ? ESCAPE '!'", pattern))
    given = [(test, value) for test, value in tests if value]
    return " AND ".join(test for test, _ in given) or "1", [value for _, value in given]


def assignees(board: Board) -> list[str]:
    return board.column("SELECT DISTINCT assignee FROM kd_counts WHERE cards > 0 AND assignee != ''")


def tenants(board: Board) -> list[str]:
    """Hops along the index from one name to the next, where DISTINCT would read every card."""
    sql = """
        WITH RECURSIVE found(name) AS (
            SELECT '' UNION ALL
            SELECT (SELECT min(tenant) FROM tasks WHERE tenant > name) FROM found WHERE name IS NOT NULL LIMIT 200
        ) SELECT name FROM found WHERE name != ''
    """
    return board.column(sql)


def oldest_ready(board: Board, limit: int) -> list[str]:
    sql = "SELECT id FROM tasks INDEXED BY kd_ready_age WHERE status = 'ready' ORDER BY created_at LIMIT ?"
    return board.column(sql, limit)


def counts(board: Board) -> list[tuple[str, str, int]]:
    """Status, assignee and number of cards."""
    return board.rows("SELECT status, assignee, cards FROM kd_counts")


def ended_runs(board: Board) -> list[tuple[str, str, int, float]]:
    """Lane, outcome, number of runs and their seconds."""
    sql = """
        SELECT coalesce(profile, ''), coalesce(outcome, status), count(*), total(ended_at - started_at)
        FROM task_runs WHERE ended_at IS NOT NULL GROUP BY 1, 2
    """
    return board.rows(sql)
