"""Making cards."""

import json
import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from kanban_docker.board import cards, events, limits, transitions
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid, TooLarge


class NewCard(NamedTuple):
    title: str
    body: str | None = None
    assignee: str | None = None
    parents: Sequence[str] = ()
    priority: int = 0
    tenant: str | None = None
    idempotency_key: str | None = None
    max_runtime: float | None = None
    max_retries: int | None = None
    skills: Sequence[str] = ()
    workspace_kind: str | None = None  # None leaves it to the lane.
    workspace_path: str | None = None  # Trusted from here on, so only an operator may give one.
    branch: str | None = None
    base: str | None = None
    created_by: str = "user"
    blocked: bool = False


def with_key(board: Board, idempotency_key: str | None) -> Card | None:
    clause = "WHERE idempotency_key = ? AND +status != 'archived' ORDER BY created_at DESC LIMIT 1"
    return next(iter(cards.select(board, clause, idempotency_key)), None) if idempotency_key else None


def ever_made(board: Board, words: Sequence[str]) -> dict[str, tuple[str, Card]]:
    """For each word, the newest card whose idempotency key has that as its first word, with the whole key.

    An archived card counts, unless it was archived without being done.
    """
    sql = f"""
        SELECT word, idempotency_key, {cards.COLUMNS} FROM (SELECT value AS word FROM json_each(?))
        CROSS JOIN tasks ON idempotency_key >= word AND idempotency_key < word || '!'
        WHERE +status != 'archived' OR completed_at IS NOT NULL ORDER BY created_at, tasks.rowid
    """
    return {row[0]: (row[1], Card._make(row[2:])) for row in board.rows(sql, json.dumps(words))}


def create(board: Board, new: NewCard) -> Card:
    """Store a card, or return the live one that has its idempotency key."""
    parents = list(dict.fromkeys(new.parents))
    if len(parents) > limits.PARENTS:
        raise TooLarge(f"a card may have {limits.PARENTS:,} parents. Gather them under cards in between.")
    columns = _checked_columns(new)
    with board.write():
        if existing := with_key(board, new.idempotency_key):
            return existing
        task_id = _unused_id(board)
        if new.workspace_kind == "scratch":  # Having a path marks it as chosen, so a lane's repo does not apply.
            columns["workspace_path"] = str(board.paths.workspaces / task_id)
        for parent in parents:
            board.insert("task_links", parent_id=cards.get(board, parent).id, child_id=task_id)
        status = "todo" if not new.blocked and transitions.open_parents(board, task_id) else "ready"
        board.insert("tasks", id=task_id, status=status, created_at=board.now(), **columns)
        facts = {"assignee": columns["assignee"], "status": status, "parents": parents, "tenant": new.tenant}
        events.add(board, task_id, "created", facts)
        if new.workspace_path or new.branch:
            cards.set_extras(board, task_id, trusted_path=new.workspace_path, trusted_branch=new.branch, base=new.base)
        card = cards.get(board, task_id)
        if new.blocked:
            return transitions.move(board, card, "blocked", {"reason": "created as blocked", "held_by": new.created_by})
        return card


def _checked_columns(new: NewCard) -> dict[str, object]:
    if new.max_runtime is not None and new.max_runtime <= 0:
        raise Invalid("the time limit must be above zero. Leave it out to have none.")
    if new.max_retries is not None and new.max_retries < 1:
        raise Invalid("max-retries must be 1 or more; 1 blocks the card at its first failure.")
    skills = [skill for skill in dict.fromkeys(limits.name("skill", name) for name in new.skills) if skill]
    key = new.idempotency_key
    return {
        "title": limits.required("title", new.title, limits.TITLE),
        "body": limits.text("body", new.body, limits.BODY) if new.body else new.body,
        "assignee": limits.name("assignee", cards.assignee_name(new.assignee)),
        "priority": new.priority,
        "tenant": limits.name("tenant", new.tenant),
        "idempotency_key": limits.text("idempotency key", key, limits.TITLE) if key else key,
        "max_runtime_seconds": math.ceil(new.max_runtime) if new.max_runtime else None,
        "max_retries": new.max_retries,
        "skills": json.dumps(skills) if skills else None,
        "workspace_kind": new.workspace_kind or "scratch",
        "workspace_path": new.workspace_path,
        "branch_name": limits.name("branch", new.branch),
        "created_by": limits.name("author", new.created_by),
    }


def edit(board: Board, task_id: str, author: str, changes: dict[str, Any]) -> None:
    """Change fields of a card. They have the names and limits of NewCard's."""
    names = {"max_runtime": "max_runtime_seconds"}
    checked = _checked_columns(NewCard(**{"title": cards.get(board, task_id).title or "-", **changes}))
    board.update(
        "tasks", {"id": task_id}, **{column: checked[column] for column in (names.get(name, name) for name in changes)}
    )
    events.add(board, task_id, "edited", {"fields": list(changes), "by": author})


def _unused_id(board: Board) -> str:
    while cards.find(board, task_id := f"t_{os.urandom(4).hex()}"):
        pass
    return task_id
