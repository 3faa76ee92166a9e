"""Small values that last as long as a run, and through a restart of the dispatcher."""

import json
from typing import Any

from kanban_docker.board.store import Board

# They share kd_calls with the replies to workers' retry keys. Those come in headers, which hold no line break.
_PREFIX = "\n"


def get(board: Board, run_id: int, name: str) -> Any:
    stored = board.value("SELECT reply FROM kd_calls WHERE run_id = ? AND key = ?", run_id, _PREFIX + name)
    return json.loads(stored) if stored else None


def put(board: Board, run_id: int, name: str, value: object) -> None:
    """Store a value, unless the run has been released."""
    sql = """
        INSERT OR REPLACE INTO kd_calls (run_id, key, reply)
        SELECT run_id, ?, ? FROM kd_runs WHERE run_id = ? AND active
    """
    board.execute(sql, _PREFIX + name, json.dumps(value), run_id)
