"""The HTTP API: routes and error codes. The rules are in operations/worker.py."""

import asyncio
import threading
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
from starlette.types import ASGIApp

import kanban_docker
from kanban_docker import errors
from kanban_docker.dispatch import verdicts
from kanban_docker.dispatch.verdicts import LineComment, Verdict
from kanban_docker.operations.delegation import CardRequest
from kanban_docker.operations.worker import Reply, WorkerOperations, Workers
from kanban_docker.server import reference
from kanban_docker.server.auth import Auth
from kanban_docker.server.http_server import OnDemand
from kanban_docker.web import status_of
lazy from kanban_docker.server.mcp import McpApp  # The SDK is slow to load and large, and many boards have no agent.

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


def _own_run(request: Request, _: Bearer, retry_key: RetryKey = None) -> WorkerOperations:
    workers: Workers = request.app.state.workers
    return workers.operations(request.state.claim, retry_key)


OwnRun = Annotated[WorkerOperations, Depends(_own_run)]


@router.get("/card")
def show(worker: OwnRun) -> Reply:
    """This run's card, with its parents' handoffs, comments, runs and events."""
    return worker.show()


@router.post("/comments")
def comment(worker: OwnRun, comment: Comment) -> Reply:
    """Add to the card's thread."""
    return worker.comment(comment.body)


@router.post("/line-comments")
def line_comment(worker: OwnRun, comment: LineComment) -> Reply:
    """As a reviewer: comment on lines of the work. Your verdict sends the comment."""
    return worker.line_comment(comment)


@router.get("/comments")
def new_comments(worker: OwnRun) -> Reply:
    """The comments that others have added during this run. Each is given once, here or by a heartbeat."""
    return worker.new_comments()


@router.post("/heartbeat")
def heartbeat(worker: OwnRun, heartbeat: Heartbeat | None = None) -> Reply:
    """Renew the claim, and get any new comments. A 409 means that the run is over: stop working."""
    return worker.heartbeat(heartbeat.note if heartbeat else None)


@router.post("/attachments", openapi_extra={"requestBody": _BYTES})
async def attach(worker: OwnRun, name: str, request: Request) -> Reply:
    """Keep the request's body as a file on the card."""
    return await run_in_threadpool(worker.attach, name, await request.body())


@router.post("/verdict")
def end(worker: OwnRun, verdict: Verdict) -> Reply:
    """End the run. A run has one verdict; sending the same one again is harmless."""
    return worker.end(verdict)


@router.get("/lanes")
def lanes(worker: OwnRun) -> Reply:
    """The lanes that this run may give cards to."""
    return worker.lanes()


@router.post("/cards")
def create(worker: OwnRun, card: CardRequest) -> Reply:
    """Make a card."""
    return worker.create(card)


@router.post("/links")
def link(worker: OwnRun, link: Link) -> Reply:
    """Make one card wait for another. Each must be this run's card, or one that it made."""
    return worker.link(link.parent, link.child)


@router.post("/claims", responses={204: {"description": "No card came up in time."}})
async def claim(
    request: Request,
    bearer: Bearer,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for a card.")] = 0,
    retry_key: RetryKey = None,
) -> Any:
    """With a lane's token: claim its next card. The reply has the card, and the `token` for the other calls."""
    state = request.app.state
    workers: Workers = state.workers
    give_up, seen = time.monotonic() + wait, None
    while not await request.is_disconnected():
        # Whatever could free a card also causes a pass, except the end of its backoff.
        if seen != (moment := (state.reconcile_count(), int(time.monotonic()))):
            seen = moment
            if reply := await run_in_threadpool(workers.claim_next, bearer.credentials, retry_key):
                return reply
        if time.monotonic() >= give_up or state.closing.is_set():
            break
        await asyncio.sleep(0.02)
    return Response(status_code=204)


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"error": verdicts.describe(error.errors())}, 400)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": f"{error.detail}. The routes are listed at /docs."}, error.status_code)
    return JSONResponse({"error": str(error).encode(errors="replace").decode()}, status_of(error))


def _load_mcp(workers: Workers) -> ASGIApp:
    return McpApp(workers)


def make_app(workers: Workers, reconcile_count: Callable[[], int], closing: threading.Event) -> FastAPI:
    app = FastAPI(title="kanban-docker", version=kanban_docker.__version__, docs_url=None, redoc_url=None)
    app.state.workers, app.state.reconcile_count, app.state.closing = workers, reconcile_count, closing
    app.include_router(router)
    app.add_route("/docs", reference.page, include_in_schema=False)
    app.add_route("/mcp", OnDemand(lambda: _load_mcp(workers)), include_in_schema=False)  # type: ignore[arg-type]
    app.add_middleware(Auth, workers=workers)
    for kind in (errors.KanbanError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    return app
