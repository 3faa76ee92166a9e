"""The hosts that runs have reached or been refused, and those that single cards have been granted."""

from kanban_docker.board import events
from kanban_docker.board.store import Board

_HOSTS_PER_RUN = 200


def note_host(board: Board, task_id: str, run_id: int, host: str, allowed: bool) -> None:
    """Record that a run reached a host or was refused it: once each, and up to a limit."""
    known = board.rows("SELECT host, allowed FROM kd_hosts WHERE run_id = ?", run_id)
    if (host, allowed) in known or sum(was == allowed for _, was in known) >= _HOSTS_PER_RUN:
        return
    with board.write():
        if board.execute("INSERT OR IGNORE INTO kd_hosts VALUES (?, ?, ?)", run_id, host, allowed) and not allowed:
            events.add(board, task_id, "host_refused", {"host": host}, run_id)


def hosts(board: Board, run_id: int) -> tuple[list[str], list[str]]:
    """The hosts that a run reached, and those that it was refused."""
    seen = board.rows("SELECT host, allowed FROM kd_hosts WHERE run_id = ? ORDER BY host", run_id)
    return [host for host, allowed in seen if allowed], [host for host, allowed in seen if not allowed]


def grant(board: Board, task_id: str, rule: str) -> None:
    board.execute("INSERT OR IGNORE INTO kd_grants VALUES (?, ?)", task_id, rule)


def grants(board: Board, task_id: str) -> list[str]:
    return board.column("SELECT rule FROM kd_grants WHERE task_id = ?", task_id)
