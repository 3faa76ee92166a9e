"""The HTTP API: routes and error codes. What each call does is in desk.py and pulling.py."""

import asyncio
import importlib
import time
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

import kanban_docker
from kanban_docker import errors
from kanban_docker.dispatch import verdicts
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.dispatch.verdicts import Verdict
from kanban_docker.operations.delegation import CardRequest
from kanban_docker.operations.worker import Reply, WorkerOperations
from kanban_docker.server import pulling, reference
from kanban_docker.server.auth import Auth
from kanban_docker.server.refusals import status_of

_BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}

router = APIRouter(prefix="/v1")
Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
RetryKey = Annotated[
    str | None, Header(alias="Idempotency-Key", max_length=200, description="Send the same key again to retry safely.")
]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Comment(_Body):
    body: str


class Heartbeat(_Body):
    note: str | None = None


class Link(_Body):
    parent: str
    child: str


def _desk(request: Request, _: Bearer, retry_key: RetryKey = None) -> WorkerOperations:
    if request.state.claim is None:
        raise errors.Forbidden("this call needs a run's token. A lane's token is only for POST /v1/claims.")
    return WorkerOperations(request.app.state.dispatcher, request.state.claim, retry_key)


OwnRun = Annotated[WorkerOperations, Depends(_desk)]


@router.get("/card")
def show(desk: OwnRun) -> Reply:
    """This run's card, with its parents' handoffs, comments, runs and events."""
    return desk.show()


@router.post("/comments")
def comment(desk: OwnRun, comment: Comment) -> Reply:
    """Add to the card's thread."""
    return desk.comment(comment.body)


@router.post("/heartbeat")
def heartbeat(desk: OwnRun, heartbeat: Heartbeat | None = None) -> Reply:
    """Renew the claim. A 409 means that the run is over: stop working."""
    return desk.heartbeat(heartbeat.note if heartbeat else None)


@router.post("/attachments", openapi_extra={"requestBody": _BYTES})
async def attach(desk: OwnRun, name: str, request: Request) -> Reply:
    """Keep the request's body as a file on the card."""
    return await run_in_threadpool(desk.attach, name, await request.body())


@router.post("/verdict")
def end(desk: OwnRun, verdict: Verdict) -> Reply:
    """End the run. A run has one verdict; sending the same one again is harmless."""
    return desk.end(verdict)


@router.get("/lanes")
def lanes(desk: OwnRun) -> Reply:
    """The lanes that this run may give cards to."""
    return desk.lanes()


@router.post("/cards")
def create(desk: OwnRun, card: CardRequest) -> Reply:
    """Make a card."""
    return desk.create(card)


@router.post("/links")
def link(desk: OwnRun, link: Link) -> Reply:
    """Make one card wait for another. Each must be this run's card, or one that it made."""
    return desk.link(link.parent, link.child)


@router.post("/claims", responses={204: {"description": "No card came up in time."}})
async def claim(
    request: Request,
    bearer: Bearer,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for a card.")] = 0,
    retry_key: RetryKey = None,
) -> Any:
    """With a lane's token: claim its next card. The reply has the card, and the `token` for the other calls."""
    if request.state.claim is not None:
        raise errors.Forbidden("a run's token cannot claim cards. Use one from `kanban-docker token create`.")
    dispatcher: Dispatcher = request.app.state.dispatcher
    give_up, seen = time.monotonic() + wait, None
    while not await request.is_disconnected():
        # Whatever could free a card also causes a pass, except the end of its backoff.
        if seen != (moment := (dispatcher.passes, int(time.monotonic()))):
            seen = moment
            if reply := await run_in_threadpool(pulling.claim_next, dispatcher, bearer.credentials, retry_key):
                return reply
        if time.monotonic() >= give_up or request.app.state.is_closing():
            break
        await asyncio.sleep(0.02)
    return Response(status_code=204)


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"error": verdicts.describe(error.errors())}, 400)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": f"{error.detail}. The routes are listed at /docs."}, error.status_code)
    return JSONResponse({"error": str(error).encode(errors="replace").decode()}, status_of(error))


class _McpOnDemand:
    """The MCP SDK is slow to load and large, and many boards have no agent."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        mcp = await run_in_threadpool(importlib.import_module, "kanban_docker.server.mcp")
        await mcp.McpApp(self._dispatcher)(scope, receive, send)


def make_app(dispatcher: Dispatcher, is_closing: Callable[[], bool]) -> FastAPI:
    app = FastAPI(title="kanban-docker", version=kanban_docker.__version__, docs_url=None, redoc_url=None)
    app.state.dispatcher, app.state.is_closing = dispatcher, is_closing
    app.include_router(router)
    app.add_route("/docs", reference.page, include_in_schema=False)
    app.add_route("/mcp", _McpOnDemand(dispatcher), include_in_schema=False)  # type: ignore[arg-type]
    app.add_middleware(Auth, dispatcher=dispatcher)
    for kind in (errors.KanbanError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    return app
