"""Checks a request's token and size before any of its body is read."""

from collections import Counter

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from kanban_docker.board import limits
from kanban_docker.board.claims import Claim
from kanban_docker.errors import Unavailable
from kanban_docker.operations.worker import Workers
from kanban_docker.web import Refusal, bearer_token, size_refusal

_PUBLIC = ("/docs", "/openapi.json")
_CALLS_AT_ONCE = 16


class Auth:
    def __init__(self, app: ASGIApp, workers: Workers) -> None:
        self._app, self._workers = app, workers
        self._open_calls: Counter[int] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PUBLIC:
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            is_known, claim = await run_in_threadpool(self._workers.identify, bearer_token(headers))
            refusal = self._refusal(headers, is_known, claim)
        except Unavailable as error:
            refusal = 503, str(error)
        if refusal:
            challenge = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            return await JSONResponse({"error": refusal[1]}, refusal[0], challenge)(scope, receive, send)
        scope.setdefault("state", {})["claim"] = claim
        # curl and wget call any body a form. With no cookies here, there is no forgery to guard against.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        call = Counter([claim.run_id] if claim else [])
        self._open_calls += call
        try:
            await self._app(scope, receive, send)
        finally:
            self._open_calls -= call

    def _refusal(self, headers: Headers, is_known: bool, claim: Claim | None) -> Refusal | None:
        if not is_known:
            return 401, "the token is missing, wrong or revoked. Send it as `Authorization: Bearer TOKEN`."
        if too_large := size_refusal(headers, limits.ATTACHMENT):
            return too_large
        if claim and self._open_calls[claim.run_id] >= _CALLS_AT_ONCE:
            return 429, f"a run may have {_CALLS_AT_ONCE} calls open at once. Try again."
        return None
