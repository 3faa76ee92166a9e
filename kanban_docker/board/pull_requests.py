"""What the board remembers of each card's pull request. Its address and its commit are with the card's branch."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board


class PullRequest(NamedTuple):
    """See kd_pull_requests in schema.sql. A card that has never had one has no `state`."""

    task_id: str
    state: Literal["open", "merged", "closed"] | None = None
    remote: str | None = None
    base: str | None = None
    submission_id: int | None = None
    stacked_on: str | None = None
    is_approved: bool = False
    stays_draft: bool = False
    rounds: int = 0
    seen: str | None = None
    answered: Sequence[str] = ()


def get(board: Board, task_id: str) -> PullRequest:
    for row in board.rows(f"SELECT {', '.join(PullRequest._fields)} FROM kd_pull_requests WHERE task_id = ?", task_id):
        stored = PullRequest._make(row)
        return stored._replace(answered=tuple(json.loads(str(stored.answered))))
    return PullRequest(task_id)


def delivers(board: Board, branch: Branch) -> bool:
    """Whether a card's work goes by pull request: it has an open one, or its base can be reached no other way."""
    return bool(branch.base_is_remote) or get(board, branch.task_id).state == "open"


def awaited(board: Board, branch: Branch, revision: str) -> Literal["awaiting_merge", "awaiting_pull_request"]:
    """What accepted work that goes by pull request waits for."""
    is_shown = get(board, branch.task_id).state == "open" and branch.pushed_revision == revision
    return "awaiting_merge" if is_shown else "awaiting_pull_request"


def store(board: Board, record: PullRequest) -> None:
    with board.write():
        board.execute("DELETE FROM kd_pull_requests WHERE task_id = ?", record.task_id)
        board.insert("kd_pull_requests", **(record._asdict() | {"answered": json.dumps(record.answered)}))


def amend(board: Board, task_id: str, **changes: Any) -> None:
    with board.write():
        store(board, get(board, task_id)._replace(**changes))


def open_urls(board: Board) -> dict[str, str]:
    """The address of each open pull request, by card. Those of archived cards are left out."""
    sql = """
        SELECT task_id, pr_url FROM kd_pull_requests INDEXED BY kd_pull_requests_open
        CROSS JOIN kd_branches USING (task_id) CROSS JOIN tasks ON id = task_id
        WHERE state = 'open' AND status != 'archived' ORDER BY tasks.rowid
    """
    return dict(board.rows(sql))


def approved_urls(board: Board) -> dict[str, str]:
    """The address of each open pull request that was published as approved, by card, archived or not."""
    sql = """
        SELECT task_id, pr_url FROM kd_pull_requests INDEXED BY kd_pull_requests_open
        CROSS JOIN kd_branches USING (task_id) CROSS JOIN tasks ON id = task_id
        WHERE state = 'open' AND is_approved
    """
    return dict(board.rows(sql))
