"""What the dashboard's forms do. Each replies with something to `say`, or a page to `go` to."""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import BaseModel, ConfigDict

from kanban_docker.board import cards, comments, creation, interventions, lifecycle
from kanban_docker.board.cards import Card
from kanban_docker.errors import Unavailable
from kanban_docker.operations.hosts import allow_host
from kanban_docker.pipeline import finishing, flow, review
from kanban_docker.server.dashboard.rendering import card_url
from kanban_docker.server.dashboard.site import Operator, OurSite
from kanban_docker.units import parse_duration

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
    new = creation.NewCard(
        title=form.title,
        body=form.body or None,
        assignee=form.lane,
        parents=[cards.resolve(site.board, typed) for typed in form.parents.replace(",", " ").split()],
        priority=form.priority,
        tenant=form.tenant,
        idempotency_key=form.key,
        max_runtime=parse_duration(form.max_runtime) if form.max_runtime.strip() else None,
        created_by=operator,
    )
    return {"go": card_url(creation.create(site.board, new).id)}


@router.post("/{task_id}/comment")
def comment(site: OurSite, operator: Operator, task_id: str, text: Field) -> Reply:
    comments.add(site.board, task_id, operator, text)
    return {"say": "Comment added."}


@router.post("/{task_id}/block")
def block(site: OurSite, operator: Operator, task_id: str, reason: Field = "") -> Reply:
    return _moved(interventions.block(site.board, task_id, operator, reason.strip() or f"held by {operator}"))


@router.post("/{task_id}/stop")
def stop(site: OurSite, operator: Operator, task_id: str) -> Reply:
    """A card that was only reclaimed would start again at once."""
    return _moved(interventions.block(site.board, task_id, operator, f"stopped by {operator}"))


@router.post("/{task_id}/restart")
def restart(site: OurSite, operator: Operator, task_id: str) -> Reply:
    return _moved(lifecycle.reclaim(site.board, task_id, f"restarted by {operator}"))


@router.post("/{task_id}/unblock")
def unblock(site: OurSite, operator: Operator, task_id: str, reason: Field = "") -> Reply:
    return _moved(interventions.unblock(site.board, task_id, operator, reason))


@router.post("/{task_id}/reassign")
def reassign(site: OurSite, operator: Operator, task_id: str, lane: Field) -> Reply:
    card = interventions.reassign(site.board, task_id, lane, reclaim=True, reason=f"reassigned by {operator}")
    return {"say": f"{card.id} is assigned to {card.assignee or 'no lane'}."}


@router.post("/{task_id}/archive")
def archive(site: OurSite, task_id: str) -> Reply:
    return _moved(lifecycle.archive(site.board, task_id))


@router.post("/{task_id}/allow")
def allow(site: OurSite, operator: Operator, task_id: str, host: Field, scope: Field = "card") -> Reply:
    card, rule = allow_host(site.board, task_id, host, operator, for_lane=scope == "lane")
    return {"say": f"{f'Lane {card.assignee}' if scope == 'lane' else card.id} may reach {rule}."}


@router.post("/{task_id}/approve")
def approve(
    site: OurSite, operator: Operator, task_id: str, commit: Annotated[str, Body(min_length=12)], note: Field = ""
) -> Reply:
    """The commit is the one that the page showed, so nobody approves what they have not seen."""
    _, revision = review.approve(site.board, site.config, task_id, operator, note=note.strip() or None, commit=commit)
    return {"say": f"Approved {flow.short(revision)}."}


@router.post("/{task_id}/request-changes")
def request_changes(site: OurSite, operator: Operator, task_id: str, note: Field) -> Reply:
    review.request_changes(site.board, site.config, task_id, operator, note)
    return {"go": card_url(task_id)}


@router.post("/{task_id}/land")
def land(site: OurSite, task_id: str) -> Reply:
    def see_through(card: str) -> None:
        finishing.wait_for_steps(site.board, card, lambda: not site.closing.is_set())
        if site.closing.is_set():
            raise Unavailable(f"the dispatcher is stopping. Land {card} again when it is back.")

    commits = finishing.land(site.board, site.config, task_id, see_through)
    return {"say": f"Landed on {commits.base} as {(commits.landed or '')[:12]}."}
