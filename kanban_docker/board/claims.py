"""Active runs: from the claim until the worker is gone."""

import math
import os
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from kanban_docker.board import cards, comments, events, lifecycle, limits, runs, steps, transitions
from kanban_docker.board.cards import Card
from kanban_docker.board.spending import BudgetName, SharedBudgetName
from kanban_docker.board.steps import StepKind
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict, NotFound

StopReason = Literal["timed_out", "superseded", "lingering", "no_model", "over_budget", "disk_full"]
# Why a call to a model failed. These do not pass until a person acts, and would meet each card of the lane.
LaneFault = Literal["bad_key", "no_credit", "no_access", "no_price"]
Outage = Literal["unavailable", "rate_limit"]  # These would too, but pass by themselves.
FaultKind = Literal[Outage, "too_long", "rejected", BudgetName, SharedBudgetName, LaneFault]
# Hermes requeues a running card whose claim has no expiry, or has expired. We renew ours, but `serve` may be down.
_HERMES_LEASE = 24 * 3600
_RENEW_EVERY = 60


class NewRun(NamedTuple):
    """What a claim fixes for the whole of its run; see kd_runs in schema.sql."""

    lane: str
    runtime: str
    spec: str
    workspace: str
    log_offset: int
    time_limit: float | None
    lease: float
    served: bool
    step: StepKind | None = None
    limits: str | None = None


class Claim(NamedTuple):
    run_id: int
    task_id: str
    lane: str
    runtime: str
    step: StepKind | None
    spec: str
    lock: str
    workspace: str
    log_offset: int
    time_limit: float | None
    lease: float
    lease_expires: float
    active: bool
    served: bool
    started_at: float | None
    handle: str | None
    token_id: str | None
    verdict: str | None
    verdict_at: float | None
    stop_reason: StopReason | None
    stop_at: float | None
    trouble: str | None
    fault: FaultKind | None
    revision: str | None
    tree: str | None
    current: bool  # False once anyone has moved, reassigned or deleted the card

    @property
    def is_check(self) -> bool:
        return self.step not in (None, "review")

    @property
    def outgrew_context(self) -> bool:
        """Whether its last call was too long for its model. Its conversation would be again, if it were resumed."""
        return self.fault == "too_long"

    @property
    def deadline(self) -> float:
        return math.inf if self.started_at is None else self.started_at + (self.time_limit or math.inf)


_SELECT = f"""
    SELECT {", ".join(f"kd_runs.{name}" for name in Claim._fields[:-1])},
           iif(step IS 'land',
               status NOT NULL AND run_id IS (SELECT run_id FROM kd_steps WHERE task_id = tasks.id),
               status IS 'running' AND current_run_id IS run_id)
    FROM kd_runs LEFT JOIN tasks ON id = task_id
"""


def active(board: Board) -> list[Claim]:
    return list(map(Claim._make, board.rows(_SELECT + "WHERE active")))


def active_on(board: Board, task_id: str) -> Claim | None:
    return next(map(Claim._make, board.rows(_SELECT + "WHERE active AND task_id = ?", task_id)), None)


def get(board: Board, run_id: int) -> Claim:
    for row in board.rows(_SELECT + "WHERE run_id = ?", run_id):
        return Claim._make(row)
    raise NotFound(f"there is no run {run_id}.")


def new_lock() -> str:
    return f"{os.uname().nodename}:{os.getpid()}:{os.urandom(16).hex()}"


def take(board: Board, task_id: str, new: NewRun, **card_columns: Any) -> Claim:
    """Claim a ready card."""
    with board.write():
        card = cards.get(board, task_id)
        transitions.require(card, "claimed")
        if parents := transitions.open_parents(board, task_id):
            raise Conflict(f"cannot claim {task_id}: it waits for {', '.join(parents[:5])}.")
        claim = _open_run(board, task_id, new)
        expires = math.ceil(claim.lease_expires)
        transitions.move(
            board,
            card,
            "claimed",
            {"lock": claim.lock, "expires": expires, "run_id": claim.run_id},
            run_id=claim.run_id,
            current_run_id=claim.run_id,
            claim_lock=claim.lock,
            claim_expires=_expiry_for_hermes(board, claim),
            last_heartbeat_at=board.now(),
            started_at=card.started_at or board.now(),
            **card_columns,
        )
        return get(board, claim.run_id)


