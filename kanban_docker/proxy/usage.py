"""Reads from a model's reply, as its bytes pass, what it cost and whether the provider gave up part way."""

import json
import re
from typing import Any, NamedTuple

from kanban_docker.agents.preset import Api

_LONGEST_DOCUMENT = 32 * 2**20
_BYTES_PER_TOKEN = 4
_LARGEST_COUNT = 10**9
_PROVIDERS_FAULTS = ("overloaded_error", "api_error", "rate_limit_error", "server_error", "rate_limit_exceeded")
_WRITTEN = re.compile(rb'"(?:text|content|delta|thinking|partial_json|arguments|reasoning\w*)": ?"((?:[^"\\]|\\.)*+)')


class Tokens(NamedTuple):
    """The counts do not overlap: `cached` is input read from the provider's cache, `input` is all the rest."""

    input: int = 0
    output: int = 0
    cached: int = 0

    def beyond(self, earlier: Tokens) -> Tokens:
        return Tokens(*(max(0, now - before) for now, before in zip(self, earlier, strict=True)))


class Meter:
    """Takes one reply, streamed or plain, cut anywhere."""

    def __init__(self, api: Api, request_size: int) -> None:
        self._api, self._request_size = api, request_size
        self._pending = bytearray()
        self._is_plain: bool | None = None
        self._counts: dict[str, int] = {}
        self.has_usage = False
        self._written = 0
        self._fault: str | None = None

    def feed(self, chunk: bytes) -> str | None:
        """Return the provider's fault, from the chunk that first tells of one."""
        known = self._fault
        if self._is_plain is None and (start := chunk.lstrip()):
            self._is_plain = start.startswith(b"{")
        *ended, rest = [chunk] if self._is_plain else chunk.replace(b"\r", b"\n").split(b"\n")
        for piece in ended:
            self._keep(piece)
            self._read_pending()
        self._keep(rest)
        return None if known else self._fault

    def finish(self) -> Tokens:
        """A reply that broke off, or that names no usage, is estimated from its size: it must not be free."""
        self._read_pending()
        return self.so_far()

    def so_far(self) -> Tokens:
        fresh, output, cached = (self._counts.get(name, 0) for name in ("input", "output", "cached"))
        if self._api == "messages":
            fresh += self._counts.get("cache_writes", 0)
        else:
            fresh = max(0, fresh - cached)
        if self.has_usage:
            return Tokens(fresh, output, cached)
        fresh = fresh if fresh or cached else self._request_size // _BYTES_PER_TOKEN
        return Tokens(fresh, max(output, self._written // _BYTES_PER_TOKEN), cached)

    def _keep(self, piece: bytes) -> None:
        self._pending += piece[: _LONGEST_DOCUMENT - len(self._pending)]

    def _read_pending(self) -> None:
        document = bytes(self._pending).strip().removeprefix(b"data:")
        self._pending.clear()
        self._written += sum(map(len, _WRITTEN.findall(document)))
        if b'"usage"' not in document and b'"error"' not in document:
            return
        try:
            event = json.loads(document.decode(errors="replace"))
        except ValueError, RecursionError:
            return
        self._fault = self._fault or _fault(event)
        usage = _at(event, "usage") or _at(event, "message", "usage") or _at(event, "response", "usage")
        counts = _counts(self._api, usage)
        for name, count in counts.items():  # Each report is a running total, and may leave fields out.
            self._counts[name] = max(count, self._counts.get(name, 0))
        self.has_usage |= any(counts.values()) and _at(event, "type") != "message_start"


def _fault(event: Any) -> str | None:
    """Once a 200 has gone out, what would have been a 429 or a 5xx comes as an event."""
    bare = event if _at(event, "type") == "error" else None
    error = _at(event, "error") or _at(event, "response", "error") or bare
    if (status := _count(error, "code")) == 429 or 500 <= status < 600:  # OpenRouter's form
        return f"error {status}"
    return next((name for key in ("type", "code") if (name := _at(error, key)) in _PROVIDERS_FAULTS), None)


def _counts(api: Api, usage: Any) -> dict[str, int]:
    if api == "messages":
        # The top-level figures leave out extra passes, such as the provider's own compaction.
        passes = found if isinstance(found := _at(usage, "iterations"), list) else []
        fields = {
            "input": "input_tokens",
            "output": "output_tokens",
            "cached": "cache_read_input_tokens",
            "cache_writes": "cache_creation_input_tokens",
        }
        return {name: max(_count(usage, key), sum(_count(one, key) for one in passes)) for name, key in fields.items()}
    sent, received = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
    cached = _count(usage, f"{sent}_details", "cached_tokens")
    return {"input": _count(usage, sent), "output": _count(usage, received), "cached": cached}


def _count(value: Any, *path: str) -> int:
    count = _at(value, *path)
    return int(count) if type(count) in (int, float) and 0 <= count <= _LARGEST_COUNT else 0


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
