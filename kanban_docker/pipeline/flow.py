"""The gates between a worker's verdict and `done`: the lane's check, then each of its reviewers in turn.

Every function here runs inside one write transaction.
"""

import json
from typing import Any, NamedTuple

from kanban_docker.board import attachments, cards, claims, comments, deliveries, endings, events, lifecycle, runs, work
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim, Step
from kanban_docker.board.deliveries import Delivery
from kanban_docker.board.endings import Blocked, Completed, Ending, Failed, Judged, headline
from kanban_docker.board.lifecycle import REVIEW_PREFIX, review_request
from kanban_docker.board.store import Board
from kanban_docker.board.transitions import move, wait_for_parents
from kanban_docker.board.work import Work
from kanban_docker.lanes.loader import unfit_to_review
from kanban_docker.lanes.model import HUMAN, Config
from kanban_docker.lanes.spec import RunSpec

BOARD = "kanban-docker"


class Evidence(NamedTuple):
    """What the board found when it looked at the work itself."""

    revision: str
    facts: dict[str, Any]
    flaws: list[str]


def is_delivery(ending: Ending | Judged, lane: RunSpec, is_code: bool) -> bool:
    if isinstance(ending, Blocked):
        return review_request(ending.reason) is not None
    return isinstance(ending, Completed) and bool(is_code or lane.check or lane.reviewer)


def deliver(board: Board, config: Config, claim: Claim, ending: Completed | Blocked, evidence: Evidence) -> None:
    """Take in the work of a run that has just been let go."""
    files = endings.keep_extras(board, claim, ending)
    said, outcome = (ending.reason, "blocked") if isinstance(ending, Blocked) else (ending.summary, "completed")
    runs.close(board, claim.run_id, outcome, summary=said, metadata=ending.metadata)
    claims.between_steps(board, claim.task_id)
    earlier = deliveries.find(board, claim.task_id)
    delivery = Delivery(
        claim.task_id,
        claim.lane,
        claim.terms,
        evidence.revision,
        summary=review_request(said) if outcome == "blocked" else said,
        metadata=json.dumps(ending.metadata),
        facts=json.dumps({"run_id": claim.run_id, "outcome": outcome, "artifacts": files, "found": evidence.facts}),
        asked=outcome == "blocked",
        failed_checks=earlier.failed_checks if earlier else 0,
        rounds=earlier.rounds if earlier else 0,
    )
    lane = _lane(delivery)
    if evidence.flaws:
        _fail_check(board, config, delivery, " ".join(evidence.flaws))
    elif lane.check and not deliveries.has_passed(board, claim.task_id, evidence.revision, lane.check_key):
        hold(board, delivery, "check")
    else:
        _post_facts(board, delivery)
        go_on(board, config, delivery)


def end_step(board: Board, config: Config, claim: Claim, ending: Ending | Judged) -> None:
    """Act on a check, a review or a landing's check that has just been let go."""
    delivery = deliveries.find(board, claim.task_id)
    assert delivery, "a step is only ever opened for a delivery"
    claims.between_steps(board, claim.task_id)
    if isinstance(ending, Failed):
        runs.close(board, claim.run_id, ending.outcome, error=ending.error)
        events.add(
            board, claim.task_id, "step_failed", {"step": claim.step, "error": headline(ending.error)}, claim.run_id
        )
        return _try_again(board, config, delivery, ending)
    for name, content in ending.files:
        attachments.add(board, claim.task_id, name, content, claim.lane)
    if not isinstance(ending, Judged):
        reason = ending.reason if isinstance(ending, Blocked) else "it gave no judgement"
        runs.close(board, claim.run_id, "blocked", summary=reason)
        comments.add(board, claim.task_id, claim.lane, f"No judgement: {reason}", claim.run_id)
        return _without_judgement(board, delivery, headline(reason))
    good, bad = ("approved", "changes_requested") if claim.step == "review" else ("passed", "failed")
    runs.close(
        board, claim.run_id, good if ending.passed else bad, summary=ending.note or None, metadata=ending.metadata
    )
    if claim.step == "review":
        return _reviewed(board, config, delivery, claim.lane, ending)
    return _checked(board, config, delivery, ending)


