"""What the end of a run does to its card: finish, block, retry after a wait, or give up."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from kanban_docker.board import attachments, cards, claims, comments, lifecycle, runs
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.board.transitions import move

LONGEST_BACKOFF = 300.0


class Completed(NamedTuple):
    summary: str | None = None
    metadata: dict[str, Any] | None = None
    files: Sequence[tuple[str, bytes]] = ()


class Blocked(NamedTuple):
    reason: str
    kind: lifecycle.BlockKind | None = None
    metadata: dict[str, Any] | None = None
    comment: str | None = None
    files: Sequence[tuple[str, bytes]] = ()


class Failed(NamedTuple):
    outcome: Literal["crashed", "timed_out", "spawn_failed", "rate_limited", "reclaimed"]
    error: str
    counts_as_failure: bool = True  # False when the card is not at fault
    waits_for_lane: bool = False  # Its lane is paused, which bounds the tries, so this is not even a deferral.


class Judged(NamedTuple):
    """How a check or a review ends when it has reached a judgement."""

    passed: bool
    note: str
    metadata: dict[str, Any] | None = None
    files: Sequence[tuple[str, bytes]] = ()


Ending = Completed | Blocked | Failed


class RetryPolicy(NamedTuple):
    failure_limit: int
    deferral_limit: int
    retry_delay: float

    def delay(self, attempt: int) -> float:
        doubled = self.retry_delay * 2.0 ** min(attempt - 1, 32)
        return min(doubled, max(LONGEST_BACKOFF, self.retry_delay))


def finish(board: Board, run_id: int, ending: Ending, exit_code: int | None, policy: RetryPolicy) -> Card | None:
    """Record that a run's worker is gone. Return the card, unless the run had been superseded."""
    with board.write():
        if not (claim := release(board, run_id, exit_code)):
            return None
        if isinstance(ending, Failed):
            return _fail(board, claim, ending, policy)
        stored = store_comment_and_files(board, claim, ending)
        if isinstance(ending, Blocked):
            return _block(board, claim, ending, policy)
        return lifecycle.complete(
            board, claim.task_id, summary=ending.summary, metadata=ending.metadata, artifacts=stored
        )


def release(board: Board, run_id: int, exit_code: int | None) -> Claim | None:
    """Free the run's slot. Return its claim if it is still the run that decides where the card goes."""
    if not (claim := claims.get(board, run_id)).active:
        return None
    claims.release(board, run_id, exit_code)
    if not claim.current:
        runs.close(board, run_id, "reclaimed", error="the card was moved during this run")
    return claim if claim.current else None


def store_comment_and_files(board: Board, claim: Claim, ending: Completed | Blocked) -> list[str]:
    """Store the comment and the files that came with a verdict, and return where the files are."""
    if isinstance(ending, Blocked) and ending.comment:
        comments.add(board, claim.task_id, claim.lane, ending.comment, claim.run_id)
    return [attachments.add(board, claim.task_id, *file, claim.lane).stored_path for file in ending.files]


def _block(board: Board, claim: Claim, ending: Blocked, policy: RetryPolicy) -> Card:
    card = lifecycle.block(
        board, claim.task_id, ending.reason, kind=ending.kind, metadata=ending.metadata, expected_run_id=claim.run_id
    )
    if card.status == "blocked":
        return card
    if card.status == "ready":
        cause = f"it waits for a dependency but has no open parent: {ending.reason}"
        return _defer(board, card, claim, "blocked", cause, policy)
    # A card that keeps making itself new parents has no other bound.
    cards.set_extras(board, card.id, deferrals=(waits := cards.extras(board, card.id).deferrals + 1))
    if waits < policy.deferral_limit:
        return card
    return give_up(board, card, waits, "blocked", f"it keeps waiting for new cards: {ending.reason}", claim.run_id)


def _fail(board: Board, claim: Claim, ending: Failed, policy: RetryPolicy) -> Card:
    card = cards.get(board, claim.task_id)
    failures = card.consecutive_failures + ending.counts_as_failure
    cause = headline(ending.error)
    runs.close(board, claim.run_id, ending.outcome, error=ending.error)
    card = move(
        board,
        card,
        ending.outcome,
        {"error": cause, "failures": failures, "counted": ending.counts_as_failure},
        run_id=claim.run_id,
        consecutive_failures=failures,
        last_failure_error=ending.error[:500] if ending.counts_as_failure else card.last_failure_error,
    )
    if ending.waits_for_lane:
        return card
    if not ending.counts_as_failure:
        return _defer(board, card, claim, ending.outcome, cause, policy)
    limit = card.max_retries or policy.failure_limit
    return _retry(board, card, claim, ending.outcome, cause, failures, limit, policy)


def _defer(board: Board, card: Card, claim: Claim, outcome: str, cause: str, policy: RetryPolicy) -> Card:
    """Endings that count as no failure have a bound of their own."""
    deferrals = cards.extras(board, card.id).deferrals + 1
    cards.set_extras(board, card.id, deferrals=deferrals)
    return _retry(board, card, claim, outcome, cause, deferrals, policy.deferral_limit, policy)


def _retry(
    board: Board, card: Card, claim: Claim, outcome: str, cause: str, tries: int, limit: int, policy: RetryPolicy
) -> Card:
    if tries < limit:
        cards.set_extras(board, card.id, not_before=board.clock() + policy.delay(tries))
        return card
    return give_up(board, card, tries, outcome, cause, claim.run_id)


def give_up(board: Board, card: Card, tries: int, outcome: str, cause: str, run_id: int | None = None) -> Card:
    payload = {
        "reason": f"gave up after {tries} {'try' if tries == 1 else 'tries'}: {headline(cause)}",
        "error": headline(cause),
        "failures": tries,
        "trigger_outcome": outcome,
    }
    return move(board, card, "gave_up", payload, run_id=run_id)


def headline(text: str) -> str:
    return text.strip().partition("\n")[0][:500]
