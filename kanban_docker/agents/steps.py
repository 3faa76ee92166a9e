"""How an agent's work reads in a log. Each preset says only where its program puts the facts."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

Event = dict[str, Any]
CALL_PREFIX, ERROR_PREFIX, NOTE_PREFIX = "> ", "error: ", "[kanban-docker: "
_MARKED = re.compile(f"^(?={'|'.join(map(re.escape, (CALL_PREFIX, ERROR_PREFIX, NOTE_PREFIX)))})", re.MULTILINE)
_CALL, _ERROR, _SPEECH = 300, 600, 4000


class Turn(NamedTuple):
    """Lines of a log that belong together. `calls` are tool calls in a row, each followed by any error."""

    kind: Literal["speech", "calls", "error", "note"]
    lines: list[str]

    @property
    def tools(self) -> list[str]:
        """The name of each tool that was called."""
        return [line.split(" ")[1] for line in self.lines if line.startswith(CALL_PREFIX)]

    @property
    def error_count(self) -> int:
        return sum(line.startswith(ERROR_PREFIX) for line in self.lines)


def turns(log: str) -> list[Turn]:
    """Group the steps in a log."""
    found: list[Turn] = []
    for line in log.removesuffix("\n").split("\n"):
        last = found[-1] if found else Turn("note", [""])
        if line.startswith(NOTE_PREFIX):
            turn = Turn("note", [line.removeprefix(NOTE_PREFIX).removesuffix("]")])
        elif line.startswith(ERROR_PREFIX):
            turn = Turn("calls" if last.lines[-1].startswith(CALL_PREFIX) else "error", [line])
        elif line.startswith(CALL_PREFIX):
            turn = Turn("calls", [line])
        elif line.strip() or last.kind == "speech":
            turn = Turn("speech", [line])
        else:
            continue
        if turn.kind == last.kind != "note":
            last.lines.extend(turn.lines)
        else:
            found.append(turn)
    return found


def read(line: str, describe: Callable[[Event], Iterable[str]]) -> str | None:
    """A line that is not an event, or not of the shape expected, is kept as it is."""
    try:
        event = json.loads(line)
        if not (isinstance(event, dict) and "type" in event):
            return line
        step = "\n".join(filter(None, describe(event)))
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return f" {line}" if line.startswith(CALL_PREFIX) else line or None  # A quotation in prose is no call.
    # JSON can spell half a character, which no file would take.
    return step.encode(errors="replace").decode() or None


def said(text: str) -> str:
    """Lines that could be taken for a call, an error or a note of the board's are indented by a space."""
    return _cut(_MARKED.sub(" ", text.strip()), _SPEECH)


def called(tool: str, arguments: object) -> str:
    if isinstance(arguments, dict):
        arguments = " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return _cut(" ".join(f"{CALL_PREFIX}{tool} {arguments or ''}".split()), _CALL)


def failed(problem: object) -> str:
    return _cut(" ".join(f"{ERROR_PREFIX}{problem}".split()), _ERROR)


def text_of(content: str | list[Event]) -> str:
    """A tool's result, which is either text or a list of parts."""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
