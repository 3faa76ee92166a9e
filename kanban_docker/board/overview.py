"""The board as columns. Unfiltered, it reads only the cards that it shows."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from kanban_docker.board import cards, submissions
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Stage

COLUMNS = ("todo", "ready", "running", "blocked", "review", "done")
ALL_COLUMNS = (*COLUMNS, "archived")
COLUMN_OF_CARD = f"""CASE
    WHEN status = 'blocked' AND (SELECT awaits_review FROM kd_blocks WHERE task_id = tasks.id) THEN 'review'
    WHEN status IN {ALL_COLUMNS} THEN status ELSE 'todo'
END"""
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
    lane: str = ""
    tenant: str = ""

    def tests(self) -> list[tuple[str, str]]:
        return [("+assignee = ?", self.lane), ("+tenant = ?", self.tenant)]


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


def columns(
    board: Board, wanted: Filter, limit: int | Mapping[str, int], *, archived: bool = False
) -> dict[str, Column]:
    """The first cards of each column, up to one limit or one for each. Work that is ready to land leads `done`."""
    limits = dict.fromkeys(ALL_COLUMNS, limit) if isinstance(limit, int) else limit
    condition, bindings = all_of(wanted.tests())
    blocks = _BLOCKS.format("CROSS JOIN tasks ON id = task_id" if bindings else "")

    def of_status(status: str) -> list[Tile]:
        # A partial index is used only if the query spells its status out.
        index, test = (f"INDEXED BY {_INDEXES[status]}", f"'{status}'") if status in _INDEXES else ("", "?")
        clause = f"{index} WHERE status = {test} AND {condition} ORDER BY {_ORDERS.get(status, 'rowid')} LIMIT ?"
        most = limits.get(status, limits["todo"])
        return tiles(board, clause, *([] if index else [status]), *bindings, most) if totals.get(status) else []

    def gathered(*statuses: str) -> Column:
        found = [tile for status in statuses for tile in of_status(status)]
        return Column(sum(totals.get(status, 0) for status in statuses), found)

    def blocked(*, awaits_review: bool) -> list[Tile]:
        sql = f"SELECT task_id FROM {blocks} AND {condition} ORDER BY place LIMIT ?"
        return named(
            board, board.column(sql, awaits_review, *bindings, limits["review" if awaits_review else "blocked"])
        )

    with board.read():
        counting = f"SELECT status, count(*) FROM tasks WHERE {condition} GROUP BY +status"
        totals = dict(board.rows(counting, *bindings)) if any(wanted) else cards.totals(board)
        found = {name: gathered(name) for name in ("ready", "running", "review", "done")}
        if archived:
            found["archived"] = gathered("archived")
        found["todo"] = gathered("todo", *sorted(set(totals) - set(ALL_COLUMNS)))  # And Hermes's own statuses
        asking = board.value(f"SELECT count(*) FROM {blocks} AND {condition}", True, *bindings)
        found["blocked"] = Column(totals.get("blocked", 0) - asking, blocked(awaits_review=False))
        found["review"] = Column(found["review"].total + asking, blocked(awaits_review=True) + found["review"].tiles)
        unlanded = f"SELECT task_id FROM {_UNLANDED} AND {condition} LIMIT ?"
        landable = named(board, board.column(unlanded, *bindings, limits["done"]))
    found["done"] = Column(found["done"].total, list(dict.fromkeys(landable + found["done"].tiles)))
    order = [name for name in ALL_COLUMNS if name in found]
    return {name: Column(found[name].total, found[name].tiles[: limits[name]]) for name in order}


def arranged(board: Board, ids: list[str]) -> dict[str, Column]:
    """These cards in their columns, newest first. `archived` is there only if it has one of them."""
    sql = f"SELECT id, {COLUMN_OF_CARD} FROM tasks WHERE id IN (SELECT value FROM json_each(?))"
    found: dict[str, list[Tile]] = {name: [] for name in COLUMNS}
    with board.read():
        column_of = dict(board.rows(sql, json.dumps(ids)))
        for tile in reversed(named(board, ids)):
            found.setdefault(column_of[tile.id], []).append(tile)
    return {name: Column(len(each), each) for name, each in found.items()}


def all_of(tests: Iterable[tuple[str, str]]) -> tuple[str, list[str]]:
    """Join the tests that have a value into one condition, and return it with its bindings."""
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
    return board.rows("SELECT lane, outcome, runs, seconds FROM kd_run_counts WHERE runs > 0")