def go_on(board: Board, config: Config, delivery: Delivery) -> None:
    """Send the card to its next reviewer, or finish it if there is none."""
    if not (reviewer := next(iter(open_gates(board, delivery)), None)):
        accept(board, delivery)
    elif reviewer == HUMAN:
        _await_person(board, delivery)
    elif problem := unfit_to_review(config, reviewer, runs.workers(board, delivery.task_id)):
        _await_person(board, delivery, problem)
    else:
        hold(board, delivery, "review", reviewer)


def open_gates(board: Board, delivery: Delivery) -> list[str]:
    """The reviewers who have yet to approve this revision, in order."""
    passed, reviewers = deliveries.standing(board, delivery.task_id, delivery.revision), _lane(delivery).reviewer
    if reviewers:
        return [reviewer for reviewer in reviewers if reviewer not in passed]
    return [HUMAN] if delivery.asked and not set(passed) - {"check"} else []


def hold(board: Board, delivery: Delivery, step: Step, reviewer: str | None = None) -> None:
    """Keep the card `running` until the dispatcher has run the step."""
    card = cards.get(board, delivery.task_id)
    if card.status != "running":
        event, lock = "landing" if step == "land" else "review_started", claims.new_lock()
        card = move(board, card, event, {"lane": reviewer}, claim_lock=lock, last_heartbeat_at=board.now())
    cards.set_extras(board, card.id, not_before=0)
    deliveries.store(board, delivery, step=step, reviewer=reviewer, lock=card.claim_lock, tries=0)


def approve(board: Board, delivery: Delivery, gate: str, author: str, note: str | None) -> None:
    deliveries.judge(board, delivery.task_id, delivery.revision, gate, "approved", author, note)
    events.add(board, delivery.task_id, "approved", {"by": author, "revision": delivery.revision})
    comments.add(
        board, delivery.task_id, author, f"Approved {short(delivery.revision)}" + (f": {note}" if note else ".")
    )


def request_changes(board: Board, delivery: Delivery, gate: str, author: str, note: str) -> None:
    deliveries.judge(board, delivery.task_id, delivery.revision, gate, "changes_requested", author, note)
    comments.add(board, delivery.task_id, author, f"Changes requested: {note}")


def send_back(board: Board, delivery: Delivery, cause: str, **counters: int) -> Card:
    """The reason must be in the thread already: that is where the next run reads it."""
    deliveries.store(board, delivery, step=None, accepted=False, **counters)
    card = move(board, cards.get(board, delivery.task_id), "sent_back", {"cause": cause}, completed_at=None)
    return wait_for_parents(board, card)


def send_back_to_merge(board: Board, delivery: Delivery, commits: Work, trouble: str) -> None:
    advice = f"Run `git merge {commits.base}`, mend that, and finish again."
    comments.add(board, delivery.task_id, BOARD, f"{trouble}\n\n{advice}")
    if not commits.unsaved:
        work.amend(board, commits, clone_at=None)  # Only a new clone can be given the new base.
    send_back(board, delivery, headline(trouble))


def accept(board: Board, delivery: Delivery) -> None:
    deliveries.store(board, delivery, step=None, accepted=True, failed_checks=0, rounds=0)
    if cards.get(board, delivery.task_id).status == "done":
        return
    facts = json.loads(delivery.facts or "{}")
    lifecycle.complete(
        board,
        delivery.task_id,
        summary=delivery.summary,
        metadata=json.loads(delivery.metadata or "null"),
        artifacts=facts.get("artifacts", ()),
        handoff_run_id=facts["run_id"] if facts.get("outcome") == "completed" else None,
    )


def short(revision: str) -> str:
    return "the work" if revision.startswith("files-") else revision[:12]


def _lane(delivery: Delivery) -> RunSpec:
    return RunSpec.from_json(delivery.terms)


