"""What the dashboard's forms do. Each replies with something to `say`, or a page to `go` to."""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import BaseModel, ConfigDict

from kanban_docker.board.cards import Card
from kanban_docker.operations import cards, moves, review
from kanban_docker.operations.explain import explain
from kanban_docker.operations.hosts import allow_host
from kanban_docker.server.dashboard.rendering import card_url
from kanban_docker.server.dashboard.site import Operator, OurSite

router = APIRouter(prefix="/cards")
Reply = dict[str, str]
Field = Annotated[str, Body(embed=True)]


class CardForm(BaseModel):
    """It names no host path: signing in does not give a shell's reach."""

    model_config = ConfigDict(extra="forbid")

    title: str
    body: str = ""
    lane: str = ""
    parents: str = ""
    priority: int = 0
    tenant: str = ""
    max_runtime: str = ""
    key: str | None = None  # Made with the form, so that sending it twice makes one card.


def _moved(card: Card) -> Reply:
    return {"say": f"{card.id} is {card.status}."}


@router.post("")
def create(site: OurSite, operator: Operator, form: CardForm) -> Reply:
    request = cards.CardRequest(
        title=form.title,
        body=form.body or None,
        assignee=form.lane,
        parents=form.parents.replace(",", " ").split(),
        priority=form.priority,
        tenant=form.tenant,
        idempotency_key=form.key,
        max_runtime=form.max_runtime.strip() or None,
    )
    return {"go": card_url(cards.create(site.board, operator, request).id)}


@router.post("/{task_id}/comment")
def comment(site: OurSite, operator: Operator, task_id: str, text: Field) -> Reply:
    cards.comment(site.board, operator, task_id, text)
    return {"say": "Comment added."}


@router.post("/{task_id}/block")
def block(site: OurSite, operator: Operator, task_id: str, reason: Field = "") -> Reply:
    return _moved(moves.block(site.board, operator, task_id, reason.strip() or f"held by {operator.name}"))


@router.post("/{task_id}/stop")
def stop(site: OurSite, operator: Operator, task_id: str) -> Reply:
    """A card that was only reclaimed would start again at once."""
    return _moved(moves.block(site.board, operator, task_id, f"stopped by {operator.name}"))


@router.post("/{task_id}/restart")
def restart(site: OurSite, operator: Operator, task_id: str) -> Reply:
    return _moved(moves.reclaim(site.board, operator, task_id, f"restarted by {operator.name}"))


@router.post("/{task_id}/unblock")
def unblock(site: OurSite, operator: Operator, task_id: str, reason: Field = "") -> Reply:
    return _moved(moves.unblock(site.board, operator, task_id, reason))


@router.post("/{task_id}/reassign")
def reassign(site: OurSite, operator: Operator, task_id: str, lane: Field) -> Reply:
    card = moves.reassign(site.board, operator, task_id, lane, stop_run=True)
    return {"say": f"{card.id} is assigned to {card.assignee or 'no lane'}."}


@router.post("/{task_id}/archive")
def archive(site: OurSite, operator: Operator, task_id: str) -> Reply:
    _, released, held = moves.archive(site.board, operator, task_id)
    said = [f"{task_id} is archived."]
    if released:
        said.append(f"No longer waiting for it: {', '.join(released[:10])}.")
    if held:
        said.append(f"Blocked, as they were to build on its work: {', '.join(held[:10])}.")
    return {"say": " ".join(said)}


@router.post("/{task_id}/allow")
def allow(site: OurSite, operator: Operator, task_id: str, host: Field, scope: Field = "card") -> Reply:
    card, rule = allow_host(site.board, operator, task_id, host, for_lane=scope == "lane")
    return {"say": f"{f'Lane {card.assignee}' if scope == 'lane' else card.id} may reach {rule}."}


@router.post("/{task_id}/recheck")
def recheck(site: OurSite, operator: Operator, task_id: str) -> Reply:
    submission = review.check_again(site.board, site.config, operator, task_id)
    if submission.stage == "checking":
        return {"say": f"{task_id} is being checked again."}
    return {"say": f"{task_id}: {explain(site.board, task_id).cause}"}


@router.post("/{task_id}/rerun")
def rerun(site: OurSite, operator: Operator, task_id: str) -> Reply:
    return _moved(review.rerun(site.board, operator, task_id))
