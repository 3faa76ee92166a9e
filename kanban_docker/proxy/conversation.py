"""The turns of a request in any of the three model APIs, and adding the user's text to them."""

import hashlib
import json
from collections import Counter
from typing import Any

from kanban_docker.agents.preset import Api

_Json = dict[str, Any]
_CALL_IDS = ("tool_use_id", "call_id", "tool_call_id")


class Conversation:
    """A request's turns. An anchor names one of the user's turns or a tool's result, in this and later requests."""

    def __init__(self, api: Api, body: bytes) -> None:
        self._api = api
        self._request: _Json = json.loads(body)
        self._field = "input" if api == "responses" else "messages"
        turns = self._request.get(self._field)
        self._turns = _objects(turns) if _objects(turns) == turns else []
        self._anchors = _anchors(self._turns)

    @property
    def toolset(self) -> str | None:
        """A digest of the names of the tools on offer."""
        if not (tools := self._tools):
            return None
        tools += [inner for tool in tools for inner in _objects(tool.get("tools")) + _objects([tool.get("function")])]
        return _digest(sorted(str(tool.get("name")) for tool in tools))

    @property
    def _tools(self) -> list[_Json]:
        """Codex lists them in a turn."""
        return [tool for holder in (self._request, *self._turns) for tool in _objects(holder.get("tools"))]

    def offers(self, tool: str) -> bool:
        """Whether a tool is on offer, under any prefix, or inside another that runs code."""
        return tool in json.dumps(self._tools)

    @property
    def has_reply(self) -> bool:
        """Whether the model has said or done anything yet."""
        return any(turn.get("role") == "assistant" or "call_id" in turn for turn in self._turns)

    @property
    def last_anchor(self) -> str | None:
        """The turn that the model is about to answer. None if it is to continue a turn of its own."""
        for turn, anchor in zip(reversed(self._turns), reversed(self._anchors), strict=True):
            if anchor or turn.get("role") not in ("system", "developer"):
                return anchor
        return None

    def has_anchor(self, anchor: str) -> bool:
        return anchor in self._anchors

    def user_said(self, words: str) -> bool:
        return any(words in _text(turn) for turn in self._turns if turn.get("role") == "user")

    def with_texts(self, texts: dict[str, str]) -> bytes:
        """The request's body, with each text added as the user's after the turn that its anchor names."""
        turns = []
        for turn, anchor in zip(self._turns, self._anchors, strict=True):
            turns += self._followed_by(turn, texts[anchor]) if anchor in texts else [turn]
        return json.dumps({**self._request, self._field: turns}, separators=(",", ":")).encode()

    def _followed_by(self, turn: _Json, text: str) -> list[_Json]:
        if self._api == "responses":
            return [turn, {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}]
        if turn.get("role") != "user":
            return [turn, {"role": "user", "content": text}]
        # Some servers refuse two turns of the user's in a row.
        parts = _objects(turn.get("content")) or [{"type": "text", "text": _text(turn)}]
        return [{**turn, "content": [*parts, {"type": "text", "text": text}]}]


def _anchors(turns: list[_Json]) -> list[str | None]:
    """Each turn's anchor. It has a count, since a prompt may be repeated and some servers reuse a call's id."""
    anchors: list[str | None] = []
    seen: Counter[str] = Counter()
    for turn in turns:
        if turn.get("role") in ("user", "tool") or str(turn.get("type")).endswith("_output"):
            # A result is known by its call alone: agents shorten old results, and move their cache marks.
            calls = [part[key] for part in (turn, *_objects(turn.get("content"))) for key in _CALL_IDS if key in part]
            name = _digest(calls or _text(turn))
            seen[name] += 1
            anchors.append(f"{name}-{seen[name]}")
        else:
            anchors.append(None)
    return anchors


def _objects(value: object) -> list[_Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(turn: _Json) -> str:
    if isinstance(content := turn.get("content"), str):
        return content
    return "".join(str(part.get("text", "")) for part in _objects(content))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
