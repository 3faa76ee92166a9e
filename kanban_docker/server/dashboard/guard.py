"""Decides who gets in, before any of a request's body is read, and limits what any reply may do in a browser."""

import re
import time

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kanban_docker.board import limits, sessions
from kanban_docker.errors import Unavailable
from kanban_docker.lanes.hosts import as_address
from kanban_docker.server.bearer import bearer_token
from kanban_docker.server.dashboard import rendering
from kanban_docker.server.dashboard.site import Site, Visit
from kanban_docker.server.refusals import Refusal, for_size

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


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app, self._site = app, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (await self._refuse(Request(scope)) or self._app)(scope, receive, send_guarded)

    async def _refuse(self, request: Request) -> Response | None:
        if request.scope["path"] == "/healthz":
            return None
        try:
            refusal = self._strange_host(request) or self._forgery(request) or self._excess(request)
            refusal = refusal or await run_in_threadpool(self._stranger, request)
            if not refusal and (seen := request.headers.get("x-after")) and getattr(request.state, "visit", None):
                # An open page asks for itself again, and is answered when the board has changed.
                await self._site.wait_until(lambda: self._site.version() != seen)
                refusal = await run_in_threadpool(self._stranger, request)
        except Unavailable as error:
            refusal = 503, str(error)
        return rendering.problem(request, *refusal) if refusal else None

    def _strange_host(self, request: Request) -> Refusal | None:
        """DNS rebinding needs a name, so any address is safe."""
        name = re.sub(r":[0-9]*$", "", request.headers.get("host", "").lower()).strip("[]")
        if name in self._site.host_names or as_address(name):
            return None
        return 421, "the dashboard is not served under this host name. Give the name to `serve --public-url`."

    def _forgery(self, request: Request) -> Refusal | None:
        """A SameSite cookie is not enough: every port of localhost is the same site."""
        if request.method in ("GET", "HEAD"):
            return None
        own = {f"{request.scope['scheme']}://{request.headers['host']}".lower(), self._site.public_url} - {None}
        if request.headers.get("origin") not in own:
            return 403, "the request did not come from the dashboard's own page. Behind a proxy, set --public-url."
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            return 415, "the body must be JSON. Use the dashboard's own page, with JavaScript on."
        return None

    def _excess(self, request: Request) -> Refusal | None:
        return for_size(request.headers, _SIGN_IN_BYTES if request.scope["path"] == "/sign-in" else limits.ATTACHMENT)

    def _stranger(self, request: Request) -> Refusal | None:
        site, path = self._site, request.scope["path"]
        if path == "/sign-in" or path.startswith("/static/"):
            return None
        request.state.visit = None
        if operator := sessions.find(site.board, "browser", request.cookies.get(site.cookie, "")):
            request.state.visit = Visit(operator, site.board.paths.slug, site.version(), time.monotonic())
            return None
        if path != "/metrics":
            return 401, "you are not signed in. Get a link with `kanban-docker dashboard`."
        if sessions.find(site.board, "metrics", bearer_token(request.headers)):
            return None
        return 401, "send `Authorization: Bearer TOKEN`, with a token from `kanban-docker dashboard metrics-token`."
