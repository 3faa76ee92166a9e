"""Pages about one card."""

from typing import Any

from fastapi import APIRouter, Request, Response

from kanban_docker.board import cards, overview
from kanban_docker.operations import diagnostics, queries, steering, transcript
from kanban_docker.operations.explain import explain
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
    lane = site.config.spec_of(shown["card"].assignee)
    return page(
        request,
        "card.html",
        **shown,
        lane_time_limit=lane.time_limit if lane else None,
        is_script=site.runs_scripts(shown["card"].assignee),
        parents=overview.named(site.board, shown["whole"].parents[:_RELATIVES]),
        children=overview.named(site.board, shown["whole"].children[:_RELATIVES]),
        findings=diagnostics.find(site.board, site.config.dispatcher.stranded_threshold, task_id),
        lanes=sorted({*site.config.lanes, shown["card"].assignee or ""} - {""}),
        now=site.board.now(),
        transcripts=transcript.of_card(site.board, shown["whole"]),
        steers=steering.steers(site.board, shown["whole"]),
        may_steer=steering.is_possible(site.board, task_id),
    )


@router.get("/{task_id}/edit")
def edit(request: Request, site: OurSite, task_id: str) -> Response:
    return page(request, "edit.html", card=cards.get(site.board, task_id))
