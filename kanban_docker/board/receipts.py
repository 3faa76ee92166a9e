"""What runs have used: tokens and hosts. And the hosts that single cards have been granted."""

import time

from kanban_docker.board import events
from kanban_docker.board.store import Board

_HOSTS_PER_RUN = 200


def _today(board: Board) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(board.clock()))


def add_tokens(board: Board, run_id: int, lane: str, used_in: int, used_out: int, cached: int) -> None:
    with board.write():
        board.execute(
            """
            UPDATE kd_runs SET tokens_in = tokens_in + ?, tokens_out = tokens_out + ?, tokens_cached = tokens_cached + ?
            WHERE run_id = ?
            """,
            used_in,
            used_out,
            cached,
            run_id,
        )
        board.execute(
            "INSERT INTO kd_spending VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens",
            lane,
            _today(board),
            used_in + used_out + cached,
        )


def card_tokens(board: Board, task_id: str, lane: str) -> int:
    sql = """
        SELECT total(tokens_in + tokens_out + tokens_cached) FROM task_runs JOIN kd_runs ON run_id = id
        WHERE task_runs.task_id = ? AND lane = ?
    """
    return int(board.value(sql, task_id, lane))


def tokens_today(board: Board, lane: str) -> int:
    return int(board.value("SELECT tokens FROM kd_spending WHERE lane = ? AND day = ?", lane, _today(board)) or 0)


def lane_tokens(board: Board) -> dict[str, dict[str, int]]:
    sql = "SELECT lane, sum(tokens * (day = ?)), sum(tokens) FROM kd_spending GROUP BY lane"
    return {lane: {"today": today, "total": total} for lane, today, total in board.rows(sql, _today(board))}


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
