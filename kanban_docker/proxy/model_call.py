"""One try at an agent's call: sends it to the provider, passes the reply on, and has its cost recorded."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import httpx
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from kanban_docker.board.spending import Tokens
from kanban_docker.masking import Masker
from kanban_docker.proxy import model_apis, model_faults
from kanban_docker.proxy.model_apis import ModelRoute, error_reply, without_key
from kanban_docker.proxy.model_faults import Fault
from kanban_docker.proxy.providers import Providers
from kanban_docker.proxy.reports import Reports
from kanban_docker.proxy.usage import Meter, Usage

LONGEST_STREAM = 3600.0
LONGEST_HOLD = 20.0  # Of a reply that has started. An agent that hears nothing for minutes hangs up.
_LARGEST_HELD = 8 * 2**20
_LARGEST_ERROR = 64 * 2**10
_SHORTEST_REAL_KEY = 20


class ModelPolicy(Protocol):
    """Called on other threads, several at once, and perhaps after the run has ended."""

    def route(self, token: str) -> ModelRoute:
        """Where the run's calls go. Raises Forbidden, with a message for the agent, if it may not call."""

    def answered(self, token: str) -> None:
        """A reply has come whole."""

    def spent(self, token: str, route: ModelRoute, usage: Usage, recorded: Tokens) -> None:
        """A call has used `usage` so far, of which `recorded` was reported before."""

    def failed(self, token: str, fault: Fault) -> float | None:
        """A call has failed, and the agent has yet to hear. Return the wait before another try, or None for no more."""


class Stream:
    """A reply on its way to the agent. Until it is first flushed, it can be dropped and the agent knows nothing."""

    def __init__(self, status: int, headers: dict[str, str], send: Send) -> None:
        head = [(name.encode(), value.encode()) for name, value in headers.items()]
        self._held: deque[Message] = deque([{"type": "http.response.start", "status": status, "headers": head}])
        self._send, self._sending = send, asyncio.Lock()
        self.size = 0
        self.is_open = False

    def add(self, chunk: bytes) -> None:
        self._held.append({"type": "http.response.body", "body": chunk, "more_body": True})
        self.size += len(chunk)

    async def flush(self, delay: float = 0) -> None:
        if delay:
            await asyncio.sleep(delay)
        self.is_open = True
        async with self._sending:
            while self._held:
                with suppress(OSError):
                    await self._send(self._held[0])
                self._held.popleft()  # Only now, since a flush may be cancelled.

    async def __call__(self, _scope: Scope, _receive: Receive, _send: Send) -> None:
        """Send the rest, and end the reply."""
        self._held.append({"type": "http.response.body"})
        await self.flush()


class Outcome(NamedTuple):
    reply: Response | Stream | None  # None leaves a reply unfinished, so that half of one is not taken for the whole.
    fault: Fault | None = None

    @property
    def can_be_repeated(self) -> bool:
        """Whether the agent has yet to be sent anything."""
        return isinstance(self.reply, Response)


