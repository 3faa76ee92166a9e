"""A worker's tools over MCP, with Hermes's names and arguments. The rules are in operations/worker.py."""

import base64
from functools import partial
from typing import Any, Literal

from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from kanban_docker.board import limits
from kanban_docker.board.lifecycle import BlockKind
from kanban_docker.dispatch import verdicts
from kanban_docker.dispatch.verdicts import Verdict
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.operations.delegation import CardRequest
from kanban_docker.operations.worker import Reply, WorkerOperations, Workers
from kanban_docker.server import tools


class _Tool(tools.Tool):
    def run(self, worker: WorkerOperations) -> Reply:
        raise NotImplementedError


class _OnOwnCard(_Tool):
    task_id: str | None = Field(None, description="Leave this out: it can only be your own card.")


class _Handoff(_OnOwnCard):
    summary: str | None = Field(None, description="A few sentences for whoever picks up from here.")
    metadata: dict[str, Any] | None = Field(None, description="Facts for programs, such as the files changed.")
    artifacts: list[str] = Field([], description="Paths of files in the workspace to keep on the card.")


class Show(_OnOwnCard):
    """Read your card: its text, the handoffs of its parents, its comments and its earlier attempts."""

    name = "kanban_show"

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.show()


class Complete(_Handoff):
    """Declare the work finished. This ends your run, so call it last."""

    name = "kanban_complete"
    result: str | None = Field(None, description="An older name for summary.")
    created_cards: list[str] = Field([], description="Ids that kanban_create gave you, to note in the handoff.")

    def run(self, worker: WorkerOperations) -> Reply:
        facts = {**(self.metadata or {}), "created_cards": self.created_cards} if self.created_cards else self.metadata
        return worker.end(
            Verdict(
                outcome="complete", summary=self.summary, reason=self.result, metadata=facts, artifacts=self.artifacts
            )
        )


class RequestReview(_Handoff):
    """Hand the work in for review instead of declaring it finished. This ends your run."""

    name = "kanban_request_review"

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.end(
            Verdict(outcome="request_review", summary=self.summary, metadata=self.metadata, artifacts=self.artifacts)
        )


class Block(_OnOwnCard):
    """Hand the card over to a person, because you cannot go on or cannot decide. This ends your run."""

    name = "kanban_block"
    reason: str = Field(description="What is in the way, and what would clear it.")
    kind: BlockKind | None = Field(None, description="With `dependency` the card waits for its parents instead.")

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.end(Verdict(outcome="block", reason=self.reason, kind=self.kind))


class Approve(_OnOwnCard):
    """Accept the work that you reviewed. This ends your run."""

    name = "kanban_approve"
    summary: str | None = Field(None, description="What you checked.")
    metadata: dict[str, Any] | None = Field(None, description="Facts for programs, such as the tests run.")

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.end(Verdict(outcome="approve", summary=self.summary, metadata=self.metadata))


class RequestChanges(_OnOwnCard):
    """Send the work that you reviewed back to its author. This ends your run."""

    name = "kanban_request_changes"
    reason: str = Field(description="Everything that must change, exactly enough to act on.")

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.end(Verdict(outcome="request_changes", reason=self.reason))


class Comment(_OnOwnCard):
    """Leave a note on your card, for people and for later runs."""

    name = "kanban_comment"
    body: str = Field(description="Markdown.")

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.comment(self.body)


class LineComment(_OnOwnCard, verdicts.LineComment):
    """Comment on lines of the work that you are reviewing. Your verdict sends the comment, with the code quoted."""

    name = "kanban_line_comment"

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.line_comment(self)


class Comments(_OnOwnCard):
    """Get the new comments on your card that you have not been shown yet."""

    name = "kanban_comments"

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.new_comments()


class Heartbeat(_OnOwnCard):
    """Tell the board how long work is going."""

    name = "kanban_heartbeat"
    note: str | None = Field(None, description="One line on where you are.")

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.heartbeat(self.note)


class Attach(_OnOwnCard):
    """Keep a small file on your card."""

    name = "kanban_attach"
    filename: str
    content_base64: str
    content_type: str | None = Field(None, description="Not needed: the file's name tells its type.")

    def run(self, worker: WorkerOperations) -> Reply:
        try:
            content = base64.b64decode("".join(self.content_base64.split()), validate=True)
        except ValueError as error:
            raise Invalid("content_base64 is not base64. Encode the file's bytes.") from error
        return worker.attach(self.filename, content)


class Create(_Tool):
    """Make a card for a lane to work on. Its worker sees only that card and its parents' handoffs."""

    name = "kanban_create"
    title: str
    assignee: str = Field(description="The name of a lane.")
    body: str | None = Field(None, description="All that the worker must know, and how to tell that it is done.")
    parents: list[str] = Field([], description="Cards that must be done first: yours, or ones that you made.")
    stack: bool = Field(False, description="Start on the parents' work while it still awaits a person's review.")
    priority: int = Field(0, description="Higher starts sooner.")
    max_runtime_seconds: int | None = None
    idempotency_key: str | None = Field(None, description="The same key again gives the same card, not a second.")
    workspace_kind: Literal["scratch"] = "scratch"

    def run(self, worker: WorkerOperations) -> Reply:
        reply = worker.create(CardRequest(**self.model_dump(exclude={"workspace_kind"})))
        return {"task_id": reply["id"], **reply}


class Link(_Tool):
    """Make the child wait until the parent is done. Each must be your card, or one that you made."""

    name = "kanban_link"
    parent_id: str
    child_id: str

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.link(self.parent_id, self.child_id)


class List(_Tool):
    """List the cards that you may see, and the lanes that you may give cards to."""

    name = "kanban_list"
    assignee: str | None = None
    status: str | None = None
    tenant: str | None = None
    include_archived: bool = False
    limit: int = Field(50, ge=1, le=200)

    def run(self, worker: WorkerOperations) -> Reply:
        return worker.cards(**self.model_dump())


_VERDICTS = (Complete, RequestReview, Approve, RequestChanges, Block)
_TOOLS = (Show, *_VERDICTS, Comment, LineComment, Comments, Heartbeat, Attach, Create, Link, List)


def _tools_of(worker: WorkerOperations) -> dict[str, type[_Tool]]:
    actions = worker.offered_actions()
    return {tool.name: tool for tool in _TOOLS if tool.name.removeprefix("kanban_") in actions}


def _call(worker: WorkerOperations, name: str, arguments: dict[str, Any]) -> Reply:
    offered = _tools_of(worker)
    if name not in offered:
        raise Forbidden(f"this run is the card's {worker.role}, and has no such tool. It has: {', '.join(offered)}.")
    call = offered[name].model_validate(arguments)
    if isinstance(call, _OnOwnCard):
        worker.require_own_card(call.task_id)
    return call.run(worker)


def _server(worker: WorkerOperations) -> Server[Any]:
    return tools.server(lambda: _tools_of(worker).values(), partial(_call, worker))


class McpApp:
    """An ASGI app for behind the Auth. Each request gets a server of its own, so there is no lifespan to run."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        retry_key = Headers(scope=scope).get("idempotency-key", "")[: limits.NAME] or None
        worker = await run_in_threadpool(self._workers.operations, scope["state"]["claim"], retry_key)
        manager = StreamableHTTPSessionManager(
            _server(worker), json_response=True, stateless=True, max_request_body_size=limits.ATTACHMENT
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)
