"""Carries an agent's calls to its lane's provider. The real key is added here and never goes back.

A call that meets a passing fault is tried again from here while the agent waits, since agents give up within seconds.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from kanban_docker.agents.preset import Api
from kanban_docker.errors import Forbidden, Invalid, TooLarge, Unavailable
from kanban_docker.proxy import model_apis
from kanban_docker.proxy.model_apis import ModelRoute, error_reply
from kanban_docker.proxy.model_call import Call, ModelPolicy, Stream
from kanban_docker.proxy.providers import Providers
from kanban_docker.proxy.reports import Reports
from kanban_docker.proxy.request_filter import NO_HOSTED_TOOLS, filter_request
from kanban_docker.proxy.upstream import Upstream
from kanban_docker.units import format_size
from kanban_docker.web import bearer_token, status_of

BODY_LIMIT = 32 * 2**20
CALLS_PER_TOKEN = 16
_FILTERED_ON_THE_LOOP = 256 * 2**10
_Reply = Response | Stream | None


class ModelProxy:
    """An ASGI app. `add_comments` takes a turn's token, API and filtered body, and returns the body to send."""

    def __init__(
        self, policy: ModelPolicy, upstream: Upstream, add_comments: Callable[[str, Api, bytes], bytes] | None = None
    ) -> None:
        self._policy, self._providers, self._add_comments = policy, Providers(upstream), add_comments
        self._reports = Reports()
        self._tasks: set[asyncio.Task[Any] | None] = set()
        self._open: Counter[str] = Counter()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        token = request.headers.get("x-api-key") or bearer_token(request.headers)
        api = model_apis.PATHS.get(scope["raw_path"].decode("latin-1"))
        reply: _Reply
        if not api or request.method != "POST":
            shape: Api = "messages" if "anthropic-version" in request.headers else "chat"
            reply = error_reply(api or shape, 404, "only the model's inference routes are served here.")
        elif self._open[token] >= CALLS_PER_TOKEN:
            reply = error_reply(api, 429, f"a run may have {CALLS_PER_TOKEN} calls open at once. Try again.")
        else:
            reply = await self._handle(api, token, request, send)
        if reply:
            await reply(scope, receive, send)

    async def aclose(self) -> None:
        """Ends the calls that are still open, and waits until what they cost is recorded."""
        tasks = list(filter(None, self._tasks))
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._reports.finish()
        await self._providers.aclose()

    async def _handle(self, api: Api, token: str, request: Request, send: Send) -> _Reply:
        call = Counter([token])
        self._open += call
        self._tasks.add(task := asyncio.current_task())
        try:
            if not token:
                raise Forbidden("send this run's token as x-api-key or as a Bearer token.")
            route = await asyncio.to_thread(self._policy.route, token)
            if route.api != api:
                raise Forbidden(f"this lane's provider is reached through the {route.api} API only.")
            if request.scope["path"] == model_apis.SEARCH and not route.web_tools:
                raise Forbidden(NO_HOSTED_TOOLS)
            body = await _filtered_body(request, route)
            if not route.one_at_a_time:
                return await self._forward(token, route, request, body, send)
            async with self._turns.setdefault(token, asyncio.Lock()):
                route = await asyncio.to_thread(self._policy.route, token)
                return await self._forward(token, route, request, body, send)
        except (Invalid, Forbidden, Unavailable) as error:
            return error_reply(api, status_of(error), str(error))
        except ClientDisconnect, asyncio.CancelledError:  # If `serve` is closing, the agent will call the next one.
            return None
        finally:
            self._tasks.discard(task)
            self._open -= call

    async def _forward(self, token: str, route: ModelRoute, request: Request, body: bytes, send: Send) -> _Reply:
        """Make the call, and make it again for as long as the policy says."""
        path = request.scope["path"]
        is_on_the_side = path in model_apis.SIDE_PATHS
        while True:
            sent = body
            if self._add_comments and not is_on_the_side and path != model_apis.COMPACT:
                sent = await asyncio.to_thread(self._add_comments, token, route.api, body)
            outcome = await Call(self._policy, self._reports, token, route, request, sent).make(self._providers, send)
            if not outcome.fault or is_on_the_side:
                return outcome.reply
            wait = await self._reports.send(self._policy.failed, token, outcome.fault)
            if wait is None or not outcome.can_be_repeated:
                return outcome.reply
            await _wait(request, wait)
            route = await asyncio.to_thread(self._policy.route, token)


async def _wait(request: Request, seconds: float) -> None:
    """Let that long pass. Raises ClientDisconnect as soon as the agent hangs up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await request.receive()  # The body has been read, so there is nothing else to hear.
        raise ClientDisconnect


async def _filtered_body(request: Request, route: ModelRoute) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_LIMIT:
            raise TooLarge(f"the request is over the limit of {format_size(BODY_LIMIT)}. Make it smaller.")
    if len(body) <= _FILTERED_ON_THE_LOOP:
        return filter_request(route.api, bytes(body), web_tools=route.web_tools)
    return await asyncio.to_thread(filter_request, route.api, bytes(body), web_tools=route.web_tools)
