"""The report as a page."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from kanban_docker.operations.report import build
from kanban_docker.server.dashboard.rendering import page
from kanban_docker.server.dashboard.site import OurSite

router = APIRouter()


@router.get("/report")
def report(request: Request, site: OurSite, since: Annotated[str, Query(max_length=100)] = "") -> Response:
    found = build(site.board, since)
    start = time.strftime("%a %Y-%m-%d %H:%M %Z", time.localtime(found.since))
    return page(request, "report.html", report=found, since=since, start=start)
