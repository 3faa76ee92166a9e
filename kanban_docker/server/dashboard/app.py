"""Puts the dashboard in front of the API. The two share a port and nothing else: neither takes the other's keys."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from kanban_docker.errors import KanbanError
from kanban_docker.server.dashboard import (
    actions,
    auth,
    board_pages,
    card_pages,
    downloads,
    feed,
    forms,
    metrics,
    rendering,
    report_page,
    review_files,
    review_pages,
)
from kanban_docker.server.dashboard.site import Site
from kanban_docker.web import status_of

_API_ROOTS = ("v1", "mcp", "docs", "openapi.json")


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return rendering.problem(request, 400, forms.describe(error.errors()))
    if isinstance(error, HTTPException):
        return rendering.problem(request, error.status_code, f"{error.detail}. Check the address.")
    return rendering.problem(request, status_of(error), str(error))


def make_app(site: Site, api: ASGIApp) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.site = site
    for module in (board_pages, card_pages, report_page, review_pages, actions, downloads, feed, auth, metrics):
        app.include_router(module.router)
    app.include_router(review_files.router)
    app.include_router(review_files.downloads)
    for kind in (KanbanError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    dashboard = auth.Auth(app, site, [*downloads.router.routes, *review_files.downloads.routes, *metrics.router.routes])

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        root = scope["path"][1:].partition("/")[0]
        await (api if root in _API_ROOTS else dashboard)(scope, receive, send)

    return either
