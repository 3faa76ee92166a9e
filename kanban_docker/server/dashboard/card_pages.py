"""Pages about one card."""

from typing import Any

from fastapi import APIRouter, Request, Response

from kanban_docker.board import details, overview
from kanban_docker.operations import changes, diagnostics, queries
from kanban_docker.operations import review as reviews
from kanban_docker.operations.explain import explain
from kanban_docker.server.dashboard import patches
from kanban_docker.server.dashboard.rendering import page
from kanban_docker.server.dashboard.site import OurSite, Site

router = APIRouter(prefix="/cards")
_RELATIVES = 30


def _card(site: Site, task_id: str) -> dict[str, Any]:
    whole = queries.show(site.board, task_id)
    return {"whole": whole, "card": whole.card, "why": explain(site.board, task_id, whole)}


@router.get("/{task_id}")
def card(request: Request, site: OurSite, task_id: str) -> Response:
    shown = _card(site, task_id)
    return page(
        request,
        "card.html",
        **shown,
        parents=overview.named(site.board, shown["whole"].parents[:_RELATIVES]),
        children=overview.named(site.board, shown["whole"].children[:_RELATIVES]),
        findings=diagnostics.find(site.board, site.config.dispatcher.stranded_threshold, task_id),
        lanes=sorted({*site.config.lanes, shown["card"].assignee or ""} - {""}),
        now=site.board.now(),
    )


@router.get("/{task_id}/review")
def review(request: Request, site: OurSite, task_id: str, seen: str = "") -> Response:
    """Show a card's diff and verdicts. An open page keeps its diff, and names that revision as `seen`."""
    patch = None
    if not (seen and "x-after" in request.headers):
        branch = changes.branch_now(site.board, task_id)
        seen = branch.head if branch else reviews.revision(site.board, task_id)
        patch = patches.read(site.board, branch) if branch else None
    shown = _card(site, task_id)
    whole: details.CardDetails = shown["whole"]
    checks = [each for each in whole.judgements if each.gate == "check" and each.revision == seen]
    summary = whole.submission.summary if whole.submission else None
    return page(
        request,
        "review.html",
        **shown,
        seen=seen,
        patch=patch,
        is_stale=bool(not patch and whole.branch and reviews.revision(site.board, task_id) != seen),
        check=checks[-1] if checks else None,
        summary=summary or whole.latest_summary,
        verdicts=[each for each in whole.judgements if each.gate != "check"],
    )
