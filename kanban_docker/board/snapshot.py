"""Copies of the board: the excerpt that one run may see, and whole backups."""

from contextlib import closing
from functools import cache
from pathlib import Path

import apsw

from kanban_docker.board import identity
from kanban_docker.board.store import SCHEMA_FILE, Board

_FAMILY = "(SELECT ?1 UNION SELECT parent_id FROM task_links WHERE child_id = ?1)"
_VISIBLE = {
    "tasks": f"id IN {_FAMILY}",
    "task_links": "child_id = ?1",
    "task_runs": f"task_id IN {_FAMILY} AND (task_id = ?1 OR +outcome = 'completed')",
    "task_comments": "task_id = ?1",
    "task_events": "task_id = ?1",
    "task_attachments": f"task_id IN {_FAMILY}",
}


@cache
def _template() -> tuple[bytes, dict[str, list[str]]]:
    """An empty board with Hermes's tables only, and their columns."""
    with closing(apsw.Connection(":memory:")) as blank:
        blank.pragma("page_size", 1024)
        blank.execute(SCHEMA_FILE.read_text().partition("-- Our tables.")[0]).fetchall()
        sql = "SELECT name FROM pragma_table_info(?)"
        columns = {table: [str(name) for (name,) in blank.execute(sql, (table,))] for table in _VISIBLE}
        return blank.serialize("main") or b"", columns


def excerpt(board: Board, task_id: str) -> bytes:
    """A SQLite file with one card, its history and its parents' handoffs."""
    empty, columns = _template()
    with closing(apsw.Connection(":memory:")) as copy, board.read():
        copy.deserialize("main", empty)
        for table, condition in _VISIBLE.items():
            rows = board.rows(f"SELECT {', '.join(columns[table])} FROM {table} WHERE {condition}", task_id)
            copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns[table]))})", rows)
        return copy.serialize("main") or b""


def backup(board: Board, target: Path) -> None:
    """Copy the board's file. Wherever the copy is restored, it must not take the original's containers for its own."""
    board.copy_to(target, without_meta=identity.META_KEY)
