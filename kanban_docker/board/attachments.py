"""Files kept with a card."""

import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple
lazy import mimetypes

from kanban_docker.board import cards, events, limits
from kanban_docker.board.store import Board

_LONGEST_NAME = 200


class Attachment(NamedTuple):
    id: int
    filename: str
    content_type: str | None
    size: int
    uploaded_by: str | None
    stored_path: str
    created_at: int


def of_card(board: Board, task_id: str) -> list[Attachment]:
    sql = f"SELECT {', '.join(Attachment._fields)} FROM task_attachments WHERE task_id = ? ORDER BY id"
    return list(map(Attachment._make, board.rows(sql, task_id)))


def add(
    board: Board, task_id: str, name: str, content: bytes, author: str, content_type: str | None = None
) -> Attachment:
    limits.attachment(name, len(content))
    with board.write():
        cards.get(board, task_id)
        path = _write(board.paths.attachments / task_id, _file_name(name), content)
        board.insert(
            "task_attachments",
            task_id=task_id,
            filename=path.name,
            stored_path=str(path),
            content_type=limits.name("content type", content_type) or mimetypes.guess_type(path.name)[0],
            size=len(content),
            uploaded_by=author,
            created_at=board.now(),
        )
        events.add(board, task_id, "attached", {"filename": path.name, "size": len(content), "by": author})
        return of_card(board, task_id)[-1]


def _file_name(name: str) -> str:
    """The last part of a path, without anything that could hide it or upset a terminal."""
    printable = "".join(filter(str.isprintable, re.split(r"[/\\]", name)[-1]))
    return printable.encode()[-_LONGEST_NAME:].decode(errors="ignore").strip().lstrip(".") or "attachment"


def _write(folder: Path, name: str, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    first = folder / name
    numbered = (first.with_stem(f"{first.stem} ({number})") for number in itertools.count(1))
    path = next(path for path in itertools.chain([first], numbered) if not os.path.lexists(path))
    with open(path, "xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # The row that names it is about to be synced.
    return path
