"""Small values that last as long as a run, and through a restart of the dispatcher."""

import json
from typing import Any

from kanban_docker.board.store import Board

# They share kd_calls with the replies to workers' retry keys. Those come in headers, which hold no line break.
_PREFIX = "\n"

# Names that several modules use
INTERRUPT_AT = "interrupt_at"  # When its agent is to be interrupted, unless it has been given its steer by then
TOOLSET = "toolset"  # Of its agent's main conversation. Unset until the program, as last started, calls its model.
PLACES = "places"  # Where in that conversation the proxy puts comments
OLD_COMMENTS = "old_comments"  # Those among them that earlier runs were given
REFUSED_VERDICT = "refused_verdict"  # The last one that had to wait for a person's comment
SESSION_LOST = "session_lost"  # Its agent was told to resume a conversation, and began a new one.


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


def of_active_runs(board: Board, name: str) -> dict[int, Any]:
    """Each active run's value of that name, where it has one."""
    sql = "SELECT run_id, reply FROM kd_runs CROSS JOIN kd_calls USING (run_id) WHERE active AND key = ?"
    return {run_id: json.loads(stored) for run_id, stored in board.rows(sql, _PREFIX + name) if stored != "null"}
