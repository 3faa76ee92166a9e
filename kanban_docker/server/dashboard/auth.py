"""Signs browsers in and out, admits each request before its body is read, and limits what a reply may do.

There is no cookie, since a browser sends cookies to every port of a host. It keeps its session's secret in storage
that only this origin can read, and static/session.js sends it in a header. A plain navigation has no such header, so
it gets the sign-in page, whose script then fetches the page that was asked for.
"""

import re
import time
from collections.abc import Sequence
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.routing import BaseRoute, Match
from starlette.types import Message, Receive, Scope, Send

from kanban_docker.board import limits
from kanban_docker.errors import Forbidden, Unavailable
from kanban_docker.lanes.hosts import as_address
from kanban_docker.operations import access
from kanban_docker.server.dashboard import rendering
from kanban_docker.server.dashboard.site import OurSite, SignedIn, Site
from kanban_docker.web import Refusal, bearer_token, size_refusal

router = APIRouter()
SESSION_HEADER = "X-Kanban-Session"  # Not Authorization, which a reverse proxy may want for itself
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SIGN_IN_BYTES = 1024


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    return rendering.page(request, "sign_in.html")


@router.post("/sign-in")
def sign_in(request: Request, site: OurSite, secret: Annotated[str, Body(embed=True)]) -> dict[str, str]:
    """Trade a one-use link's secret for a session's. A browser that is signed in may open its spent link again."""
    try:
        return {"go": "/", "session": access.sign_in(site.board, secret)}
    except Forbidden:
        if access.find_session(site.board, "browser", request.headers.get(SESSION_HEADER, "")):
            return {"go": "/"}
        raise


@router.post("/sign-out")
def sign_out(request: Request, site: OurSite) -> dict[str, str]:
    access.sign_out(site.board, request.state.signed_in.session)
    return {"go": "/sign-in", "session": ""}


class Auth:
    """Wraps the dashboard. `files` are the routes whose replies are not pages, which a browser opens with a ticket."""

    def __init__(self, app: FastAPI, site: Site, files: Sequence[BaseRoute]) -> None:
        self._app, self._site, self._files = app, site, files

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        scope["app"] = self._app  # Pages that are rendered here find the site there.
        handler = await self._own_reply(Request(scope)) or self._app
        await handler(scope, receive, send_guarded)

    async def _own_reply(self, request: Request) -> Response | None:
        """The reply to a request that is not to reach its route."""
        if request.scope["path"] == "/healthz":
            return None
        request.state.signed_in = None
        try:
            refusal = self._check_host(request) or self._check_origin(request) or self._check_size(request)
            refusal = refusal or await run_in_threadpool(self._authenticate, request)
        except Unavailable as error:
            refusal = 503, str(error)
        if refusal:
            return rendering.problem(request, *refusal)
        if request.state.signed_in and "x-navigation" in request.headers and self._is_file(request):
            url = request.url.remove_query_params("ticket")
            address = f"{quote(request.scope['path'])}?{url.query}"
            return rendering.page(request, "download.html", address=address, version=None)  # No live updates
        return None

    def _is_file(self, request: Request) -> bool:
        return any(route.matches(request.scope)[0] is Match.FULL for route in self._files)

    def _check_host(self, request: Request) -> Refusal | None:
        """Refuse a host name that is not ours. DNS rebinding needs a name, so any address is safe."""
        name = re.sub(r":[0-9]*$", "", request.headers.get("host", "").lower()).strip("[]")
        if name in self._site.host_names or as_address(name):
            return None
        return 421, "the dashboard is not served under this host name. Give the name to `serve --public-url`."

    def _check_origin(self, request: Request) -> Refusal | None:
        """Refuse a change that another page asks for."""
        if request.method in ("GET", "HEAD"):
            return None
        own = {f"{request.scope['scheme']}://{request.headers['host']}".lower(), self._site.public_url} - {None}
        if request.headers.get("origin") not in own:
            return 403, "the request did not come from the dashboard's own page. Behind a proxy, set --public-url."
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            return 415, "the body must be JSON. Use the dashboard's own page, with JavaScript on."
        return None

    def _check_size(self, request: Request) -> Refusal | None:
        return size_refusal(
            request.headers, _SIGN_IN_BYTES if request.scope["path"] == "/sign-in" else limits.ATTACHMENT
        )

    def _authenticate(self, request: Request) -> Refusal | None:
        site, path = self._site, request.scope["path"]
        if path == "/sign-in" or path.startswith("/static/"):
            return None
        if session := access.find_session(site.board, "browser", request.headers.get(SESSION_HEADER, "")):
            request.state.signed_in = SignedIn(session, site.watcher.version(), time.monotonic())
            return None
        if self._is_file(request) and site.tickets.admits(path, request.query_params.get("ticket", "")):
            return None
        if path != "/metrics":
            return 401, "you are not signed in. Get a link with `kanban-docker dashboard`."
        if access.find_session(site.board, "metrics", bearer_token(request.headers)):
            return None
        return 401, "send `Authorization: Bearer TOKEN`, with a token from `kanban-docker dashboard metrics-token`."
