"""Which cards have come to need a person, and how far the webhook has got in saying so.

The board's events are the queue, so a restart loses no notice.
"""

from typing import NamedTuple

from kanban_docker.board import cards, events
from kanban_docker.board.cards import Card
from kanban_docker.board.events import Event
from kanban_docker.board.store import Board
from kanban_docker.dispatch import status
from kanban_docker.operations.explain import Explanation, explain_stored, lane_problem

_REPLAYED = 1000  # The most quiet events that a restart goes over again
_ACCEPTED = {
    "awaiting_landing": "Ready to land",
    "awaiting_pull_request": "Ready for a pull request",
    "awaiting_merge": "Ready to merge",
}
# An event -> what `why` may say after it that calls for a person -> the headline.
_NEEDS = {
    "blocked": {
        "awaiting_review": "Awaiting review",
        "host_refused": "Refused a host",
        "gave_up": "Out of attempts",
        "over_budget": "Over its budget",
        "pull_request_held": "Held by its pull request",
        "blocked": "Blocked",
    },
    "completed": _ACCEPTED,
    "approved": _ACCEPTED,  # A card that was marked done before its review
    "lane_paused": {"lane_problem": "Lane paused"},
    "skipped_nonspawnable": {"no_such_lane": "No such lane"},
}


class Notice(NamedTuple):
    event: Event
    card: Card
    headline: str
    why: Explanation


def of_event(board: Board, event: Event) -> Notice | None:
    """The notice that an event calls for. None if the card needs nobody, or has moved on since."""
    card = cards.find(board, event.task_id)
    if card and event.kind == "lane_paused":
        return _of_pause(board, event, card)
    if not card or events.latest(board, card.id, *_NEEDS) != event:
        return None
    why = explain_stored(board, card.id)
    headline = _NEEDS[event.kind].get(why.code)
    return Notice(event, card, headline, why) if headline else None


def _of_pause(board: Board, event: Event, card: Card) -> Notice | None:
    """The notice of a paused lane, which stands whatever has become of the card that met the fault."""
    name = event.payload["lane"]
    lane = status.read(board).lanes.get(name)
    if not (lane and lane.is_halted):
        return None
    why = lane_problem(name, lane)
    return Notice(event, card, _NEEDS[event.kind][why.code], why)


class Outbox:
    """The notices that have yet to be sent, oldest first. A board's first outbox starts empty."""

    def __init__(self, board: Board) -> None:
        self._board = board
        place = board.meta("webhook") or {"after": events.last_id(board), "tries": 0}
        self._after: int = place["after"]
        self._saved_after = self._after
        self.tries: int = place["tries"]
        board.set_meta("webhook", place)

    def first(self) -> Notice | None:
        """The notice to send next. `tries` is how often sending it has failed."""
        newest = events.last_id(self._board)
        while event := events.first_between(self._board, self._after, newest, *_NEEDS):
            if notice := of_event(self._board, event):
                return notice
            self._after, self.tries = event.id, 0
        self._after = max(self._after, newest)
        if self._after - self._saved_after >= _REPLAYED:
            self._save(self._after, self.tries)
        return None

    def mark_sent(self, notice: Notice) -> None:
        self._save(notice.event.id, 0)

    def keep_for_retry(self, notice: Notice) -> None:
        self._save(notice.event.id - 1, self.tries + 1)

    def give_up(self, notice: Notice, error: str) -> None:
        with self._board.write():
            events.add(self._board, notice.card.id, "notice_failed", {"error": error, "tries": self.tries + 1})
            self._save(notice.event.id, 0)

    def _save(self, after: int, tries: int) -> None:
        self._after, self._saved_after, self.tries = after, after, tries
        self._board.set_meta("webhook", {"after": after, "tries": tries})
