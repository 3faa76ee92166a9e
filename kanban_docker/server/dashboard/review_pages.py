"""The review page, and what its forms do."""

from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from kanban_docker.errors import Conflict
from kanban_docker.operations import changes, landing, queries, review
from kanban_docker.operations.explain import explain
from kanban_docker.server.dashboard import patches
from kanban_docker.server.dashboard.actions import Field, Reply
from kanban_docker.server.dashboard.rendering import card_url, page
from kanban_docker.server.dashboard.site import Operator, OurSite

router = APIRouter(prefix="/cards")


@router.get("/{task_id}/review")
def review_page(request: Request, site: OurSite, task_id: str, seen: str = "") -> Response:
    """Show a card's diff and verdicts. An open page keeps its diff, and names that revision as `seen`."""
    patch = None
    if not (seen and "x-after" in request.headers):
        branch = changes.branch_now(site.board, task_id)
        seen = branch.head if branch else review.revision(site.board, task_id)
        patch = patches.read(site.board, branch) if branch else None
    whole = queries.show(site.board, task_id)
    checks = [each for each in whole.judgements if each.gate == "check" and each.revision == seen]
    summary = whole.submission.summary if whole.submission else None
    return page(
        request,
        "review.html",
        whole=whole,
        card=whole.card,
        why=explain(site.board, task_id, whole),
        seen=seen,
        patch=patch,
        is_stale=bool(not patch and whole.branch and review.revision(site.board, task_id) != seen),
        check=checks[-1] if checks else None,
        summary=summary or whole.latest_summary,
        verdicts=[each for each in whole.judgements if each.gate != "check"],
    )


@router.post("/{task_id}/approve")
def approve(
    site: OurSite, operator: Operator, task_id: str, commit: Annotated[str, Body(min_length=12)], note: Field = ""
) -> Reply:
    """The commit is the one that the page showed, so nobody approves what they have not seen."""
    approved = review.approve(site.board, site.config, operator, task_id, note=note.strip() or None, commit=commit)
    return {"say": f"Approved {commit[:12] if approved.content.start else 'the work'}."}


@router.post("/{task_id}/request-changes")
def request_changes(site: OurSite, operator: Operator, task_id: str, note: Field, commit: Field = "") -> Reply:
    review.request_changes(site.board, site.config, operator, task_id, note, commit=commit or None)
    return {"go": card_url(task_id)}


@router.post("/{task_id}/land")
def land(site: OurSite, operator: Operator, task_id: str, commit: Field = "") -> Reply:
    """The dispatcher takes it from here, and the page follows."""
    _, refused = landing.request(site.board, site.config, operator, [task_id], commit=commit or None)
    if refused:
        raise refused[task_id]
    [submission] = landing.progress(site.board, [task_id])
    if submission.landed:
        return {"say": f"{task_id} has landed."}
    if submission.stage == "accepted" and not submission.content.has_change:
        return {"say": f"{task_id} changed nothing, so there is nothing to land."}
    return {"say": f"{task_id} is queued to land."}


@router.post("/land")
def land_all(site: OurSite, operator: Operator) -> Reply:
    """Queue every approved card, as `land --all --no-wait` does."""
    wanted, undone = landing.ready(site.board)
    taken, refused = landing.request(site.board, site.config, operator, wanted)
    left_out = [*map(str, refused.values()), *(f"{each} is left out, as its landing was undone." for each in undone)]
    if not taken:
        raise Conflict("\n".join(left_out[:10]) or "nothing is ready to land. Approve a card first.")
    queued = f"{len(taken)} {'card is' if len(taken) == 1 else 'cards are'} queued to land."
    return {"say": "\n".join([queued, *left_out[:10]])}
