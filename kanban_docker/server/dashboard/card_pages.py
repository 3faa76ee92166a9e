"""Pages about one card."""

from typing import Any

from fastapi import APIRouter, Request, Response

from kanban_docker.board import cards, deliveries, details, overview
from kanban_docker.operations import diagnostics
from kanban_docker.operations.explain import explain
from kanban_docker.pipeline import code
from kanban_docker.server.dashboard import patches
from kanban_docker.server.dashboard.rendering import page
from kanban_docker.server.dashboard.site import OurSite, Site

router = APIRouter(prefix="/cards")
_RELATIVES = 30


def _card(site: Site, task_id: str) -> dict[str, Any]:
    with site.board.read():
        whole, why = details.read(site.board, task_id), explain(site.board, task_id)
        [tile] = overview.named(site.board, [task_id])
    return {"whole": whole, "card": whole.card, "tile": tile, "why": why}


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
    """An open page keeps the diff that it came with, and names that revision as `seen` when it asks for news."""
    patch = None
    if not (seen and "x-after" in request.headers):
        commits = code.current(site.board, task_id)
        seen = commits.head if commits else code.revision(site.board, cards.get(site.board, task_id))
        patch = commits and patches.read(commits)
    shown = _card(site, task_id)
    whole: details.CardDetails = shown["whole"]
    checks = [finding for finding in whole.findings if finding.gate == "check" and finding.revision == seen]
    delivery = deliveries.find(site.board, task_id)
    return page(
        request,
        "review.html",
        **shown,
        seen=seen,
        patch=patch,
        is_stale=bool(whole.work and whole.work.head != seen),
        check=checks[-1] if checks else None,
        summary=(delivery and delivery.summary) or shown["tile"].review_request or whole.latest_summary,
        verdicts=[finding for finding in whole.findings if finding.gate != "check"],
    )
