"""A card's thread."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from kanban_docker.board import cards, events, limits
from kanban_docker.board.store import Board

BOARD = "kanban-docker"  # The author of the board's own comments


class Comment(NamedTuple):
    author: str
    body: str
    created_at: int


def add(board: Board, task_id: str, author: str, body: str, run_id: int | None = None) -> int:
    author = limits.required("author", author, limits.NAME)
    body = limits.required("comment", body, limits.BODY)
    with board.write():
        cards.get(board, task_id)
        events.add(board, task_id, "commented", {"author": author, "len": len(body)}, run_id)
        return board.insert("task_comments", task_id=task_id, author=author, body=body, created_at=board.now())


def of_card(board: Board, task_id: str) -> list[Comment]:
    sql = "SELECT author, body, created_at FROM task_comments WHERE task_id = ? ORDER BY id"
    return list(map(Comment._make, board.rows(sql, task_id)))


def add_once(board: Board, task_id: str, author: str, body: str) -> None:
    """Add a comment, unless its author has said the same on this card before."""
    sql = "SELECT 1 FROM task_comments WHERE task_id = ? AND author = ? AND body = ?"
    if not board.value(sql, task_id, author, body):
        add(board, task_id, author, body)


def last_id(board: Board) -> int:
    return int(board.value("SELECT max(id) FROM task_comments") or 0)


def by_id(board: Board, ids: Sequence[int]) -> dict[int, Comment]:
    sql = """
        SELECT id, author, body, created_at FROM task_comments
        WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id
    """
    return {row[0]: Comment._make(row[1:]) for row in board.rows(sql, json.dumps(ids))}


def after(board: Board, task_id: str, comment_id: int) -> dict[int, Comment]:
    """A card's comments that are newer than that one, by id."""
    return by_id(board, board.column("SELECT id FROM task_comments WHERE task_id = ? AND +id > ?", task_id, comment_id))


def unseen(board: Board, run_id: int, limit: int = -1) -> list[int]:
    """The ids of the oldest comments that a run's worker has not been given, but for its lane's and the board's."""
    sql = """
        SELECT id FROM kd_runs CROSS JOIN task_comments USING (task_id)
        WHERE run_id = ? AND +id > seen_comment AND author NOT IN (lane, ?) ORDER BY +id LIMIT ?
    """
    return board.column(sql, run_id, BOARD, limit)


def unread_from_people(board: Board, run_id: int, lanes: Collection[str]) -> list[Comment]:
    """The comments that a run's worker has not been given, and that no lane wrote."""
    return [each for each in by_id(board, unseen(board, run_id)).values() if each.author not in lanes]


def mark_seen(board: Board, task_id: str, run_id: int, ids: Sequence[int]) -> None:
    board.update("kd_runs", {"run_id": run_id}, seen_comment=max(ids))
    events.add(board, task_id, "comments_delivered", {"comments": list(ids)}, run_id)
