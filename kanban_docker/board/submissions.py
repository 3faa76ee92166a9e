"""Each round of work that a card has handed in, and what checks and reviewers have said of it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from kanban_docker.board.store import Board

HUMAN = "human"

Stage = Literal[
    "checking", "reviewing", "awaiting_review", "accepted", "queued", "landing", "landed", "rejected", "superseded"
]
BEFORE_LANDING = ("accepted", "queued", "landing")
Hold = Literal["gave_up", "failing_base", "no_check", "pull_request"]


class Content(NamedTuple):
    """What was handed in. For a code card, it is the change from `start` to `revision`."""

    revision: str = ""
    tree: str | None = None
    base_commit: str | None = None
    start: str | None = None
    has_change: bool = False
    parents: Mapping[str, str] = {}


class Submission(NamedTuple):
    """See kd_submissions in schema.sql."""

    task_id: str
    id: int | None = None  # None until it is stored
    stage: Stage = "superseded"
    reason: str | None = None
    lane: str = ""
    spec: str = "{}"
    run_id: int | None = None
    summary: str | None = None
    metadata: dict[str, Any] | None = None
    artifacts: Sequence[str] = ()
    needs_check: bool = False
    asks_review: bool = False
    is_edited: bool = False
    reviewers: Sequence[str] = ()
    approvals: Sequence[tuple[str, str]] = ()
    reviewer: str | None = None
    failed_checks: int = 0
    failed_landings: int = 0
    rounds: int = 0
    failing_base: str | None = None
    hold: Hold | None = None
    position: int | None = None
    message: str | None = None
    landed: str | None = None
    was_undone: bool = False
    content: Content = Content()

    @property
    def is_accepted(self) -> bool:
        """Whether it has every approval that it needs."""
        return self.stage in ("accepted", "queued", "landing", "landed")

    @property
    def awaits_landing(self) -> bool:
        return self.stage in BEFORE_LANDING and self.content.has_change

    @property
    def is_open(self) -> bool:
        """Whether it is still on its way."""
        return self.stage in ("checking", "reviewing", "awaiting_review") or self.awaits_landing


class Judgement(NamedTuple):
    revision: str
    gate: str  # "check", or an entry of the lane's `reviewer`
    judgement: Literal["passed", "failed", "approved", "changes_requested"]
    author: str
    note: str | None
    basis: str | None = None  # Of a check: its key
    created_at: int = 0
    submission_id: int | None = None


_COLUMNS = (*Submission._fields[:-1], *Content._fields)
_JSON_COLUMNS = ("metadata", "artifacts", "reviewers", "approvals", "parents")
_SELECT = f"""
    SELECT {", ".join(f"kd_submissions.{name}" for name in _COLUMNS)}
    FROM kd_submissions CROSS JOIN tasks ON tasks.id = task_id
