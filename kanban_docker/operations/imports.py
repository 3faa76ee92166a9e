"""Making a plan's cards, all or none."""

from typing import Any, NamedTuple

from kanban_docker.board import cards, creation, links
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid, did_you_mean
from kanban_docker.lanes import file, hermes
from kanban_docker.operations import cards as card_operations
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.plan_text import Entry


class Imported(NamedTuple):
    card: Card
    parents: list[str]
    is_new: bool
    differs: bool = False  # The card was there already, with other text or parents than the plan now gives.

    def to_json(self) -> dict[str, Any]:
        return {**self.card.to_json(), "parents": self.parents, "is_new": self.is_new, "differs": self.differs}


def make_cards(
    board: Board, actor: Actor, entries: list[Entry], assignee: str, *, stack: bool = False, dry_run: bool = False
) -> list[Imported]:
    """Make a card for each entry that has none yet. A card that is there already is left as it is."""
    _require_lane(board, assignee)
    imported: dict[str, Imported] = {}
    with board.rehearse() if dry_run else board.write():
        existing = creation.ever_made(board, [entry.key for entry in entries])
        for entry in entries:
            parents = [imported[key].card.id for key in entry.after]
            if card := existing.get(entry.key):
                linked = links.parents(board, card.id)
                differs = card.body != entry.body or not set(parents) <= set(linked)
                imported[entry.key] = Imported(card, linked, is_new=False, differs=differs)
                continue
            request = card_operations.CardRequest(
                entry.title, entry.body, assignee, parents, stack and bool(parents), idempotency_key=entry.key
            )
            try:
                imported[entry.key] = Imported(card_operations.create(board, actor, request), parents, is_new=True)
            except Invalid as error:
                raise Invalid(f"{entry.place}: {error}") from error
    return list(imported.values())


def _require_lane(board: Board, assignee: str) -> None:
    """`create` only warns, but a slip here would leave a whole plan to assign again, card by card."""
    known = [*file.lane_names(board.paths.home), *hermes.profiles(board.paths.home)]
    if cards.assignee_name(assignee) not in known:
        cure = did_you_mean(assignee, known) or " See `kanban-docker lanes`."
        raise Invalid(f"there is no lane '{assignee}'.{cure}")
