"""What reviewers have said about particular lines of a card's work."""

import json
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid

Side = Literal["new", "old"]  # A removed line is only on the old side.


class Place(NamedTuple):
    """One line of a file, or a range of them."""

    path: str
    line: int
    end_line: int
    side: Side = "new"

    @classmethod
    def parse(cls, text: str, *, removed: bool = False) -> Place:
        """Read `PATH:LINE` or `PATH:FIRST-LAST`."""
        if not (match := re.fullmatch(r"(?:\./)?(.+):([0-9]{1,9})(?:-([0-9]{1,9}))?", text.strip(), re.DOTALL)):
            raise Invalid(f"'{text[:200]}' is not a place in a file. Write it like src/app.py:12 or src/app.py:12-15.")
        line, end_line = sorted((int(match[2]), int(match[3] or match[2])))
        return cls(match[1], line, end_line, "old" if removed else "new")

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" + (f"-{self.end_line}" if self.end_line != self.line else "")


class LineComment(NamedTuple):
    """See kd_line_comments in schema.sql."""

    id: int
    author: str
    body: str
    revision: str
    blob: str
    quote: str
    is_sent: bool
    created_at: int
    place: Place


_COLUMNS = ", ".join((*LineComment._fields[:-1], *Place._fields))


def of_card(board: Board, task_id: str) -> list[LineComment]:
    rows = board.rows(f"SELECT {_COLUMNS} FROM kd_line_comments WHERE task_id = ? ORDER BY id", task_id)
    split = -len(Place._fields)
    found = (LineComment._make((*row[:split], Place._make(row[split:]))) for row in rows)
    return [comment._replace(is_sent=bool(comment.is_sent)) for comment in found]


def add(board: Board, task_id: str, comment: LineComment) -> LineComment:
    row = {**comment._asdict(), **comment.place._asdict()}
    del row["id"], row["place"]
    return comment._replace(id=board.insert("kd_line_comments", task_id=task_id, **row))


def mark_sent(board: Board, ids: Sequence[int]) -> None:
    board.execute(
        "UPDATE kd_line_comments SET is_sent = 1 WHERE id IN (SELECT value FROM json_each(?))", json.dumps(ids)
    )


def delete_unsent(board: Board, task_id: str, comment_id: int) -> bool:
    sql = "DELETE FROM kd_line_comments WHERE task_id = ? AND id = ? AND NOT is_sent"
    return bool(board.execute(sql, task_id, comment_id))
