"""Cards that workers make. They can reach no further than their maker was allowed to."""

from pydantic import BaseModel, ConfigDict, Field

from kanban_docker.board import cards, creation, limits, links
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.errors import Forbidden, did_you_mean
from kanban_docker.lanes.model import Config, Lane
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.operations import cards as card_operations
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import plans


class CardRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str
    assignee: str
    body: str | None = None
    parents: list[str] = Field(default=[], max_length=limits.PARENTS)
    stack: bool = Field(default=False, description="Start once the parents await only a person's review.")
    priority: int = Field(default=0, ge=-(2**31), lt=2**31)
    max_runtime_seconds: int | None = Field(default=None, gt=0, lt=2**31)
    idempotency_key: str | None = None
    workspace: str = Field(default="scratch", description="Only `scratch`: a worker cannot name a host path.")


def assignable(config: Config, claim: Claim) -> list[str]:
    """The lanes that a run may give cards to. An edit to its lane applies at once."""
    return config.assignable_by(config.lanes.get(claim.lane) or Lane(runtime="pull", may_assign=[]))


def create(board: Board, config: Config, claim: Claim, request: CardRequest) -> Card:
    maker, name = cards.get(board, claim.task_id), cards.assignee_name(request.assignee) or ""
    if name not in (allowed := assignable(config, claim)):
        hint = "" if name in config.lanes else did_you_mean(name, allowed)
        raise Forbidden(
            f"lane '{claim.lane}' may not assign cards to '{name}'.{hint} "
            f"It may use: {', '.join(allowed) or 'none'}. An operator can change that with may_assign."
        )
    if request.workspace.strip().lower() != "scratch":
        raise Forbidden("a worker's card cannot name a host path. Leave the workspace as scratch.")
    # Scoped to the maker, so that a key cannot be used to look at someone else's card.
    key = f"{maker.id}:{request.idempotency_key}" if request.idempotency_key else None
    if existing := creation.with_key(board, key):
        return existing
    depth = _require_room(board, config, claim)
    for parent in request.parents:
        _require_family(board, claim, parent)
    limit = request.max_runtime_seconds
    if limit and (lane_limit := config.lanes[name].spec.time_limit):  # A card's limit wins over its lane's.
        limit = min(limit, max(1, int(lane_limit)))
    is_held = plans.needs_approval(RunSpec.from_json(claim.spec))
    # Its link to a held plan's maker comes last, and is never stacked: that would start it before the approval.
    parents = [parent for parent in request.parents if not (is_held and parent == maker.id)]
    new = card_operations.CardRequest(
        title=request.title,
        body=request.body,
        assignee=name,
        parents=parents,
        stack=request.stack and bool(parents or not is_held),
        priority=request.priority,
        tenant=maker.tenant,
        idempotency_key=key,
        max_runtime=limit,
    )
    card = card_operations.create(board, Actor(claim.lane, may_name_paths=False), new)
    cards.set_extras(board, card.id, made_by_task=maker.id, made_by_run=claim.run_id, depth=depth)
    if is_held:
        links.link(board, maker.id, card.id)
    return cards.get(board, card.id)


def link(board: Board, claim: Claim, parent_id: str, child_id: str) -> None:
    _require_family(board, claim, parent_id)
    _require_family(board, claim, child_id)
    links.link(board, parent_id, child_id)


def _require_room(board: Board, config: Config, claim: Claim) -> int:
    """Refuse a card past max_cards_per_run or max_depth. Return the new card's depth."""
    settings = config.dispatcher
    if cards.count_made(board, claim.task_id, claim.run_id) >= settings.max_cards_per_run:
        raise Forbidden(
            f"one run may make {settings.max_cards_per_run} cards (max_cards_per_run). Make fewer, larger ones."
        )
    if (depth := cards.extras(board, claim.task_id).depth + 1) > settings.max_depth:
        raise Forbidden(
            f"cards made by workers may go {settings.max_depth} deep (max_depth). Do this work here, or block."
        )
    return depth


def _require_family(board: Board, claim: Claim, task_id: str) -> None:
    """Refuse a card that is not the run's own or made by it: a link shows a handoff, and holds a card back."""
    if claim.task_id not in (task_id, cards.extras(board, task_id).made_by_task):
        raise Forbidden(f"cannot link '{task_id}': a worker may link only its own card and the cards that it made.")
