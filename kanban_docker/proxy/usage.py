"""Reads from a model's reply, as its bytes pass, what it cost and whether the provider gave up part way."""

import json
import re
from typing import Any, NamedTuple

from kanban_docker.agents.preset import Api
from kanban_docker.board.spending import Tokens
from kanban_docker.proxy import model_faults
from kanban_docker.proxy.model_faults import Fault

_LONGEST_DOCUMENT = 32 * 2**20
_BYTES_PER_TOKEN = 4
_LARGEST_COUNT = 10**9
_LONGEST_NAME = 200
_WRITTEN = re.compile(rb'"(?:text|content|delta|thinking|partial_json|arguments|reasoning\w*)": ?"((?:[^"\\]|\\.)*+)')


class Usage(NamedTuple):
    models: tuple[str, ...]  # The name in the reply, and then the one that was asked for
    tokens: Tokens


class Meter:
    """Takes one reply, streamed or plain, cut anywhere."""

    def __init__(self, api: Api, request: bytes) -> None:
        self._api, self._request = api, request
        self._pending = bytearray()
        self._is_plain: bool | None = None
        self._counts: dict[str, int] = {}
        self._written = 0
        self._model: Any = None
        self.has_usage = False
        self.fault: Fault | None = None

    @property
    def has_begun(self) -> bool:
        """Whether the model has written anything. What comes before that is only the reply's frame."""
        return bool(self._written) or self.has_usage

    def feed(self, chunk: bytes) -> None:
        if self._is_plain is None and (start := chunk.lstrip()):
            self._is_plain = start.startswith(b"{")
        *ended, rest = [chunk] if self._is_plain else chunk.replace(b"\r", b"\n").split(b"\n")
        for piece in ended:
            self._keep(piece)
            self._read_pending()
        self._keep(rest)

    def finish(self, fault: Fault | None = None) -> None:
        """Take the end of the reply, with what broke it off if anything did."""
        self._read_pending()
        self.fault = self.fault or fault

    @property
    def tokens(self) -> Tokens:
        """A reply that names no usage is estimated from its size. It is free only if it held nothing but an error."""
        if self.fault and not self.has_begun:
            return Tokens()
        fresh, output, cached, writes, long_writes = (self._counts.get(name, 0) for name in Tokens._fields)
        if self._api != "messages":
            fresh = max(0, fresh - cached - writes)
        if not self.has_usage:
            fresh = fresh if fresh or cached or writes else len(self._request) // _BYTES_PER_TOKEN
            output = max(output, self._written // _BYTES_PER_TOKEN)
        return Tokens(fresh, output, cached, max(0, writes - long_writes), long_writes)

    def usage(self) -> Usage:
        names = (self._model, _at(json.loads(self._request), "model"))
        return Usage(tuple(name[:_LONGEST_NAME] for name in names if name and isinstance(name, str)), self.tokens)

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
        self.fault = self.fault or model_faults.of_event(event)
        reply = _at(event, "message") or _at(event, "response") or event
        self._model = _at(reply, "model") or self._model
        usage = _at(event, "usage") or _at(reply, "usage")
        counts = _counts(self._api, usage)
        for name, count in counts.items():  # Each report is a running total, and may leave fields out.
            self._counts[name] = max(count, self._counts.get(name, 0))
        self.has_usage |= any(counts.values()) and _at(event, "type") != "message_start"


def _counts(api: Api, usage: Any) -> dict[str, int]:
    if api == "messages":
        # The top-level figures leave out extra passes, such as the provider's own compaction.
        passes = found if isinstance(found := _at(usage, "iterations"), list) else []
        fields = {
            "input": ["input_tokens"],
            "output": ["output_tokens"],
            "cached": ["cache_read_input_tokens"],
            "cache_writes": ["cache_creation_input_tokens"],
            "long_cache_writes": ["cache_creation", "ephemeral_1h_input_tokens"],
        }
        return {
            name: max(_count(usage, *path), sum(_count(one, *path) for one in passes)) for name, path in fields.items()
        }
    sent, received = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
    return {
        "input": _count(usage, sent),
        "output": _count(usage, received),
        "cached": _count(usage, f"{sent}_details", "cached_tokens"),
        "cache_writes": _count(usage, f"{sent}_details", "cache_write_tokens"),
    }


def _count(value: Any, *path: str) -> int:
    count = _at(value, *path)
    return int(count) if type(count) in (int, float) and 0 <= count <= _LARGEST_COUNT else 0


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
