"""Claims that someone asks for: a pull lane's service, or a person."""

from kanban_docker.board import branches, cards, claims, endings, lifecycle, transitions
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch.admission import Turns, admit, place_of, take
from kanban_docker.errors import KanbanError
from kanban_docker.lanes import loader
from kanban_docker.lanes.model import Config, Lane
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import clones
from kanban_docker.workspaces import folders


def pull_next(board: Board, config: Config, name: str) -> Claim | None:
    """Claim the next card of a pull lane for a service that asks."""
    with board.write():
        for card in Turns(board, config, claims.active(board)).waiting([name], lambda _: True):
            if taken := admit(board, config, card, served=True, sockets=[]):
                return claims.mark_started(board, taken, None, None, board.clock())
    return None


def claim(board: Board, actor: Actor, task_id: str, lease: float) -> Claim:
    """Claim a ready card by hand, under the lanes that lanes.toml now has."""
    return claim_by_hand(board, loader.load(board.paths.home), task_id, lease)


def claim_by_hand(board: Board, config: Config, task_id: str, lease: float) -> Claim:
    """Claim any ready card for someone who will do the work themselves."""
    with board.write():
        # An ended claim by hand has no worker to wait for, and there may be no dispatcher to let it go.
        for ended in claims.active(board):
            if kind_of(ended.runtime).is_by_hand and not ended.current and not branches.find(board, ended.task_id):
                endings.release(board, ended.run_id, None)
        card = transitions.wait_for_parents(board, cards.get(board, task_id))
    transitions.require(card, "claimed")
    place, lane = place_of(board, config, card, []), config.lanes.get(card.assignee or "", Lane(runtime="pull"))
    with board.write():
        taken = take(board, card, lane.spec, place, lease, served=False, by_hand=True)
        taken = claims.mark_started(board, taken, None, None, board.clock())
    try:
        folders.make(board.paths, place.folder)
        if place.repo:
            clones.make_for_worker(board, taken, lane.spec)
            clones.mark_unsaved(board, taken)
    except (KanbanError, OSError) as error:
        lifecycle.reclaim(board, task_id, str(error))
        raise
    return taken
