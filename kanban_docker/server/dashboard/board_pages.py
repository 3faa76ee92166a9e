"""Pages about many cards."""

import os
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from kanban_docker.board import cards, graph, overview, spending
from kanban_docker.dispatch import status
from kanban_docker.operations import diagnostics
from kanban_docker.operations.diagnostics import Diagnostic
from kanban_docker.server.dashboard import layout
from kanban_docker.server.dashboard.rendering import page
from kanban_docker.server.dashboard.site import OurSite, Site

router = APIRouter()
_PER_COLUMN, _PER_PAGE, _MOST_LISTED = 20, 100, 2000
_FLAGGED, _DIAGNOSED = 3, 200
_GRAPHED = 120
Words = Annotated[str, Query(max_length=500)]
ColumnName = Literal["", "todo", "ready", "running", "blocked", "review", "done", "archived"]


@router.get("/")
def board(
    request: Request,
    site: OurSite,
    q: Words = "",
    lane: Words = "",
    tenant: Words = "",
    column: ColumnName = "",
    limit: Annotated[int, Query(ge=1, le=_MOST_LISTED)] = _PER_PAGE,
) -> Response:
    wanted = overview.Filter(q.strip(), lane, tenant)
    columns = overview.columns(site.board, wanted, limit if column else _PER_COLUMN, archived=column == "archived")
    chosen = {name: value for name, value in {"q": q, "lane": lane, "tenant": tenant}.items() if value}
    return page(
        request,
        "board.html",
        columns={column: columns[column]} if column else columns,
        only=column,
        wanted=wanted,
        is_filtered=any(wanted),
        is_empty=not (column or any(wanted) or any(each.total for each in columns.values())),
        more=lambda name, shown: "/?" + urlencode({**chosen, "column": name, "limit": _next_limit(shown)}),
        most=_MOST_LISTED,
        lanes=sorted({*site.config.lanes, *overview.assignees(site.board), lane} - {""}),
        tenants=sorted({*overview.tenants(site.board), tenant} - {""}),
        troubles=_troubles(site),
        findings=_first_diagnostics(site, columns),
    )


def _next_limit(shown: int) -> int:
    return min((shown // _PER_PAGE + 1) * _PER_PAGE, _MOST_LISTED)


def _troubles(site: Site) -> list[str]:
    """What is wrong with the dispatcher rather than with a card."""
    known = status.read(site.board)
    outages = list(known.outages.values())
    lanes = [
        f"Lane '{name}' is not ready: {lane.problem}"
        for name, lane in known.lanes.items()
        if lane.problem and lane.problem not in outages
    ]
    return [*filter(None, [known.config_error]), *outages, *lanes]


def _first_diagnostics(site: Site, columns: dict[str, overview.Column]) -> list[Diagnostic]:
    """Diagnose a few likely cards. A full diagnosis would read every one that is ready or blocked."""
    likely = [tile.id for name in ("blocked", "review", "running") for tile in columns[name].tiles[:_PER_COLUMN]]
    found: list[Diagnostic] = []
    for task_id in [*likely, *overview.oldest_ready(site.board, _FLAGGED)]:
        if len(found) < _FLAGGED:
            found += diagnostics.find(site.board, site.config.dispatcher.stranded_threshold, task_id)
    return found


@router.get("/diagnostics")
def diagnosis(request: Request, site: OurSite) -> Response:
    findings = diagnostics.find(site.board, site.config.dispatcher.stranded_threshold, None)
    return page(
        request,
        "diagnostics.html",
        troubles=_troubles(site),
        findings=findings[:_DIAGNOSED],
        total=len(findings),
        known=status.read(site.board),
        stats=cards.stats(site.board),
        spent_by_lane=spending.by_lane(site.board),
        spent_by_day=spending.by_day(site.board),
    )


@router.get("/graph")
def dependencies(request: Request, site: OurSite, card: Words = "") -> Response:
    centre = cards.get(site.board, card) if card else None
    found = graph.around(site.board, centre.id if centre else None, _GRAPHED)
    return page(request, "graph.html", centre=centre, is_cut=found.is_cut, drawing=layout.arrange(found))


@router.get("/new")
def new_card(request: Request, site: OurSite, parent: Words = "") -> Response:
    return page(request, "new.html", lanes=site.config.lanes, parent=parent, key=f"dashboard-{os.urandom(8).hex()}")