def take_step(board: Board, task_id: str, new: NewRun) -> Claim:
    """Open the run of a step that is due. The card keeps its status: `running`, or `done` during a landing."""
    with board.write():
        claim = _open_run(board, task_id, new)
        board.update("kd_steps", {"task_id": task_id}, run_id=claim.run_id)
        if new.step != "land":
            board.update("tasks", {"id": task_id}, current_run_id=claim.run_id, last_heartbeat_at=board.now())
        events.add(board, task_id, "claimed", {"step": new.step, "lane": new.lane}, claim.run_id)
        return get(board, claim.run_id)


def hold_for_steps(board: Board, card: Card) -> Card:
    """Make a card `running` for its checks and reviews."""
    claim = {"claim_lock": new_lock(), "claim_expires": board.now() + _HERMES_LEASE, "last_heartbeat_at": board.now()}
    return transitions.move(board, card, "review_started", None, run_id=None, completed_at=None, **claim)


def between_steps(board: Board, task_id: str) -> None:
    """Keep the card `running` although its run has ended."""
    board.update("tasks", {"id": task_id}, current_run_id=None, consecutive_failures=0, last_failure_error=None)
    # The run may have been claimed by hand, with a short lease.
    board.update("tasks", {"id": task_id, "status": "running"}, claim_expires=_expiry_for_hermes(board, None))
    board.update("kd_cards", {"task_id": task_id}, deferrals=0)


def _open_run(board: Board, task_id: str, new: NewRun) -> Claim:
    if active_on(board, task_id):
        raise Conflict(f"cannot claim {task_id}: its last worker has not stopped yet. Try again shortly.")
    lock = new_lock()
    run_id = runs.begin(
        board,
        task_id,
        new.lane or None,
        step_key=new.step,
        claim_lock=lock,
        max_runtime_seconds=math.ceil(new.time_limit) if new.time_limit else None,
        last_heartbeat_at=board.now(),
    )
    expires = board.clock() + new.lease
    seen = comments.last_id(board)  # The worker finds these in its context.
    board.insert(
        "kd_runs", run_id=run_id, task_id=task_id, lock=lock, lease_expires=expires, seen_comment=seen, **new._asdict()
    )
    return get(board, run_id)


def amend(board: Board, run_id: int, **columns: Any) -> Claim:
    with board.write():
        board.update("kd_runs", {"run_id": run_id}, **columns)
        return get(board, run_id)


def mark_started(board: Board, claim: Claim, handle: str | None, image_id: str | None, at: float) -> Claim:
    with board.write():
        events.add(board, claim.task_id, "spawned", {"runtime": claim.runtime, "id": handle}, claim.run_id)
        return amend(board, claim.run_id, started_at=at, handle=handle, image_id=image_id)


def require_current(board: Board, run_id: int) -> Claim:
    """The claim, if its worker may still act on the board."""
    claim = get(board, run_id)
    if not claim.current:
        raise lifecycle.superseded(cards.get(board, claim.task_id), run_id)
    if claim.stop_reason == "timed_out":
        raise Conflict(f"run {run_id} is past its time limit and is being stopped. Nothing was changed.")
    return claim


def store_verdict(board: Board, run_id: int, verdict: str) -> None:
    """Keep a run's one verdict. Giving the same one again is harmless."""
    with board.write():
        stored = get(board, run_id)
        if stored.verdict == verdict and (stored.current or not stored.active):
            return
        if require_current(board, run_id).verdict is not None:
            raise Conflict(f"run {run_id} has given its verdict already, and the first one stands.")
        amend(board, run_id, verdict=verdict, verdict_at=board.clock())


