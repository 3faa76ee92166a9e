"""What a worker has handed in, and what checks and reviewers have said of it."""

from typing import Any, Literal, NamedTuple

from kanban_docker.board.claims import Step
from kanban_docker.board.store import Board

Judgement = Literal["passed", "failed", "approved", "changes_requested"]


class Delivery(NamedTuple):
    """See kd_deliveries in schema.sql."""

    task_id: str
    lane: str
    terms: str
    revision: str
    summary: str | None = None
    metadata: str | None = None
    facts: str | None = None
    asked: bool = False
    step: Step | None = None
    reviewer: str | None = None
    lock: str | None = None
    tries: int = 0
    failed_checks: int = 0
    rounds: int = 0
    accepted: bool = False


class Finding(NamedTuple):
    revision: str
    gate: str  # "check", or an entry of the lane's `reviewer`
    judgement: Judgement
    author: str
    note: str | None
    basis: str | None
    created_at: int


_COLUMNS = ", ".join(f"kd_deliveries.{name}" for name in Delivery._fields)
# Any move of the card, by us or by Hermes, clears its lock and so cancels the step.
_UNDER_WAY = f"""
    SELECT {_COLUMNS} FROM kd_deliveries INDEXED BY kd_deliveries_due CROSS JOIN tasks ON id = task_id
    WHERE step IS NOT NULL AND status = 'running' AND claim_lock = lock
"""


def find(board: Board, task_id: str) -> Delivery | None:
    return next(
        map(Delivery._make, board.rows(f"SELECT {_COLUMNS} FROM kd_deliveries WHERE task_id = ?", task_id)), None
    )


def under_way(board: Board, task_id: str | None = None) -> list[Delivery]:
    """Deliveries whose card is held for a step, whether or not that has started."""
    sql = f"{_UNDER_WAY} AND {'task_id = ?' if task_id else '? IS NULL'} ORDER BY priority DESC, created_at"
    return list(map(Delivery._make, board.rows(sql, task_id)))


def store(board: Board, delivery: Delivery, **changes: Any) -> Delivery:
    delivery = delivery._replace(**changes)
    marks = ", ".join("?" * len(delivery))
    board.execute(f"INSERT OR REPLACE INTO kd_deliveries ({', '.join(Delivery._fields)}) VALUES ({marks})", *delivery)
    accepted_head = delivery.revision if delivery.accepted else None
    board.update("kd_work", {"task_id": delivery.task_id}, accepted_head=accepted_head)
    return delivery


def judge(
    board: Board,
    task_id: str,
    revision: str,
    gate: str,
    judgement: Judgement,
    author: str,
    note: str | None,
    basis: str | None = None,
) -> None:
    board.insert(
        "kd_findings", task_id=task_id, **Finding(revision, gate, judgement, author, note, basis, board.now())._asdict()
    )


def findings(board: Board, task_id: str) -> list[Finding]:
    sql = f"SELECT {', '.join(Finding._fields)} FROM kd_findings WHERE task_id = ? ORDER BY id"
    return list(map(Finding._make, board.rows(sql, task_id)))


def standing(board: Board, task_id: str, revision: str) -> dict[str, Finding]:
    """The gates that a revision has passed. A request for changes voids every approval before it."""
    passed: dict[str, Finding] = {}
    for finding in findings(board, task_id):
        if finding.judgement == "changes_requested":
            passed = {gate: earlier for gate, earlier in passed.items() if earlier.judgement == "passed"}
        elif finding.revision == revision and finding.judgement == "failed":
            passed.pop(finding.gate, None)
        elif finding.revision == revision:
            passed[finding.gate] = finding
    return passed


def has_passed(board: Board, task_id: str, revision: str, basis: str) -> bool:
    """Whether this very check has passed on this revision."""
    check = standing(board, task_id, revision).get("check")
    return check is not None and check.basis == basis
