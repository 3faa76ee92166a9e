"""Boards as each format version wrote them. Run this module to store one in the present format."""

import shutil
import socket
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from kanban_docker.board import attachments, comments, lifecycle, receipts, tokens
from kanban_docker.board.store import FORMAT_VERSION
from tests.support.operator import SCRIPT, Operator
from tests.support.repos import Repo

FOLDER = Path(__file__).with_name("boards")
COMMAND = ".venv/bin/python -m tests.support.stored_board"
_PLACE = "@PLACE@"  # Stands for the folder that holds the home and the repository.


def restore(stored, place):
    """Lay a stored board out under `place`, and return its home."""
    shutil.copytree(stored / "attachments", place / "home" / "kanban" / "attachments")
    with closing(sqlite3.connect(place / "home" / "kanban.db")) as database:
        database.executescript((stored / "board.sql").read_text("utf-8").replace(_PLACE, str(place)))
        database.execute("PRAGMA journal_mode = WAL")
    return place / "home"


def _fill(operator, repo):
    board, local = operator.board, {**SCRIPT, "runtime": "process"}
    coder = {**local, "repo": str(repo.path), "check": "grep two app.txt", "reviewer": "human"}
    operator.configure(local=local, coder=coder, remote={"runtime": "pull"})
    done = operator.add("kanban complete --summary counted --metadata '{\"files\": 42}'", "local", title="done")
    attachments.add(board, done, "notes.txt", b"kept\n", "user")
    comments.add(board, done, "user", "Zählt für ✓")
    operator.add("exit 3", "local", title="gave up")
    operator.add("echo two >> app.txt; echo grown", "coder", title="awaiting review", parents=[done])
    ready = operator.add(lane="remote", title="ready", priority=5, tenant="shop")
    operator.add(lane="local", title="todo", parents=[ready])
    lifecycle.block(board, operator.add(lane="local", title="blocked"), "which colour?")
    lifecycle.archive(board, operator.add(lane="local", title="archived"))
    operator.drain()
    operator.run("claim", operator.add(lane="remote", title="running"))
    tokens.create(board, "remote")
    with board.write():
        receipts.grant(board, ready, "packages.example.com")
        for status in ("triage", "scheduled", "review"):  # Only Hermes gives a card these.
            board.update("tasks", {"id": operator.add(lane=None, title=status)}, status=status)


def store():
    target = FOLDER / f"format-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as scratch, Operator((place := Path(scratch).resolve()) / "home") as operator:
        _fill(operator, Repo(place / "shop", {"app.txt": "one\n"}))
        operator.run("backup", place / "copy.db")
        with closing(sqlite3.connect(place / "copy.db")) as copy:
            text = "\n".join(copy.iterdump()).replace(str(place), _PLACE).replace(f"{socket.gethostname()}:", "host:")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(operator.paths.attachments, target / "attachments")
    (target / "board.sql").write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    store()
