"""Everything about one card, read at one moment."""

from typing import Any, NamedTuple

from kanban_docker.board import attachments, branches, cards, comments, events, links, overview, runs, submissions
from kanban_docker.board.attachments import Attachment
from kanban_docker.board.branches import Branch
from kanban_docker.board.cards import Card
from kanban_docker.board.comments import Comment
from kanban_docker.board.events import Event
from kanban_docker.board.runs import Run
from kanban_docker.board.spending import Spent
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Judgement, Stage, Submission


class CardDetails(NamedTuple):
    card: Card
    parents: list[str]
    children: list[str]
    comments: list[Comment]
    events: list[Event]
    runs: list[Run]
    attachments: list[Attachment]
    branch: Branch | None
    submission: Submission | None  # The latest
    judgements: list[Judgement]
    made: list[Card]  # The cards that its workers made, but for archived ones

    @property
    def stage(self) -> Stage | None:
        return self.submission.stage if self.submission else None

    @property
    def label(self) -> str:
        return overview.label(
            self.card.status, self.stage, bool(self.submission and self.submission.content.has_change)
        )

    @property
    def awaiting_review(self) -> bool:
        return self.stage == "awaiting_review"

    @property
    def awaiting_landing(self) -> bool:
        return bool(self.submission and self.submission.awaits_landing and self.card.status == "done")

    @property
    def landed(self) -> str | None:
        return self.submission.landed if self.submission else None

    @property
    def spent(self) -> Spent:
        return Spent.total(run.spent for run in self.runs)

    @property
    def latest_summary(self) -> str | None:
        return next((run.summary for run in reversed(self.runs) if run.summary), None)

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.card.to_json(),
            "stage": self.stage,
            "awaiting_review": self.awaiting_review,
            "awaiting_landing": self.awaiting_landing,
            "work": self.branch and self.branch.to_json(self.landed),
            "reviews": [judgement._asdict() for judgement in self.judgements],
            **self.spent._asdict(),
            "latest_summary": self.latest_summary,
            "parents": self.parents,
            "children": self.children,
            "made": [card.to_json() for card in self.made],
            "comments": [comment._asdict() for comment in self.comments],
            "events": [event._asdict() for event in self.events],
            "runs": [run._asdict() for run in self.runs],
            "attachments": [attachment._asdict() for attachment in self.attachments],
        }


class Handoff(NamedTuple):
    """What a parent passes to its children."""

    card: Card
    summary: str | None
    metadata: Any
    attachments: list[Attachment]


def read(board: Board, task_id: str) -> CardDetails:
    with board.read():
        return CardDetails(
            cards.get(board, task_id),
            links.parents(board, task_id),
            links.children(board, task_id),
            comments.of_card(board, task_id),
            events.of_card(board, task_id),
            runs.of_card(board, task_id),
            attachments.of_card(board, task_id),
            branches.find(board, task_id),
            submissions.latest(board, task_id),
            submissions.judgements(board, task_id),
            [card for card in cards.made_by(board, task_id) if card.status != "archived"],
        )


def handoffs(board: Board, task_id: str) -> list[Handoff]:
    with board.read():
        parents = (cards.find(board, parent_id) for parent_id in links.parents(board, task_id))
        return [_handoff(board, parent) for parent in parents if parent]


def _handoff(board: Board, card: Card) -> Handoff:
    # A stacked card starts before its parent is done.
    said: Run | Submission | None = runs.handoff(board, card.id) or submissions.latest(board, card.id)
    summary, metadata = (said.summary, said.metadata) if said else (None, None)
    return Handoff(card, summary or card.result, metadata, attachments.of_card(board, card.id))
