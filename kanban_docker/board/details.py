"""Everything about one card, read at one moment."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from kanban_docker.board import attachments, cards, comments, deliveries, events, lifecycle, links, runs, work
from kanban_docker.board.attachments import Attachment
from kanban_docker.board.cards import Card
from kanban_docker.board.comments import Comment
from kanban_docker.board.deliveries import Finding
from kanban_docker.board.events import Event
from kanban_docker.board.runs import Run
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work


class CardDetails(NamedTuple):
    card: Card
    awaiting_review: bool
    parents: list[str]
    children: list[str]
    comments: list[Comment]
    events: list[Event]
    runs: list[Run]
    attachments: list[Attachment]
    work: Work | None
    awaiting_landing: bool
    findings: list[Finding]

    @property
    def latest_summary(self) -> str | None:
        return next((run.summary for run in reversed(self.runs) if run.summary), None)

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.card.to_json(),
            "awaiting_review": self.awaiting_review,
            "awaiting_landing": self.awaiting_landing,
            "work": self.work and self.work.to_json(),
            "reviews": [finding._asdict() for finding in self.findings],
            "tokens": sum(run.tokens["total"] for run in self.runs if run.tokens),
            "latest_summary": self.latest_summary,
            "parents": self.parents,
            "children": self.children,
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
        card = cards.get(board, task_id)
        return CardDetails(
            card,
            lifecycle.awaits_review(board, card),
            links.parents(board, task_id),
            links.children(board, task_id),
            comments.of_card(board, task_id),
            events.of_card(board, task_id),
            runs.of_card(board, task_id),
            attachments.of_card(board, task_id),
            work.find(board, task_id),
            bool(work.awaiting_landing(board, task_id)),
            deliveries.findings(board, task_id),
        )


def handoffs(board: Board, task_id: str) -> list[Handoff]:
    with board.read():
        clause = "JOIN task_links ON parent_id = id WHERE child_id = ? ORDER BY task_links.rowid"
        found = [(card, runs.handoff(board, card.id)) for card in cards.select(board, clause, task_id)]
        return [
            Handoff(
                card,
                (run.summary if run else None) or card.result,
                run and run.metadata,
                attachments.of_card(board, card.id),
            )
            for card, run in found
        ]


def listed(board: Board, found: Iterable[Card]) -> list[dict[str, Any]]:
    """Cards as a list gives them to programs."""
    unlanded = {commits.task_id for commits in work.awaiting_landing(board)}
    return [{**card.to_json(), "awaiting_landing": card.id in unlanded} for card in found]
