"""Which ready cards may be claimed now, and claiming them."""

import heapq
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from kanban_docker.board import cards, claims, lifecycle, queue, transitions
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch import logs
from kanban_docker.errors import Conflict, Forbidden, Invalid
from kanban_docker.lanes.model import Config, Lane
from kanban_docker.workspaces import folders

log = logging.getLogger(__name__)
_PAGE = 16


class Turns:
    """The waiting cards of some lanes, most urgent first, within each lane's cap."""

    def __init__(self, board: Board, config: Config, held: list[Claim]) -> None:
        self._board, self._config = board, config
        self._running = Counter(claim.lane for claim in held)

    def has_room(self, name: str) -> bool:
        cap = self._config.lanes[name].max_running
        return cap is None or self._running[name] < cap

    def took(self, name: str) -> None:
        self._running[name] += 1

    def waiting(self, names: list[str], can_start: Callable[[str], bool]) -> Iterator[Card]:
        queues = [self._queue(name, can_start) for name in names]
        return heapq.merge(*queues, key=lambda card: (-(card.priority or 0), card.created_at))

    def _queue(self, name: str, can_start: Callable[[str], bool]) -> Iterator[Card]:
        seen: set[str] = set()
        size = _PAGE
        while self.has_room(name):
            page = [card for card in queue.startable(self._board, name, size) if card.id not in seen]
            if not page or not (seen or can_start(name)):
                return
            for card in page:
                if not self.has_room(name):
                    return
                seen.add(card.id)
                yield card
            size = 2 * len(seen) + _PAGE


def workspace_of(board: Board, config: Config, card: Card, sockets: list[str]) -> Path:
    """Raises Conflict if another worker is using the folder."""
    builds = [lane.build for lane in config.lanes.values() if lane.build]
    trusted = cards.extras(board, card.id).trusted_path
    folder = folders.locate(board.paths, card, trusted, config.dispatcher.workspace_roots, sockets, builds)
    if card.workspace_kind != "scratch" and (other := folders.user_of(folder, claims.held(board), card.id)):
        raise Conflict(f"{other.task_id} is working in {other.workspace}. Wait for it to end.")
    return folder


def admit(board: Board, config: Config, task_id: str, name: str, *, served: bool, sockets: list[str]) -> Claim | None:
    """Claim a card for its lane. One that can never run as it is gets blocked, with the reason."""
    with board.write():
        card = cards.find(board, task_id)
        if not card or card.assignee != name or transitions.wait_for_parents(board, card).status != "ready":
            return None
        try:
            folder = workspace_of(board, config, card, sockets)
            return claims.take(
                board, card.id, terms(board, card, config.lanes[name], folder, config.dispatcher.claim_ttl, served)
            )
        except Conflict:
            return None
        except (Forbidden, Invalid) as error:
            log.warning("%s is blocked: %s", card.id, error)
            lifecycle.block(board, card.id, str(error), kind="capability")
            return None


def terms(board: Board, card: Card, lane: Lane, folder: Path, lease: float, served: bool) -> claims.Terms:
    own_limit = card.max_runtime_seconds if (card.max_runtime_seconds or 0) > 0 else None
    return claims.Terms(
        lane=card.assignee or "",
        runtime=lane.runtime,
        terms=lane.frozen(),
        workspace=str(folder),
        log_offset=logs.next_offset(board.paths.log(card.id), lane.max_log),
        time_limit=own_limit or lane.max_runtime,
        lease=lease,
        served=served,
    )


def pull_next(board: Board, config: Config, name: str) -> Claim | None:
    """Claim the next card of a pull lane for a service that asks."""
    with board.write():
        for card in Turns(board, config, claims.held(board)).waiting([name], lambda _: True):
            if claim := admit(board, config, card.id, name, served=True, sockets=[]):
                return claims.mark_started(board, claim, None, None, board.clock())
    return None


def claim_by_hand(board: Board, config: Config, task_id: str, lease: float) -> Claim:
    """Claim any ready card for someone who will do the work themselves."""
    with board.write():
        card = transitions.wait_for_parents(board, cards.get(board, task_id))
    with board.write():
        transitions.require(card, "claimed")
        folder = workspace_of(board, config, card, [])
        folders.make(board.paths, folder)
        by_hand = terms(board, card, Lane(runtime="pull"), folder, lease, served=False)._replace(runtime="manual")
        claim = claims.take(board, task_id, by_hand, visible_lease=True)
        return claims.mark_started(board, claim, None, None, board.clock())
