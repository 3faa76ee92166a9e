"""A run's writes to the board: bounded in all, and each safe to send again."""

import json
from collections.abc import Callable
from typing import Any

from kanban_docker.board.claims import require_current
from kanban_docker.board.store import Board
from kanban_docker.errors import TooLarge

WRITES_PER_RUN = 2_000
_CHARACTERS_PER_WRITE = 8_000


def once(
    board: Board, run_id: int, key: str | None, action: Callable[[], dict[str, Any]], size: int = 0
) -> dict[str, Any]:
    """Do something for a run that still holds its card. The same key gets the first reply again."""
    with board.write():
        require_current(board, run_id)
        if (stored := earlier_reply(board, run_id, key)) is not None:
            return stored
        sql = "UPDATE kd_runs SET writes = writes + ?1 WHERE run_id = ?2 AND writes + ?1 <= ?3"
        if not board.execute(sql, 1 + size // _CHARACTERS_PER_WRITE, run_id, WRITES_PER_RUN):
            raise TooLarge(f"a run may write to the board {WRITES_PER_RUN:,} times, and 16 MB. Give your verdict now.")
        reply = action()
        if key is not None:
            board.insert("kd_calls", run_id=run_id, key=key, reply=json.dumps(reply))
        return reply


def earlier_reply(board: Board, run_id: int, key: str | None) -> dict[str, Any] | None:
    stored = board.value("SELECT reply FROM kd_calls WHERE run_id = ? AND key = ?", run_id, key)
    return dict(json.loads(stored)) if stored else None
