"""What the dispatcher asks of the board: which cards can start, and which never will."""

import json
from collections.abc import Collection, Iterator

from kanban_docker.board import cards, events, transitions
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board

_STARTABLE = """
    INDEXED BY kd_queue LEFT JOIN kd_cards ON task_id = id
    WHERE status = 'ready' AND assignee = ? AND coalesce(not_before, 0) <= ?
      AND NOT EXISTS (SELECT 1 FROM kd_runs WHERE active AND kd_runs.task_id = id)
      AND NOT (workspace_kind = 'dir' AND workspace_path IN (SELECT workspace FROM kd_runs WHERE active))
    ORDER BY priority DESC, created_at, tasks.rowid LIMIT ?
"""
_TOUCHED = "SELECT task_id FROM task_events WHERE id > ?1"


def ready_assignees(board: Board) -> set[str]:
    return set(board.column("SELECT assignee FROM kd_counts WHERE status = 'ready' AND cards > 0"))


def startable(board: Board, assignee: str, limit: int) -> list[Card]:
    """The first of a lane's cards that wait for nothing but a slot."""
    return cards.select(board, _STARTABLE, assignee, board.clock(), limit)


def next_retry(board: Board, assignees: Collection[str]) -> float | None:
    """When the first of these lanes' cards, or any card's check or review, comes out of backoff."""
    sql = """
        SELECT not_before FROM kd_cards INDEXED BY kd_cards_backoff JOIN tasks ON id = task_id
        WHERE not_before > 0 AND not_before > ?
          AND (+status IN ('running', 'done') OR +status = 'ready' AND +assignee IN (SELECT value FROM json_each(?)))
        ORDER BY not_before LIMIT 1
    """
    when: float | None = board.value(sql, board.clock(), json.dumps(list(assignees)))
    return when


def ready_ids(board: Board, assignee: str) -> list[str]:
    """With an empty name, the cards that have no assignee."""
    return board.column("SELECT id FROM tasks WHERE status = 'ready' AND assignee IS ?", assignee or None)


def promote(board: Board, after_event: int | None) -> int:
    """Promote cards that another program left waiting for nothing.

    Looks at what was touched after that event, or with None at every waiting card.
    """
    finished = f"{_TOUCHED} AND kind IN ('completed', 'archived')"
    # A plain UNION would scan every event, to get them in order.
    near = f"id IN ({_TOUCHED} UNION ALL SELECT child_id FROM task_links WHERE parent_id IN ({finished}))"
    scope = ("status = 'todo'",) if after_event is None else (near, after_event)
    if not transitions.free_cards(board, *scope):
        return 0
    with board.write():
        return transitions.promote_free(board, *scope)


def mark_skipped(board: Board, known: Collection[str], after_event: int | None) -> None:
    """Give each ready card whose assignee is not `known` one `skipped_nonspawnable` event."""
    strangers = json.dumps(list(ready_assignees(board) - set(known) - {""}))
    if strangers == "[]":
        return
    sql = f"""
        SELECT id, assignee FROM tasks LEFT JOIN kd_cards ON task_id = id
        WHERE {"" if after_event is None else f"id IN ({_TOUCHED}) AND +"}status = 'ready'
          AND +assignee IN (SELECT value FROM json_each(?2)) AND skipped_as IS NOT assignee
    """
    if board.rows(sql, after_event, strangers):
        with board.write():
            for task_id, assignee in board.rows(sql, after_event, strangers):
                events.add(board, task_id, "skipped_nonspawnable", {"assignee": assignee})
                cards.set_extras(board, task_id, skipped_as=assignee)


def stranded(board: Board, before: float, task_id: str | None = None) -> Iterator[tuple[Card, int]]:
    """Cards that have been ready since `before` or longer, each with the time it became so."""
    arrivals = [name for name, move in transitions.TRANSITIONS.items() if move.target == "ready"]
    sql = f"""
        SELECT {cards.COLUMNS}, coalesce((
            SELECT max(created_at) FROM task_events
            WHERE task_id = tasks.id AND kind IN (SELECT value FROM json_each(?1))
        ), created_at) AS since
        FROM tasks WHERE status = 'ready' AND created_at <= ?2 AND since <= ?2
          AND {"id = ?3" if task_id else "?3 IS NULL"}
        ORDER BY since
    """
    for *columns, since in board.rows(sql, json.dumps(arrivals), before, task_id):
        yield Card._make(columns), since
