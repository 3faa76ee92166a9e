"""How an agent's work reads in a log. Each preset says only where its program puts the facts."""

import json
from collections.abc import Callable, Iterable
from typing import Any

Event = dict[str, Any]
ERROR_PREFIX = "error: "
_CALL, _ERROR, _SPEECH = 300, 600, 4000


def read(line: str, describe: Callable[[Event], Iterable[str]]) -> str | None:
    """A line that is not an event, or not of the shape expected, is kept as it is."""
    try:
        event = json.loads(line)
        if not (isinstance(event, dict) and "type" in event):
            return line
        step = "\n".join(filter(None, describe(event)))
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return line
    # JSON can spell half a character, which no file would take.
    return step.encode(errors="replace").decode() or None


def said(text: str) -> str:
    return _cut(text.strip(), _SPEECH)


def called(tool: str, arguments: object) -> str:
    if isinstance(arguments, dict):
        arguments = " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return _cut(" ".join(f"> {tool} {arguments or ''}".split()), _CALL)


def failed(problem: object) -> str:
    return _cut(" ".join(f"{ERROR_PREFIX}{problem}".split()), _ERROR)


def text_of(content: str | list[Event]) -> str:
    """A tool's result, which is either text or a list of parts."""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
