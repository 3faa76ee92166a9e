"""Asking about cards. Each answer takes in what Hermes and git have changed, and none writes to the board."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from kanban_docker.board import (
    branches,
    cards,
    claims,
    details,
    log_files,
    pull_requests,
    runs,
    spending,
    submissions,
    transitions,
)
from kanban_docker.board.cards import Card
from kanban_docker.board.details import CardDetails
from kanban_docker.board.overview import label
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Stage, Submission
from kanban_docker.errors import NotFound
from kanban_docker.pipeline import latest

_REVIEW_STATES = {"reviewing": "in_review", "awaiting_review": "awaiting_review"}


class Listed(NamedTuple):
    card: Card
    stage: Stage | None
    has_change: bool

    @property
    def label(self) -> str:
        return label(self.card.status, self.stage, self.has_change)

    def to_json(self) -> dict[str, Any]:
        awaits_landing = self.has_change and self.stage in submissions.BEFORE_LANDING and self.card.status == "done"
        return {**self.card.to_json(), "stage": self.stage, "awaiting_landing": awaits_landing}


def show(board: Board, task_id: str) -> CardDetails:
    submission, branch = latest.of_card(board, task_id)
    return details.read(board, task_id)._replace(submission=submission, branch=branch)


def list_cards(board: Board, *, stage: Stage | None = None, **filters: Any) -> Iterator[Listed]:
    """The cards that match, read as they are needed. `filters` are those of `cards.stream`."""
    changed = {task_id: now.submission for task_id, now in latest.changed(board).items() if now.submission}
    if stage:
        stored = set(submissions.ids_at(board, stage)) - set(changed)
        filters["ids"] = stored | {task_id for task_id, now in changed.items() if now.stage == stage}
    for card, stored_stage, has_change in cards.stream(board, **filters):
        if now := changed.get(card.id):
            yield Listed(card, now.stage, now.content.has_change)
        else:
            yield Listed(card, stored_stage, has_change)


def open_submissions(board: Board) -> list[tuple[Card, Submission]]:
    """The work that is on its way: being checked, under review, or waiting to land."""
    changed = {task_id: now.submission for task_id, now in latest.changed(board).items() if now.submission}
    with board.read():
        stored = {
            each.task_id: each for each in (*submissions.under_review(board), *submissions.awaiting_landing(board))
        }
        found = {task_id: each for task_id, each in (stored | changed).items() if each.is_open}
        known = {card.id: card for card in cards.search(board, ids=found)} if found else {}
    return [(known[task_id], submission) for task_id, submission in found.items() if task_id in known]


def review_list(board: Board) -> list[dict[str, Any]]:
    """Cards that await review or landing, as `review list --json` prints them."""
    changed = latest.changed(board)
    listed = []
    for card, submission in open_submissions(board):
        if submission.stage != "checking":
            branch = changed[card.id].branch if card.id in changed else branches.find(board, card.id)
            state = _REVIEW_STATES.get(submission.stage, "ready_to_land")
            if submission.stage == "accepted" and branch and pull_requests.delivers(board, branch):
                state = pull_requests.awaited(board, branch, submission.content.revision)
            facts = {"stage": submission.stage, "state": state, "work": branch.to_json(None) if branch else None}
            listed.append({**card.to_json(), **facts})
    return listed


def stats(board: Board) -> dict[str, Any]:
    """Counts of cards by status and by lane, and of the work on its way by stage."""
    on_its_way = open_submissions(board)
    awaiting = Counter(
        card.assignee or ""
        for card, submission in on_its_way
        if submission.stage == "awaiting_review" and card.status == "blocked"
    )
    by_stage = Counter(submission.stage for _, submission in on_its_way)
    return {
        **cards.stats(board),
        "by_stage": dict(by_stage),
        "blocked_for_review": dict(awaiting),
        **_spending(board),
    }


def _spending(board: Board) -> dict[str, Any]:
    """What agents have spent: by lane, today and in total, and on each of the last seven days."""
    lanes = spending.by_lane(board).items()
    return {
        "tokens": {lane: {span: spent.tokens for span, spent in spans.items()} for lane, spans in lanes},
        "cost_by_lane": {lane: {span: spent._asdict() for span, spent in spans.items()} for lane, spans in lanes},
        "cost_by_day": {day: spent._asdict() for day, spent in spending.by_day(board).items()},
    }


def open_parents(board: Board, task_id: str) -> list[str]:
    """The parents that a card still waits for."""
    return transitions.open_parents(board, task_id)


def has_worker(board: Board, task_id: str) -> bool:
    """Whether a worker that we started for the card has yet to be cleared away."""
    claim = claims.active_on(board, task_id)
    return bool(claim and claim.handle)


def workers_by_lane(board: Board) -> Counter[str]:
    return Counter(claim.lane for claim in claims.active(board))


def output_of_run(board: Board, task_id: str, run_id: int) -> list[log_files.Piece]:
    """The part of a card's log that one run wrote."""
    if run_id not in [run.id for run in runs.of_card(board, task_id)]:
        raise NotFound(f"{task_id} has no run {run_id}. See `kanban-docker runs {task_id}`.")
    with suppress(NotFound):  # A run that Hermes started has no claim of ours.
        if pieces := log_files.CardLog(board.paths.log(task_id)).of_run(claims.get(board, run_id).lock):
            return pieces
    raise NotFound(f"no output is on record for run {run_id}. `kanban-docker log {task_id}` shows all that is kept.")
