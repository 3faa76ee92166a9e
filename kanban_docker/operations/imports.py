"""Making a plan's cards, all or none."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from kanban_docker.board import cards, creation, links
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid, did_you_mean
from kanban_docker.lanes import file, hermes
from kanban_docker.operations import cards as card_operations
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.plan_text import Entry

_BETWEEN_SECTIONS = re.compile(r"^(# .*|---+)$", re.MULTILINE)  # A body gains these when its plan grows.


class _Origin(NamedTuple):
    """What a plan's card was imported from and for. Its idempotency key keeps this, past any `edit` or `assign`."""

    text: str  # A digest, as is the next
    repo: str
    lane: str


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
    lane = cards.assignee_name(assignee) or ""
    repo = _digest(_repository_of(board.paths.home, lane))
    imported: dict[str, Imported] = {}
    with board.rehearse() if dry_run else board.write():
        existing = creation.ever_made(board, [entry.key for entry in entries])
        for entry in entries:
            parents = [imported[key].card.id for key in entry.after]
            origin = _Origin(_text_digest(entry.body), repo, lane)
            if entry.key in existing:
                key, card = existing[entry.key]
                if len(recorded := key.split(" ", 3)[1:]) == len(origin):
                    _require_same_work(entry, origin, card, _Origin(*recorded))
                linked = links.parents(board, card.id)
                differs = card.body != entry.body or not set(parents) <= set(linked)
                imported[entry.key] = Imported(card, linked, is_new=False, differs=differs)
                continue
            key = entry.key if entry.key.startswith("issue:") else " ".join([entry.key, *origin])
            request = card_operations.CardRequest(
                entry.title, entry.body, assignee, parents, stack and bool(parents), idempotency_key=key
            )
            try:
                imported[entry.key] = Imported(card_operations.create(board, actor, request), parents, is_new=True)
            except Invalid as error:
                raise Invalid(f"{entry.place}: {error}") from error
    return list(imported.values())


def _require_same_work(entry: Entry, origin: _Origin, card: Card, first: _Origin) -> None:
    """Refuse a card that may be another plan's, since a title and a heading can be the same by chance."""
    if first.lane != origin.lane:
        fact, cure = f"was imported for lane '{first.lane}'", f"import it with --assignee {first.lane}"
    elif first.repo != origin.repo:
        fact, cure = "was imported for another repository", "tick this part, with [x] before its title"
    elif card.status in ("done", "archived") and origin.text not in (first.text, _text_digest(card.body)):
        fact, cure = "is finished and had other text", "tick this part with [x] before its title, or retitle it"
    else:
        return
    raise Invalid(
        f"{entry.place}: '{entry.title}' matches {card.id}, which {fact}. "
        f"If this is another plan, start it with a `# Heading` of its own. If it is the same one, {cure}."
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _text_digest(body: str | None) -> str:
    return _digest(" ".join(_BETWEEN_SECTIONS.sub("", body or "").split()))


def _repository_of(home: Path, lane: str) -> str:
    repo = file.lane_value(home, lane, "repo")
    return os.path.realpath(home / os.path.expanduser(repo)) if isinstance(repo, str) else ""


def _require_lane(board: Board, assignee: str) -> None:
    """`create` only warns, but a slip here would leave a whole plan to assign again, card by card."""
    known = [*file.lane_names(board.paths.home), *hermes.profiles(board.paths.home)]
    if cards.assignee_name(assignee) not in known:
        cure = did_you_mean(assignee, known) or " See `kanban-docker lanes`."
        raise Invalid(f"there is no lane '{assignee}'.{cure}")