@dataclass(frozen=True)
class Call:
    policy: ModelPolicy
    reports: Reports
    token: str
    route: ModelRoute
    request: Request
    body: bytes

    async def make(self, providers: Providers, send: Send) -> Outcome:
        route, path = self.route, self.request.scope["path"]
        if not (route.key.isascii() and route.key.strip().isprintable()):  # It cannot even be put in a header.
            return self._key_refused(Fault("bad_key", "it holds a character that no key has"))
        try:
            url = model_apis.provider_url(route, path, self.request.scope["query_string"])
            headers = model_apis.provider_headers(route, self.request.headers)
            async with providers.post(url, headers, self.body) as reply:
                if not reply.is_success:
                    return await self._refusal(reply)
                if path in model_apis.SIDE_PATHS:
                    text = await self._text(reply, _LARGEST_HELD)
                    return Outcome(Response(text, reply.status_code, self._safe_headers(reply)))
                return await self._answer(reply, send)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return self._no_answer(Fault("unavailable", _cause(error)))

    async def _answer(self, reply: httpx.Response, send: Send) -> Outcome:
        meter = Meter(self.route.api, self.body)
        stream = Stream(reply.status_code, self._safe_headers(reply), send)
        await self._read(reply, meter, stream)
        if not (fault := meter.fault):
            await self.reports.send(self.policy.answered, self.token)
            return Outcome(stream)
        if not fault.may_pass:  # The agent may know what to do about it, such as to compact its conversation.
            return Outcome(stream, self._without_key(fault))
        # Agents try again after a broken connection, but some give up at an error in a stream.
        return Outcome(None, self._without_key(fault)) if stream.is_open else self._no_answer(fault)

    async def _read(self, reply: httpx.Response, meter: Meter, stream: Stream) -> None:
        """Read a reply to its end, even if the agent has hung up, because the usage comes last.

        It is held back until the model writes something. After a failed call it is held back whole.
        """
        recorded, broken = Tokens(), None
        timer = asyncio.create_task(stream.flush(LONGEST_HOLD))
        try:
            async with asyncio.timeout(LONGEST_STREAM):
                async for chunk in _masked(reply, self.route.key):
                    meter.feed(chunk)
                    if meter.fault and meter.fault.may_pass:
                        break
                    if meter.has_usage and not any(recorded):  # Before the agent can make its next call
                        recorded = meter.tokens
                        await self._record(meter, Tokens())
                    stream.add(chunk)
                    is_due = stream.is_open or (meter.has_begun and not self.route.has_failed)
                    if meter.fault:
                        timer.cancel()
                    elif is_due or stream.size > _LARGEST_HELD:
                        await stream.flush()
        except (httpx.HTTPError, OSError) as error:
            broken = Fault("unavailable", f"the reply broke off ({_cause(error)})")
        finally:
            timer.cancel()
            meter.finish(broken)
            if any(meter.tokens.beyond(recorded)):
                await self._record(meter, recorded)

    async def _record(self, meter: Meter, recorded: Tokens) -> None:
        await self.reports.send(lambda: self.policy.spent(self.token, self.route, meter.usage(), recorded))

    async def _refusal(self, reply: httpx.Response) -> Outcome:
        status = reply.status_code
        if status < 400:
            return self._no_answer(Fault("unavailable", "redirects are not followed", status))
        if status == 407:
            return self._no_answer(Fault("unavailable", "the operator's proxy refused the call", status))
        text = ""
        with suppress(httpx.HTTPError):
            text = await self._text(reply, _LARGEST_ERROR)
        fault = model_faults.of_reply(status, text, model_apis.retry_after(reply.headers))
        if fault.kind == "bad_key":
            return self._key_refused(fault)
        return Outcome(Response(text, min(status, 599), self._safe_headers(reply)), fault)

    def _key_refused(self, fault: Fault) -> Outcome:
        message = "the provider refused this lane's key. An operator has to replace it."
        return Outcome(error_reply(self.route.api, 401, message), fault)

    def _no_answer(self, fault: Fault) -> Outcome:
        fault = self._without_key(fault)
        return Outcome(error_reply(self.route.api, 502, f"the provider did not answer{fault.quote}"), fault)

    def _without_key(self, fault: Fault) -> Fault:
        return fault._replace(words=without_key(fault.words, self.route.key))

    async def _text(self, reply: httpx.Response, limit: int) -> str:
        body = bytearray()
        async for chunk in reply.aiter_bytes():
            body += chunk
            if len(body) > limit:
                break
        return without_key(body[:limit].decode(errors="replace"), self.route.key)

    def _safe_headers(self, reply: httpx.Response) -> dict[str, str]:
        headers, key = model_apis.reply_headers(reply.headers), self.route.key.strip()
        return {name: value for name, value in headers.items() if len(key) < 8 or key not in value}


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


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