def _checked(board: Board, config: Config, delivery: Delivery, result: Judged) -> None:
    commits = work.find(board, delivery.task_id)
    revision = (delivery.step == "land" and commits and commits.candidate) or delivery.revision
    deliveries.judge(
        board,
        delivery.task_id,
        revision,
        "check",
        "passed" if result.passed else "failed",
        BOARD,
        result.note,
        _lane(delivery).check_key,
    )
    events.add(board, delivery.task_id, "check_passed" if result.passed else "check_failed", {"revision": revision})
    if delivery.step == "land" and result.passed:
        _end_landing(board, delivery)
    elif delivery.step == "land" and commits:
        send_back_to_merge(board, delivery, commits, f"Merged into {commits.base}, it fails its check: {result.note}")
    elif result.passed:
        _post_facts(board, delivery)
        go_on(board, config, delivery._replace(failed_checks=0))
    else:
        command = " ".join(_lane(delivery).check or ())
        _fail_check(board, config, delivery, f"The check `{command}` failed on {short(revision)}: {result.note}")


def _fail_check(board: Board, config: Config, delivery: Delivery, reason: str) -> None:
    comments.add(board, delivery.task_id, BOARD, reason)
    failed, limit = delivery.failed_checks + 1, config.dispatcher.max_failed_checks
    card = send_back(board, delivery, headline(reason), failed_checks=failed if failed < limit else 0)
    if failed >= limit:
        endings.give_up(board, card, failed, "check_failed", reason)


def _reviewed(board: Board, config: Config, delivery: Delivery, reviewer: str, review: Judged) -> None:
    if review.passed:
        approve(board, delivery, reviewer, reviewer, review.note)
        return go_on(board, config, delivery)
    request_changes(board, delivery, reviewer, reviewer, review.note)
    if (rounds := delivery.rounds + 1) >= config.dispatcher.max_review_rounds:
        return _await_person(
            board, delivery._replace(rounds=0), f"{reviewer} still wants changes after {rounds} rounds"
        )
    send_back(board, delivery, f"{reviewer} requested changes", rounds=rounds)
    return None


def _try_again(board: Board, config: Config, delivery: Delivery, failure: Failed) -> None:
    policy, tries = config.dispatcher.retry_policy, delivery.tries + 1
    if tries >= (policy.failure_limit if failure.counts_as_failure else policy.deferral_limit):
        return _without_judgement(board, delivery, headline(failure.error))
    deliveries.store(board, delivery, tries=tries)
    return cards.set_extras(board, delivery.task_id, not_before=board.clock() + policy.delay(tries))


def _without_judgement(board: Board, delivery: Delivery, cause: str) -> None:
    if delivery.step == "review":
        _await_person(board, delivery, f"{delivery.reviewer} gave no verdict: {cause}")
    elif delivery.step == "land":
        _end_landing(board, delivery)
    else:
        deliveries.store(board, delivery, step=None)
        move(board, cards.get(board, delivery.task_id), "blocked", {"reason": f"its check could not be run: {cause}"})


def _end_landing(board: Board, delivery: Delivery) -> None:
    deliveries.store(board, delivery, step=None)
    move(board, cards.get(board, delivery.task_id), "landing_checked")


def _await_person(board: Board, delivery: Delivery, because: str | None = None) -> None:
    deliveries.store(board, delivery, step=None)
    if (card := cards.get(board, delivery.task_id)).status != "blocked":
        reason = f"{REVIEW_PREFIX} " + ". ".join(filter(None, [because, delivery.summary]) or ["the work is ready"])
        run_id = json.loads(delivery.facts or "{}").get("run_id")
        move(board, card, "blocked", {"reason": reason.strip(), "kind": None}, run_id=run_id, block_kind=None)


def _post_facts(board: Board, delivery: Delivery) -> None:
    found, check = json.loads(delivery.facts or "{}").get("found"), _lane(delivery).check
    if found or check:
        tests = [{"command": check, "passed": True}] if check else []
        comments.add(
            board, delivery.task_id, BOARD, json.dumps({**found, "tests_run": tests}, indent=2, ensure_ascii=False)
        )
