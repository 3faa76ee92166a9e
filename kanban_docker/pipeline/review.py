"""What people do with a card that awaits review."""

from dataclasses import replace

from kanban_docker.board import cards, claims, comments, deliveries, lifecycle, limits, runs, work
from kanban_docker.board.cards import Card
from kanban_docker.board.deliveries import Delivery
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict, Forbidden, Invalid
from kanban_docker.lanes.loader import unfit_to_review
from kanban_docker.lanes.model import HUMAN, Config, Lane
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import code, flow


def approve(
    board: Board,
    config: Config,
    task_id: str,
    author: str,
    *,
    note: str | None = None,
    follow_up: str | None = None,
    commit: str | None = None,
) -> tuple[Card, str]:
    """Approve the work as it now is, and return the card and that revision."""
    revision = code.revision(board, cards.get(board, task_id))
    if commit and not revision.startswith(commit.strip().lower()):
        raise Conflict(f"the work is at {revision[:12]}, not {commit}. Look again: `kanban-docker diff {task_id}`.")
    with board.write():
        known, delivery = deliveries.find(board, task_id), _delivery(board, config, task_id, revision, "approve")
        has_moved_on = known and (known.revision, known.terms) != (revision, delivery.terms)
        if author.lower() in runs.workers(board, task_id):
            raise Forbidden(f"lane '{author}' worked on {task_id}, so it cannot approve it. Someone else must.")
        gates, is_done = flow.open_gates(board, delivery), cards.get(board, task_id).status == "done"
        flow.approve(board, delivery, HUMAN, author, note)
        # A person stands in for a reviewer that handed this work over, and has the last word on a finished card.
        for gate in set(gates if is_done else [] if has_moved_on else gates[:1]) - {HUMAN}:
            deliveries.judge(board, task_id, revision, gate, "approved", author, note)
        if follow_up is None:
            flow.go_on(board, config, delivery)
        else:
            comments.add(board, task_id, author, f"Follow-up: {limits.required('follow-up', follow_up)}")
            flow.send_back(board, delivery, "approved, with a follow-up", rounds=0)
        return cards.get(board, task_id), revision


def request_changes(board: Board, config: Config, task_id: str, author: str, reason: str) -> Card:
    revision = code.revision(board, cards.get(board, task_id))
    with board.write():
        delivery = _delivery(board, config, task_id, revision, "request changes to")
        flow.request_changes(board, delivery, HUMAN, author, limits.required("reason", reason))
        return flow.send_back(board, delivery, f"{author} requested changes", rounds=0)


def ask_lane(board: Board, config: Config, task_id: str, lane: str | None) -> None:
    """Have a reviewer container look at a card that awaits review."""
    revision = code.revision(board, cards.get(board, task_id))
    with board.write():
        delivery = _delivery(board, config, task_id, revision, "review")
        if cards.get(board, task_id).status == "done":
            raise Conflict(
                f"cannot review {task_id}: it is done, and a reviewer lane takes only cards that await review. "
                'To have the next ones wait, set reviewer = "human" on its lane.'
            )
        lanes = [gate for gate in flow.open_gates(board, delivery) if gate != HUMAN]
        if not (reviewer := cards.assignee_name(lane) or next(iter(lanes), None)):
            raise Invalid(f"{task_id} has no reviewer lane left to run. Name one with --lane.")
        if problem := unfit_to_review(config, reviewer, runs.workers(board, task_id)):
            raise Invalid(problem)
        flow.hold(board, delivery, "review", reviewer)


def _delivery(board: Board, config: Config, task_id: str, revision: str, verb: str) -> Delivery:
    card, commits = cards.get(board, task_id), work.find(board, task_id)
    if commits and commits.landed and card.status == "done":
        raise Conflict(f"cannot {verb} {task_id}: it has landed. Make a new card for more work.")
    is_queued = not claims.active_on(board, task_id) and any(
        due.step == "review" for due in deliveries.under_way(board, task_id)
    )
    if not (lifecycle.awaits_review(board, card) or card.status == "done" or is_queued):
        raise Conflict(f"cannot {verb} {task_id}: it is not awaiting review. See `kanban-docker why {task_id}`.")
    if claims.active_on(board, task_id):
        raise Conflict(f"cannot {verb} {task_id}: its last run has not been collected. Run `kanban-docker dispatch`.")
    if known := deliveries.find(board, task_id):
        terms = _with_new_reviewers(known.terms, config.lanes.get(known.lane))
        return known._replace(revision=revision, terms=terms, accepted=known.accepted and known.revision == revision)
    # A person or Hermes blocked or finished it, so nothing was handed in to us.
    terms = config.lanes.get(card.assignee or "", Lane(runtime="pull")).spec.to_json()
    summary = lifecycle.review_request(lifecycle.block_reason(board, card))
    return Delivery(task_id, card.assignee or "", terms, revision, summary, asked=True)


def _with_new_reviewers(terms: str, lane: Lane | None) -> str:
    """One that the lane has gained while the card waited judges it too."""
    then = RunSpec.from_json(terms)
    added = [name for name in (lane.reviewer if lane else ()) if name not in then.reviewer]
    return replace(then, reviewer=[*added, *then.reviewer]).to_json() if added else terms
