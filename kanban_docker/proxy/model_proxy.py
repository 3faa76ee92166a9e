"""Carries an agent's calls to its lane's provider. The real key is added here and never goes back."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from kanban_docker.agents.preset import Api
from kanban_docker.errors import Forbidden, Invalid, TooLarge, Unavailable
from kanban_docker.masking import Masker
from kanban_docker.proxy import model_apis
from kanban_docker.proxy.model_apis import ModelRoute, error_reply, without_key
from kanban_docker.proxy.providers import Providers
from kanban_docker.proxy.reports import Reports
from kanban_docker.proxy.request_filter import filter_request
from kanban_docker.proxy.upstream import Upstream
from kanban_docker.proxy.usage import Meter, Tokens
from kanban_docker.units import format_size
from kanban_docker.web import bearer_token, status_of

BODY_LIMIT = 32 * 2**20
CALLS_PER_TOKEN = 16
LONGEST_STREAM = 3600.0
_ERROR_BODY_LIMIT = 64 * 2**10
_FILTERED_ON_THE_LOOP = 256 * 2**10
_SHORTEST_REAL_KEY = 20


class ModelPolicy(Protocol):
    """Called on other threads, several at once. A failure is reported before the agent hears of it.

    `spent` and `answered` may come after the run has ended.
    """

    def route(self, token: str) -> ModelRoute:
        """Raises Forbidden, with a message for the agent, if the run may not call."""

    def answered(self, token: str) -> None: ...

    def spent(self, token: str, tokens: Tokens) -> None: ...

    def rate_limited(self, token: str, retry_after: float | None) -> None: ...

    def key_refused(self, token: str) -> None: ...

    def provider_down(self, token: str, cause: str) -> None: ...


class ModelProxy:
    """An ASGI app. `add_comments` takes a turn's token, API and filtered body, and returns the body to send."""

    def __init__(
        self, policy: ModelPolicy, upstream: Upstream, add_comments: Callable[[str, Api, bytes], bytes] | None = None
    ) -> None:
        self._policy, self._providers, self._add_comments = policy, Providers(upstream), add_comments
        self._reports = Reports()
        self._tasks: set[asyncio.Task[Any] | None] = set()
        self._open: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        token = request.headers.get("x-api-key") or bearer_token(request.headers)
        api = model_apis.PATHS.get(scope["raw_path"].decode("latin-1"))
        reply: Response | None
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

    async def _handle(self, api: Api, token: str, request: Request, send: Send) -> Response | None:
        call = Counter([token])
        self._open += call
        self._tasks.add(task := asyncio.current_task())
        try:
            if not token:
                raise Forbidden("send this run's token as x-api-key or as a Bearer token.")
            route = await asyncio.to_thread(self._policy.route, token)
            if route.api != api:
                raise Forbidden(f"this lane's provider is reached through the {route.api} API only.")
            body = await _filtered_body(request, route)
            if self._add_comments and request.scope["path"] not in (model_apis.COUNT_TOKENS, model_apis.COMPACT):
                body = await asyncio.to_thread(self._add_comments, token, api, body)
            return await self._forward(token, route, request, body, send)
        except (Invalid, Forbidden, Unavailable) as error:
            return error_reply(api, status_of(error), str(error))
        except ClientDisconnect:
            return None
        finally:
            self._tasks.discard(task)
            self._open -= call

    async def _forward(
        self, token: str, route: ModelRoute, request: Request, body: bytes, send: Send
    ) -> Response | None:
        if not (route.key.isascii() and route.key.strip().isprintable()):  # It cannot even be put in a header.
            return await self._key_refused(token, route)
        path = request.scope["path"]
        try:
            url = model_apis.provider_url(route, path, request.scope["query_string"])
            headers = model_apis.provider_headers(route, request.headers)
            async with self._providers.post(url, headers, body) as reply:
                if not reply.is_success:
                    return await self._failure(token, route, reply)
                meter = None if path == model_apis.COUNT_TOKENS else Meter(route.api, len(body))
                await self._stream(token, route, reply, meter, send)
                return None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return await self._provider_down(token, route, _cause(error))

    async def _stream(
        self, token: str, route: ModelRoute, reply: httpx.Response, meter: Meter | None, send: Send
    ) -> None:
        """Reads to the end even if the agent has hung up, because the usage comes last."""
        head = [(name.encode(), value.encode()) for name, value in _safe_headers(reply, route).items()]
        answered: Awaitable[None] | None = None
        recorded = Tokens()
        try:
            async with asyncio.timeout(LONGEST_STREAM):
                await send({"type": "http.response.start", "status": reply.status_code, "headers": head})
                async for chunk in _masked(reply, route.key):
                    answered = answered or self._reports.send(self._policy.answered, token)
                    if meter and (fault := meter.feed(chunk)):
                        await answered
                        await self._provider_down(token, route, f"the reply ended in {fault}")
                    if meter and meter.has_usage and not any(recorded):  # Before the agent can make its next call
                        await self._reports.send(self._policy.spent, token, recorded := meter.so_far())
                    with suppress(OSError):
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except (httpx.HTTPError, OSError) as error:
            if answered:
                await answered
            await self._provider_down(token, route, f"the reply broke off ({_cause(error)})")
            return  # Left unfinished, so that the agent cannot take half a reply for a whole one.
        finally:
            if meter and any(rest := meter.finish().beyond(recorded)):
                await self._reports.send(self._policy.spent, token, rest)
        await send({"type": "http.response.body"})

    async def _failure(self, token: str, route: ModelRoute, reply: httpx.Response) -> Response:
        status, body = reply.status_code, b""
        if status == 401:
            return await self._key_refused(token, route)
        if status < 400 or status == 407:
            cause = (
                "the operator's proxy answered 407" if status == 407 else f"HTTP {status}; redirects are not followed"
            )
            return await self._provider_down(token, route, cause)
        if status == 429:
            await self._reports.send(self._policy.rate_limited, token, model_apis.retry_after(reply.headers))
        elif status == 402:
            await self._reports.send(self._policy.provider_down, token, "HTTP 402, so check the account's credit")
        elif status >= 500:
            await self._reports.send(self._policy.provider_down, token, f"HTTP {status}")
        with suppress(httpx.HTTPError):
            async for chunk in reply.aiter_bytes():
                if len(body := body + chunk) > _ERROR_BODY_LIMIT:
                    break
        text = without_key(body[:_ERROR_BODY_LIMIT].decode(errors="replace"), route.key)
        return Response(text, min(status, 599), _safe_headers(reply, route))

    async def _key_refused(self, token: str, route: ModelRoute) -> Response:
        await self._reports.send(self._policy.key_refused, token)
        return error_reply(route.api, 401, "the provider refused this lane's key. An operator has to replace it.")

    async def _provider_down(self, token: str, route: ModelRoute, cause: str) -> Response:
        cause = without_key(cause, route.key)
        await self._reports.send(self._policy.provider_down, token, cause)
        return error_reply(route.api, 502, f"cannot reach the provider: {cause}.")


async def _filtered_body(request: Request, route: ModelRoute) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_LIMIT:
            raise TooLarge(f"the request is over the limit of {format_size(BODY_LIMIT)}. Make it smaller.")
    if len(body) <= _FILTERED_ON_THE_LOOP:
        return filter_request(route.api, bytes(body), web_tools=route.web_tools)
    return await asyncio.to_thread(filter_request, route.api, bytes(body), web_tools=route.web_tools)


async def _masked(reply: httpx.Response, key: str) -> AsyncIterator[bytes]:
    """An error event in a stream may quote the key. A placeholder such as "none" is left alone: it is also a word."""
    inbox: deque[bytes] = deque()
    pieces = Masker([key] if len(key) >= _SHORTEST_REAL_KEY else []).stream(iter(inbox.popleft, b""))
    async for chunk in reply.aiter_bytes():
        if chunk:
            inbox.append(chunk)
            yield next(pieces)
    inbox.append(b"")
    yield next(pieces)


def _safe_headers(reply: httpx.Response, route: ModelRoute) -> dict[str, str]:
    headers = model_apis.reply_headers(reply.headers)
    return {name: value for name, value in headers.items() if len(route.key) < 8 or route.key.strip() not in value}


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
