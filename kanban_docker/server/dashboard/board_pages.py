"""Pages about many cards."""

from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, BackgroundTasks, Query, Request, Response

from kanban_docker.board import cards, graph, overview, spending
from kanban_docker.dispatch import status
from kanban_docker.operations import diagnostics
from kanban_docker.operations.diagnostics import Diagnostic
from kanban_docker.operations.explain import Explanation, lane_problem
from kanban_docker.server.dashboard import forms, layout
from kanban_docker.server.dashboard.rendering import page
from kanban_docker.server.dashboard.site import OurSite, Site

router = APIRouter()
_PER_COLUMN, _MATCHES, _PER_PAGE, _MOST_LISTED = 20, 40, 100, 2000
_FLAGGED, _DIAGNOSED = 3, 200
_GRAPHED = 120
Words = Annotated[str, Query(max_length=500)]
ColumnName = Literal["", "todo", "ready", "running", "blocked", "review", "done", "archived"]


@router.get("/")
def board(
    request: Request,
    site: OurSite,
    afterwards: BackgroundTasks,
    q: Words = "",
    lane: Words = "",
    tenant: Words = "",
    column: ColumnName = "",
    more: Annotated[Sequence[str], Query(max_length=200)] = (),
) -> Response:
    """Show the columns, or a search's matches in theirs. Each `more` lengthens a column, or the list of matches."""
    if not site.search.is_started:
        afterwards.add_task(site.search.build)
    wanted, text = overview.Filter(lane, tenant), q.strip()
    limits = {name: _limit(_PER_PAGE if column else _PER_COLUMN, more.count(name)) for name in overview.ALL_COLUMNS}
    most_matches, matches = _limit(_MATCHES, more.count("matches")), []
    if text:
        matches = site.search.find(text, wanted, column, most_matches + 1)
        columns = overview.arranged(site.board, matches[:most_matches])
    else:
        columns = overview.columns(site.board, wanted, limits, archived=column == "archived")
    shown = {name: found for name, found in columns.items() if name == column or not column}
    chosen = {
        name: value for name, value in {"q": q, "lane": lane, "tenant": tenant, "column": column}.items() if value
    }
    return page(
        request,
        "board.html",
        columns=shown,
        only=column,
        text=text,
        wanted=wanted,
        is_filtered=bool(text or any(wanted)),
        is_empty=not any(each.total for each in shown.values()),
        matches_shown=most_matches if len(matches) > most_matches else None,
        more=lambda name: "/?" + urlencode({**chosen, "more": [*more, name]}, doseq=True),
        most=_MOST_LISTED,
        lanes=sorted({*site.config.lanes, *overview.assignees(site.board), lane} - {""}),
        tenants=sorted({*overview.tenants(site.board), tenant} - {""}),
        troubles=_troubles(site),
        findings=[] if text else _first_diagnostics(site, columns),
    )


def _limit(first: int, times_more: int) -> int:
    return min(first + times_more * _PER_PAGE, _MOST_LISTED)


def _troubles(site: Site) -> list[Explanation]:
    """What is wrong with the dispatcher or a lane rather than with a card."""
    known = status.read(site.board)
    outages = list(known.outages.values())
    troubles = [Explanation("config_error", known.config_error)] if known.config_error else []
    troubles += [Explanation("lane_problem", outage) for outage in outages]
    return troubles + [
        lane_problem(name, lane) for name, lane in known.lanes.items() if lane.problem and lane.problem not in outages
    ]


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
    drawing = layout.arrange(found)
    unfinished = (node.tile.id for node in drawing.nodes if node.tile.status not in ("done", "archived"))
    in_view = centre.id if centre else next(unfinished, None)
    return page(request, "graph.html", centre=centre, in_view=in_view, is_cut=found.is_cut, drawing=drawing)


@router.get("/new")
def new_card(request: Request, site: OurSite, parent: Words = "") -> Response:
    return page(request, "new.html", lanes=site.config.lanes, parent=parent, key=forms.new_key())
