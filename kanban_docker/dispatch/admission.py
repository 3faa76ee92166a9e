"""Which ready cards may be claimed now, and claiming them."""

import heapq
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kanban_docker.board import branches, cards, claims, lifecycle, links, queue, receipts, steps, transitions
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim
from kanban_docker.board.steps import Step, StepKind
from kanban_docker.board.store import Board
from kanban_docker.dispatch import budgets, logs
from kanban_docker.errors import Conflict, Forbidden, Invalid
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import card_spec, flow, parents, plans, stages
from kanban_docker.runtimes.protocol import RunFolder
from kanban_docker.workspaces import folders, policy
from kanban_docker.workspaces.folders import Place

log = logging.getLogger(__name__)
_PAGE = 16
_CONTAINER_LIMITS = ("memory", "cpus", "pids", "token_budget")  # For a run's receipt


class Turns:
    """The waiting cards of some lanes, most urgent first, within each lane's cap."""

    def __init__(self, board: Board, config: Config, active: list[Claim]) -> None:
        self._board, self._config = board, config
        self._running = Counter(claim.lane for claim in active)

    def has_room(self, name: str) -> bool:
        cap = lane.max_running if (lane := self._config.lanes.get(name)) else None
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


def place_of(board: Board, config: Config, card: Card, sockets: list[str]) -> Place:
    """Raises Conflict if another worker is using the folder, or may still add to a parent's work."""
    lane, active = config.lanes.get(card.assignee or ""), claims.active(board)
    known = branches.find(board, card.id)  # Its repository was allowed when its work began.
    bounds = policy.Bounds(
        trusted_path=known.repo if known else cards.extras(board, card.id).trusted_path,
        roots=config.dispatcher.workspace_roots,
        sockets=sockets,
        builds=[lane.build for lane in config.lanes.values() if lane.build],
        mounts=[source for lane in config.lanes.values() for source, _ in lane.mounts],
        lent=claims.lent_folders(board) if card.workspace_kind == "worktree" else (),
    )
    place = folders.locate(board.paths, card, lane.repo if lane else None, bounds)
    if card.workspace_kind == "dir" and (other := folders.user_of(board, place.folder, card.id)):
        raise Conflict(f"{other} is working in {place.folder}. Wait for it to end.")
    if place.repo and {claim.task_id for claim in active if not claim.step} & set(links.parents(board, card.id)):
        raise Conflict(f"the work of a parent of {card.id} is still being saved. Try again shortly.")
    return place


def admit(board: Board, config: Config, card: Card, *, served: bool, sockets: list[str]) -> Claim | None:
    """Claim a card for its lane. One that can never run as it is gets blocked, with the reason."""
    lane, place, refusal = config.lanes[card.assignee or ""], None, ""
    try:
        place = place_of(board, config, card, sockets)
        if place.repo and lane.kind.is_outside:
            raise Invalid("a pull lane cannot be given a clone. Assign the card to another lane.")
        if card.workspace_kind == "dir" and lane.kind.is_remote:
            raise Invalid(
                "a dir: workspace is a folder on this machine, which a Swarm's nodes do not share. "
                "Assign the card to a lane that runs here, or use a scratch or worktree workspace."
            )
        logs.next_offset(board.paths.log(card.id), lane.max_log)  # A log that cannot be used stops this card only.
        if not served and receipts.grants(board, card.id):
            return None  # The host that it was granted is behind a proxy that only `serve` runs.
    except Conflict:
        return None
    except (Forbidden, Invalid, OSError) as error:
        place, refusal = None, str(error)
    with board.write():
        if cards.find(board, card.id) != card or transitions.wait_for_parents(board, card).status != "ready":
            return None
        if place is None:
            log.warning("%s is blocked: %s", card.id, refusal)
            lifecycle.block(board, card.id, refusal, kind="capability")
            return None
        if plans.hold_if_abandoned(board, card.id) or plans.hold_if_unapproved(board, card.id):
            return None
        if place.repo and parents.hold_if_work_is_gone(board, card.id):
            return None
        spec = card_spec.for_card(board, card.id, lane.spec)
        return take(board, card, spec, place, config.dispatcher.claim_ttl, served=served)


def take(
    board: Board, card: Card, spec: RunSpec, place: Place, lease: float, *, served: bool, by_hand: bool = False
) -> Claim:
    new = _new_run(board, card, spec, place.folder, lease, served)
    if card.workspace_kind == "dir":
        claims.note_lent(board, str(place.folder))
    if by_hand:
        new = new._replace(runtime="manual")
    return claims.take(board, card.id, new, **_workspace_columns(card, place))


def spec_for(config: Config, step: Step) -> RunSpec | None:
    """How a step is run. None if its reviewer has been taken out of lanes.toml."""
    if step.kind == "review":
        return config.spec_of(step.lane)
    return RunSpec.from_json(step.spec or "{}").for_check()


def admit_step(board: Board, config: Config, step: Step, *, served: bool) -> Claim | None:
    """Open the run of a check or a review, if it is still due."""
    with board.write():
        flow.catch_up(board, step.task_id)
        if steps.find(board, step.task_id) != step:
            return None
        if (spec := spec_for(config, step)) is None:
            flow.apply(board, step.task_id, stages.NoJudgement("it is no longer in lanes.toml"))
            return None
        card = cards.get(board, step.task_id)._replace(assignee=step.lane, max_runtime_seconds=None)
        new = _new_run(board, card, spec, Path(), config.dispatcher.claim_ttl, served, step.kind)
        claim = claims.take_step(board, card.id, new)
        return claims.amend(board, claim.run_id, workspace=str(RunFolder.of(board.paths, claim.run_id).copy / card.id))


def _workspace_columns(card: Card, place: Place) -> dict[str, Any]:
    """A code card's path stays its source repository, since Hermes may hand that path to a profile."""
    if place.repo:
        return {"workspace_kind": "worktree", "workspace_path": str(place.repo)}
    return {"workspace_path": str(place.folder)} if card.workspace_kind == "scratch" else {}


def _new_run(
    board: Board, card: Card, spec: RunSpec, folder: Path, lease: float, served: bool, step: StepKind | None = None
) -> claims.NewRun:
    own_limit = card.max_runtime_seconds if (card.max_runtime_seconds or 0) > 0 else None
    limits = {name: getattr(spec, name) for name in _CONTAINER_LIMITS} if spec.in_container else {}
    if spec.agent:
        uses = budgets.of_card(board, card.id, card.assignee or "", spec, is_step=bool(step))
        limits |= {use.name: use.limit for use in uses if not use.shared_with}
    return claims.NewRun(
        lane=card.assignee or "",
        runtime=spec.runtime,
        spec=spec.to_json(),
        workspace=str(folder),
        log_offset=logs.next_offset(board.paths.log(card.id), spec.max_log),
        time_limit=own_limit or spec.time_limit,
        limits=json.dumps(limits | {"seconds": own_limit or spec.time_limit}),
        lease=lease,
        served=served,
        step=step,
    )