def heartbeat(board: Board, task_id: str, note: str | None = None, expected_run_id: int | None = None) -> None:
    """A sign of life from the worker. It renews the lease."""
    with board.write():
        card = lifecycle.current(board, task_id, expected_run_id)
        if card.status != "running":
            raise Conflict(f"cannot record a heartbeat for {task_id}: it is {card.status}, not running.")
        if claim := active_on(board, task_id):
            _renew(board, claim)
        show_alive(board, [task_id])
        payload = {"note": limits.text("note", note, limits.TITLE)} if note else None
        last = board.rows(
            "SELECT kind, created_at, payload FROM task_events WHERE run_id = ? ORDER BY id DESC LIMIT 1",
            card.current_run_id,
        )
        # A worker that beats in a tight loop must not fill the audit trail.
        if not (last and last[0][:2] == ("heartbeat", board.now()) and (last[0][2] or not note)):
            events.add(board, task_id, "heartbeat", payload, card.current_run_id)


def extend(board: Board, claim: Claim) -> None:
    """The lease ran out, but the worker was seen alive."""
    with board.write():
        payload = {"reason": "worker_alive", "id": claim.handle, "claim_expires_now": _renew(board, claim)}
        events.add(board, claim.task_id, "claim_extended", payload, claim.run_id)


def show_alive(board: Board, task_ids: Iterable[str]) -> None:
    """Renew what Hermes looks at: it takes back any card whose heartbeat is old or whose claim has expired."""
    with board.write():
        for task_id in task_ids:
            claim, is_ours = active_on(board, task_id), steps.find(board, task_id) is not None
            renewed = {"claim_expires": _expiry_for_hermes(board, claim)} if claim or is_ours else {}
            board.update("tasks", {"id": task_id, "status": "running"}, last_heartbeat_at=board.now(), **renewed)
            run_id = board.value("SELECT current_run_id FROM tasks WHERE id = ?", task_id)
            board.update("task_runs", {"id": run_id}, last_heartbeat_at=board.now())


_DUE_FOR_RENEWAL = """
    SELECT id FROM (
        SELECT task_id, run_id FROM kd_runs WHERE active AND runtime != 'manual'
        UNION ALL SELECT task_id, NULL FROM kd_steps WHERE kind != 'land'
    ) CROSS JOIN tasks ON id = task_id
    WHERE status = 'running' AND (run_id IS NULL OR run_id = current_run_id)
      AND (claim_expires IS NULL OR abs(?1 - coalesce(last_heartbeat_at, 0)) >= ?2)
"""


def renew_for_hermes(board: Board) -> None:
    """Keep Hermes from taking back the cards that the dispatcher is responsible for.

    That includes those with no live worker: in setup, between steps, or on an engine that does not answer.
    """
    if board.column(_DUE_FOR_RENEWAL, board.now(), _RENEW_EVERY):
        with board.write():
            show_alive(board, board.column(_DUE_FOR_RENEWAL, board.now(), _RENEW_EVERY))


def release(board: Board, run_id: int, exit_code: int | None) -> None:
    """The worker is gone: its card and its slot are free."""
    amend(board, run_id, active=False, exit_code=exit_code)
    board.execute("DELETE FROM kd_calls WHERE run_id = ?", run_id)


def _renew(board: Board, claim: Claim) -> int:
    claim = amend(board, claim.run_id, lease_expires=board.clock() + claim.lease)
    show_alive(board, [claim.task_id])
    return math.ceil(claim.lease_expires)


def _expiry_for_hermes(board: Board, claim: Claim | None) -> int:
    """Hermes may reclaim a claim made by hand, since there may be no dispatcher of ours to do it."""
    if claim and claim.runtime == "manual":
        return math.ceil(claim.lease_expires)
    return board.now() + _HERMES_LEASE


def note_lent(board: Board, folder: str) -> None:
    board.execute("INSERT OR IGNORE INTO kd_lent VALUES (?)", folder)


def lent_folders(board: Board) -> list[str]:
    return board.column("SELECT path FROM kd_lent")
