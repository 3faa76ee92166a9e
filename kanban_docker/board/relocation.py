"""Keeps the paths that a board stores pointing into its home, after that is restored, copied or moved."""

import json
import re
from typing import Any

lazy from kanban_docker.board.store import Board

# Each is a table, its column, the column with the card's id, and which rows to look at.
_PATH_COLUMNS = (
    ("tasks", "workspace_path", "id", "workspace_kind = 'scratch'"),
    ("task_attachments", "stored_path", "task_id", "TRUE"),
    ("kd_runs", "workspace", "task_id", "TRUE"),
)
_JSON_COLUMNS = (
    ("task_runs", "metadata", "task_id", "TRUE"),
    ("task_events", "payload", "task_id", "kind = 'completed'"),
    ("kd_submissions", "artifacts", "task_id", "TRUE"),
    ("kd_submissions", "metadata", "task_id", "TRUE"),
)
# Paths are known by their shape, because a board need not have recorded where it was.
_IN_A_BOARD = re.compile(
    r"/.*/kanban(?:/boards/[^/]+)?"
    r"(?P<rest>/(?:workspaces|attachments|diffs|dispatcher/runs/[^/]+/copy)/(?P<card>[^/]+)(?:/[^/]+)?)"
)
_PAGE = 1000


def follow_home(board: Board) -> None:
    """Point stored paths at where the board is now. It costs one lookup unless the board has moved."""
    root = str(board.paths.root)
    if board.meta("root") == root:
        return
    board.paths.make_state()
    with board.write():
        for place in _PATH_COLUMNS:
            _rewrite(board, *place, is_json=False)
        for place in _JSON_COLUMNS:
            _rewrite(board, *place, is_json=True)
        board.set_meta("root", root)


def _rewrite(board: Board, table: str, column: str, card: str, condition: str, *, is_json: bool) -> None:
    sql = f"""
        SELECT rowid, {card}, {column} FROM {table}
        WHERE rowid > ? AND {condition} AND instr({column}, '/kanban/')
          AND {f"json_valid({column})" if is_json else "TRUE"}
        ORDER BY rowid LIMIT {_PAGE}
    """
    after = 0
    while rows := board.rows(sql, after):
        for rowid, task_id, stored in rows:
            old = json.loads(stored) if is_json else stored
            if (new := _moved(old, task_id, str(board.paths.root))) != old:
                board.update(table, {"rowid": rowid}, **{column: json.dumps(new) if is_json else new})
        after = rows[-1][0]


def _moved(value: Any, task_id: str, root: str) -> Any:
    """The value, with every path to one of the card's own folders or files put under `root`."""
    if isinstance(value, dict):
        return {key: _moved(item, task_id, root) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, task_id, root) for item in value]
    if isinstance(value, str) and (match := _IN_A_BOARD.fullmatch(value)) and match["card"] == task_id:
        return root + match["rest"]
    return value
