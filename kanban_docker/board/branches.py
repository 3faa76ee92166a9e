"""Code cards' branches, and the bases that they start from and land on."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict


class Base(NamedTuple):
    repo: str
    name: str


class Branch(NamedTuple):
    """See kd_branches in schema.sql."""

    task_id: str
    repo: str
    base: str
    name: str
    base_commit: str | None
    start: str
    head: str
    tree: str | None = None
    has_change: bool = False
    parents: Mapping[str, str] = {}
    tip: str | None = None
    has_edits: bool = False
    clone_at: str | None = None
    clone_on_host: bool = False
    unsaved: bool = False
    pushed: str | None = None
    pushed_revision: str | None = None
    pr_url: str | None = None
    base_is_remote: bool = False

    @property
    def target(self) -> Base:
        return Base(self.repo, self.base)

    def to_json(self, landed: str | None) -> dict[str, Any]:
        places = {"repo": self.repo, "base": self.base, "branch": self.name}
        return {**places, "start": self.start, "landed": landed, "pr_url": self.pr_url, "commit": self.head}


def _select(board: Board, condition: str, *bindings: Any) -> list[Branch]:
    rows = board.rows(f"SELECT {', '.join(Branch._fields)} FROM kd_branches WHERE {condition}", *bindings)
    return [branch._replace(parents=json.loads(str(branch.parents))) for branch in map(Branch._make, rows)]


def find(board: Board, task_id: str) -> Branch | None:
    return next(iter(_select(board, "task_id = ?", task_id)), None)


def of_cards(board: Board, task_ids: list[str]) -> dict[str, Branch]:
    found = _select(board, "task_id IN (SELECT value FROM json_each(?))", json.dumps(task_ids))
    return {branch.task_id: branch for branch in found}


def outside_store(board: Board) -> list[Branch]:
    """Branches from format 1, whose commits are still only in the user's repository."""
    return _select(board, "base_commit IS NULL")


def add(board: Board, branch: Branch) -> Branch:
    with board.write():
        board.insert("kd_branches", **(branch._asdict() | {"parents": json.dumps(branch.parents)}))
        board.update("tasks", {"id": branch.task_id}, branch_name=branch.name)
        add_base(board, branch.target, branch.base_commit)
    return branch


def amend(board: Board, branch: Branch, **changes: Any) -> Branch:
    columns = {name: json.dumps(value) if name == "parents" else value for name, value in changes.items()}
    with board.write():
        board.update("kd_branches", {"task_id": branch.task_id}, **columns)
    return branch._replace(**changes)


def replace(board: Board, before: Branch, after: Branch) -> Branch:
    """Write what differs between two versions of a branch, unless its commits or its clone have changed since."""
    changes = {name: value for name, value in after._asdict().items() if value != getattr(before, name)}
    with board.write():
        stored = find(board, before.task_id)
        if not stored or any(
            getattr(stored, name) != getattr(before, name) for name in ("head", "clone_at", "unsaved")
        ):
            raise Conflict(f"the work of {before.task_id} has just changed. Try again.")
        return amend(board, stored, **changes) if changes else stored


def forget(board: Board, task_id: str) -> None:
    """Drop the branch of a card that has been deleted."""
    with board.write():
        board.execute("DELETE FROM kd_branches WHERE task_id = ? AND task_id NOT IN (SELECT id FROM tasks)", task_id)


def add_base(board: Board, base: Base, tip: str | None) -> None:
    board.execute("INSERT OR IGNORE INTO kd_bases (repo, name, tip) VALUES (?, ?, ?)", *base, tip)


def forget_unused_bases(board: Board) -> None:
    board.execute("DELETE FROM kd_bases WHERE (repo, name) NOT IN (SELECT repo, base FROM kd_branches)")


def base_tips(board: Board) -> dict[Base, str | None]:
    """Where each base was when its cards were last compared with it."""
    return {Base(repo, name): tip for repo, name, tip in board.rows("SELECT repo, name, tip FROM kd_bases")}


def set_base_tip(board: Board, base: Base, tip: str) -> None:
    board.execute("UPDATE kd_bases SET tip = ?, changes = changes + 1 WHERE repo = ? AND name = ?", tip, *base)


def base_changes(board: Board) -> dict[Base, int]:
    """For each base, a number that goes up whenever one of its cards has news."""
    return {Base(repo, name): count for repo, name, count in board.rows("SELECT repo, name, changes FROM kd_bases")}


def note_news(board: Board, task_id: str) -> None:
    own = "(repo, name) = (SELECT repo, base FROM kd_branches WHERE task_id = ?)"
    board.execute(f"UPDATE kd_bases SET changes = changes + 1 WHERE {own}", task_id)
