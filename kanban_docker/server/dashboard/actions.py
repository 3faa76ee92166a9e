"""What the dashboard's forms do. Each replies with something to `say`, a page to `go` to, or an `error`."""

from typing import Annotated

from fastapi import APIRouter, Body, Response

from kanban_docker.board.cards import Card
from kanban_docker.board.spending import Budget
from kanban_docker.operations import budgets, cards, landing, lanes, moves, review, steering
from kanban_docker.operations.explain import explain
from kanban_docker.operations.hosts import allow_host
from kanban_docker.server.dashboard.forms import BudgetForm, EditForm, NewCardForm, new_key
from kanban_docker.server.dashboard.rendering import card_url
from kanban_docker.server.dashboard.site import Operator, OurSite

router = APIRouter()
Reply = dict[str, str]
Field = Annotated[str, Body(embed=True)]


def _moved(card: Card) -> Reply:
    return {"say": f"{card.id} is {card.status}."}


@router.post("/cards")
def create(site: OurSite, operator: Operator, form: NewCardForm, response: Response) -> Reply:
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
    card = cards.create(site.board, operator, request)
    if differences := cards.differences(site.board, card, request):
        response.status_code = 409
        made = f"This form was sent before, and made {card.id}, which differs in its {', '.join(differences)}."
        cure = "Nothing was changed. Edit that card, or send this again to make a second."
        return {"error": f"{made} {cure}", "see": card_url(card.id), "key": new_key()}
    return {"go": card_url(card.id)}


@router.post("/cards/{task_id}/edit")
def edit(site: OurSite, operator: Operator, task_id: str, form: EditForm) -> Reply:
    changes = form.model_dump(exclude_none=True)
    if form.max_runtime is not None and not form.max_runtime.strip():
        changes["max_runtime"] = "none"
    if changes:
        cards.edit(site.board, operator, task_id, cards.CardEdit(**changes))
    return {"go": card_url(task_id)}


@router.post("/cards/{task_id}/comment")
def comment(site: OurSite, operator: Operator, task_id: str, text: Field) -> Reply:
    cards.comment(site.board, operator, task_id, text)
    return {"say": "Comment added."}


@router.post("/cards/{task_id}/steer")
def steer(site: OurSite, operator: Operator, task_id: str, text: Field) -> Reply:
    is_agent = steering.steer(site.board, operator, task_id, text)
    return {"say": "Sent." if is_agent else "Sent. Its worker gets this when it asks, or when it gives its verdict."}


@router.post("/cards/{task_id}/block")
def block(site: OurSite, operator: Operator, task_id: str, reason: Field = "") -> Reply:
    return _moved(moves.block(site.board, operator, task_id, reason.strip() or f"held by {operator.name}"))


@router.post("/cards/{task_id}/stop")
def stop(site: OurSite, operator: Operator, task_id: str) -> Reply:
    """A card that was only reclaimed would start again at once."""
    return _moved(moves.block(site.board, operator, task_id, f"stopped by {operator.name}"))


@router.post("/cards/{task_id}/restart")
def restart(site: OurSite, operator: Operator, task_id: str) -> Reply:
    return _moved(moves.reclaim(site.board, operator, task_id, f"restarted by {operator.name}"))


@router.post("/cards/{task_id}/unblock")
def unblock(site: OurSite, operator: Operator, task_id: str, reason: Field = "") -> Reply:
    return _moved(moves.unblock(site.board, operator, task_id, reason))


@router.post("/cards/{task_id}/reassign")
def reassign(site: OurSite, operator: Operator, task_id: str, lane: Field) -> Reply:
    card = moves.reassign(site.board, operator, task_id, lane, stop_run=True)
    return {"say": f"{card.id} is assigned to {card.assignee or 'no lane'}."}


@router.post("/cards/{task_id}/archive")
def archive(site: OurSite, operator: Operator, task_id: str) -> Reply:
    _, released, held = moves.archive(site.board, operator, task_id)
    said = [f"{task_id} is archived."]
    if released:
        said.append(f"No longer waiting for it: {', '.join(released[:10])}.")
    if held:
        said.append(f"Blocked, as they were to build on its work: {', '.join(held[:10])}.")
    return {"say": " ".join(said)}


@router.post("/cards/{task_id}/allow")
def allow(site: OurSite, operator: Operator, task_id: str, host: Field, scope: Field = "card") -> Reply:
    card, rule = allow_host(site.board, operator, task_id, host, for_lane=scope == "lane")
    who = f"Lane {card.assignee}" if scope == "lane" else card.id
    return {"say": f"{who} may reach {rule}. The card is {card.status}."}


@router.post("/cards/{task_id}/recheck")
def recheck(site: OurSite, operator: Operator, task_id: str) -> Reply:
    submission = review.check_again(site.board, site.config, operator, task_id)
    if submission.stage == "checking":
        return {"say": f"{task_id} is being checked again."}
    return {"say": f"{task_id}: {explain(site.board, task_id).cause}"}


@router.post("/cards/{task_id}/rerun")
def rerun(site: OurSite, operator: Operator, task_id: str, fresh: Annotated[bool, Body(embed=True)] = False) -> Reply:
    return _moved(review.rerun(site.board, operator, task_id, fresh=fresh))


@router.post("/cards/{task_id}/budget")
def budget(site: OurSite, operator: Operator, task_id: str, form: BudgetForm) -> Reply:
    return _moved(budgets.set_budget(site.board, operator, task_id, Budget(form.tokens, form.cost)))


@router.post("/cards/{task_id}/pr")
def pull_request(site: OurSite, operator: Operator, task_id: str) -> Reply:
    stack = landing.publish(site.board, site.config, operator, task_id)
    said = [f"{branch.task_id} is at {branch.pr_url}" for branch in stack]
    return {"say": "\n".join(said) or f"{task_id} has landed."}


@router.post("/lanes/resume")
def resume_lane(site: OurSite, operator: Operator, lane: Field) -> Reply:
    return {"say": lanes.resume_lane(site.board, operator, lane)}