"""
AWAITS_LANDING = "is_latest AND stage IN ('accepted', 'queued', 'landing') AND has_change = 1 AND +status = 'done'"
_UNDER_REVIEW = "is_latest AND stage IN ('checking', 'reviewing', 'awaiting_review')"


def _select(board: Board, clause: str, *bindings: Any) -> list[Submission]:
    return [_decode(dict(zip(_COLUMNS, row, strict=True))) for row in board.rows(f"{_SELECT} {clause}", *bindings)]


def _decode(row: dict[str, Any]) -> Submission:
    row |= {name: json.loads(row[name] or "null") for name in _JSON_COLUMNS}
    row |= {name: tuple(row[name]) for name in ("artifacts", "reviewers")}
    row |= {"approvals": tuple(map(tuple, row["approvals"])), "has_change": bool(row["has_change"])}
    content = Content(*(row.pop(name) for name in Content._fields))
    return Submission(**row, content=content)


def latest(board: Board, task_id: str) -> Submission | None:
    return next(iter(_select(board, "WHERE task_id = ? AND is_latest", task_id)), None)


def of_card(board: Board, task_id: str) -> list[Submission]:
    return _select(board, "WHERE task_id = ? ORDER BY kd_submissions.id", task_id)


def under_review(board: Board) -> list[Submission]:
    """Those that a check, a reviewer lane or a person has yet to judge."""
    return _select(board, f"WHERE {_UNDER_REVIEW} ORDER BY +kd_submissions.id")


def awaiting_landing(board: Board) -> list[Submission]:
    """In the order in which their cards were made, so that a plan lands in its own order whichever card ended first."""
    return _select(board, f"WHERE {AWAITS_LANDING} ORDER BY +tasks.rowid")


def with_position(board: Board) -> list[Submission]:
    """Those in a landing queue, and those that keep their place in one while their worker resolves a conflict."""
    return _select(board, "WHERE is_latest AND position IS NOT NULL ORDER BY position")


def next_position(board: Board) -> int:
    sql = "SELECT max(position) FROM kd_submissions WHERE is_latest AND position IS NOT NULL"
    return int(board.value(sql) or 0) + 1


def on_failing_base(board: Board) -> list[Submission]:
    return _select(board, "WHERE is_latest AND failing_base IS NOT NULL ORDER BY +kd_submissions.id")


def stacked(board: Board) -> list[Submission]:
    """Those of stacked cards that wait for a person or for their landing."""
    waits = "is_latest AND stage IN ('awaiting_review', 'accepted', 'queued') AND has_change = 1"
    is_stacked = "EXISTS (SELECT 1 FROM kd_stacks WHERE kd_stacks.task_id = tasks.id)"
    return _select(board, f"WHERE {waits} AND {is_stacked} AND status != 'archived' ORDER BY +kd_submissions.id")


def any_wait_on_a_base(board: Board) -> bool:
    """Whether any card's stage could change because of something done in git."""
    sql = """
        SELECT EXISTS (SELECT 1 FROM kd_submissions WHERE is_latest AND failing_base IS NOT NULL) OR EXISTS (
            SELECT 1 FROM kd_submissions
            WHERE is_latest AND stage IN ('awaiting_review', 'accepted', 'queued', 'landing') AND has_change = 1
        )
    """
    return bool(board.value(sql))


def any_depend_on_others(board: Board) -> bool:
    """Whether any card may be queued, on a failing base, or stacked."""
    sql = """
        SELECT EXISTS (SELECT 1 FROM kd_submissions WHERE is_latest AND position IS NOT NULL)
            OR EXISTS (SELECT 1 FROM kd_submissions WHERE is_latest AND failing_base IS NOT NULL)
            OR EXISTS (SELECT 1 FROM kd_stacks)
    """
    return bool(board.value(sql))


def landed_as(board: Board, commits: Sequence[str]) -> list[Submission]:
    clause = "WHERE is_latest AND landed IS NOT NULL AND landed IN (SELECT value FROM json_each(?))"
    return _select(board, clause, json.dumps(commits))


def ids_at(board: Board, stage: Stage) -> list[str]:
    return board.column("SELECT task_id FROM kd_submissions WHERE is_latest AND stage = ?", stage)


def store(board: Board, submission: Submission) -> Submission:
    """Write a submission. One with no id becomes its card's latest."""
    row = {**submission._asdict(), **submission.content._asdict()}
    del row["content"], row["id"]
    row |= {name: json.dumps(row[name]) for name in _JSON_COLUMNS}
    board.execute(
        "INSERT INTO kd_blocks VALUES (?1, NULL, ?2) ON CONFLICT DO UPDATE SET awaits_review = ?2",
        submission.task_id,
        submission.stage == "awaiting_review",
    )
    if submission.id is not None:
        board.update("kd_submissions", {"id": submission.id}, **row)
        return submission
    board.update("kd_submissions", {"task_id": submission.task_id, "is_latest": 1}, is_latest=0)
    return submission._replace(id=board.insert("kd_submissions", **row))


def add_judgement(board: Board, task_id: str, judgement: Judgement) -> None:
    """Record what was said of the card's latest submission."""
    judged = board.value("SELECT id FROM kd_submissions WHERE task_id = ? AND is_latest", task_id)
    judgement = judgement._replace(created_at=board.now(), submission_id=judged)
    board.insert("kd_judgements", task_id=task_id, **judgement._asdict())


def judgements(board: Board, task_id: str) -> list[Judgement]:
    sql = f"SELECT {', '.join(Judgement._fields)} FROM kd_judgements WHERE task_id = ? ORDER BY id"
    return list(map(Judgement._make, board.rows(sql, task_id)))


def last_check(board: Board, task_id: str, revision: str) -> Judgement | None:
    found = [each for each in judgements(board, task_id) if (each.gate, each.revision) == ("check", revision)]
    return found[-1] if found else None
