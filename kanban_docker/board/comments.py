"""A card's thread."""

from typing import NamedTuple

from kanban_docker.board import cards, events, limits
from kanban_docker.board.store import Board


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
