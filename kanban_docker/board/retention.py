"""Which history is ours to clear away. A card is ours if one of our lanes has run it."""

from typing import NamedTuple

from kanban_docker.board.store import Board

# Rows that go with their card. kd_runs and kd_branches stay until `gc` has removed the files that they lead to.
OUR_TABLES = (
    "kd_pull_requests",
    "kd_cards",
    "kd_submissions",
    "kd_steps",
    "kd_judgements",
    "kd_line_comments",
    "kd_stacks",
    "kd_moves",
    "kd_grants",
)
_FINISHED = """
    SELECT task_id, coalesce(status, 'deleted') FROM kd_runs LEFT JOIN tasks ON id = task_id
    GROUP BY task_id HAVING NOT max(active) AND coalesce(status, 'deleted') IN ('done', 'archived', 'deleted')
"""
_OLD_EVENTS = f"FROM task_events WHERE created_at < ? AND task_id IN (SELECT task_id FROM ({_FINISHED}))"


class Finished(NamedTuple):
    task_id: str
    status: str


def finished_cards(board: Board) -> list[Finished]:
    return list(map(Finished._make, board.rows(_FINISHED)))


def count_old_events(board: Board, before: float) -> int:
    return int(board.value(f"SELECT count(*) {_OLD_EVENTS}", before))


def delete_old_events(board: Board, before: float) -> None:
    with board.write():
        board.execute(f"DELETE {_OLD_EVENTS}", before)


def forget_deleted_cards(board: Board) -> None:
    with board.write():
        kept = "SELECT id FROM tasks UNION SELECT task_id FROM kd_branches"
        board.execute(f"DELETE FROM kd_runs WHERE NOT active AND task_id NOT IN ({kept})")
        board.execute("DELETE FROM kd_hosts WHERE run_id NOT IN (SELECT run_id FROM kd_runs)")
        for table in OUR_TABLES:
            board.execute(f"DELETE FROM {table} WHERE task_id NOT IN (SELECT id FROM tasks)")


def archived_with_unsaved_work(board: Board) -> list[str]:
    query = "SELECT id FROM kd_branches JOIN tasks ON id = task_id WHERE unsaved AND status = 'archived' ORDER BY id"
    return [task_id for (task_id,) in board.rows(query)]
