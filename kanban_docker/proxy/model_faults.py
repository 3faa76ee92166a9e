"""What a provider's error means. Its status alone does not tell: no credit is a 400, a 402 or a 429. Pure."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from kanban_docker.board.claims import FaultKind
from kanban_docker.plain_text import clean

_LONGEST_QUOTE = 300
_NO_CREDIT_CODES = re.compile(r"insufficient_quota|spend_limit|billing_|usage_limit_reached|budget_exceeded")
_NO_CREDIT_WORDS = re.compile(r"credit balance is too low|reached your specified .*usage limits|key limit exceeded")
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|(prompt|input) is too long"
    r"|maximum context length|exceeds? (the )?(available )?context (window|size|limit|length)"
)
_NO_ACCESS_WORDS = re.compile(r"not a valid model id|organization has been disabled|model_not_found")
_FLAGGED = re.compile(r"\bflagged\b")  # OpenRouter's 403 for what one request holds
# Once a 200 has gone out, an error's name is all that says what its status would have been.
_STATUSES = {
    **dict.fromkeys(("authentication_error", "invalid_api_key"), 401),
    "permission_error": 403,
    "not_found_error": 404,
    "timeout_error": 408,
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "too_many_requests"), 429),
    **dict.fromkeys(("api_error", "server_error"), 500),
    **dict.fromkeys(("overloaded_error", "server_is_overloaded", "service_unavailable_error", "slow_down"), 503),
}


class Fault(NamedTuple):
    kind: FaultKind
    words: str  # The provider's own, if it had any
    status: int | None = None  # Of the reply, unless that was a success or there was none
    retry_after: float | None = None

    @property
    def may_pass(self) -> bool:
        return self.kind in ("unavailable", "rate_limit")

    @property
    def quote(self) -> str:
        """What the provider said, as the end of a sentence: ` (429): Slow down.`"""
        words = " ".join(clean(self.words).split())
        words = words if len(words) <= _LONGEST_QUOTE else f"{words[: _LONGEST_QUOTE - 1]}…"
        return (f" ({self.status})" if self.status else "") + (f": {words.rstrip('.')}." if words else ".")


def of_reply(status: int, body: str, retry_after: float | None) -> Fault:
    """The fault of a reply whose status is an error."""
    error: Any = "" if body.lstrip().startswith("<") else body  # A gateway's web page says nothing of use.
    with suppress(ValueError, RecursionError):
        document = json.loads(body)
        document = document[0] if isinstance(document, list) and document else document
        error = _error_in(document) or document
    names, words = _read(error)
    return Fault(_kind(status, names, words), words, status, retry_after)


def of_event(event: Any) -> Fault | None:
    """The fault that an event or a body tells of, in a reply whose status was a success."""
    if not (error := _error_in(event)):
        return None
    names, words = _read(error)
    numbers = [int(name) for name in names if re.fullmatch(r"[45][0-9][0-9]", name)]  # OpenRouter's form
    status = next(iter(numbers + [_STATUSES[name] for name in names if name in _STATUSES]), 400)
    return Fault(_kind(status, names, words), words)


def _error_in(document: Any) -> Any:
    match document:
        case {"error": error} | {"response": {"error": error}} | {"choices": [{"error": error}, *_]} if error:
            return error
        case {"type": "error"}:
            return document
    return None


def _read(error: Any) -> tuple[list[str], str]:
    """An error's code and type, and its message."""
    if not isinstance(error, dict):
        return [], error if isinstance(error, str) else ""
    names = [str(name) for key in ("code", "type") if isinstance(name := error.get(key), str | int)]
    words = next((text for key in ("message", "detail") if isinstance(text := error.get(key), str) and text), "")
    match error:
        case {"metadata": {"raw": str(raw)}}:  # OpenRouter passes on what the model's host said.
            words = f"{words}: {raw}"
    return names, words or " ".join(names)


def _kind(status: int, names: list[str], words: str) -> FaultKind:
    codes = " ".join(names).lower()
    text = f"{codes} {words[:2000].lower()}"
    if status == 401:
        return "bad_key"
    if status == 402 or _NO_CREDIT_CODES.search(codes) or _NO_CREDIT_WORDS.search(text):
        return "no_credit"
    if status == 429:
        return "rate_limit"
    if status == 413 or _TOO_LONG.search(text):
        return "too_long"
    if status == 408 or status >= 500:
        return "unavailable"
    if (status in (403, 404) and not _FLAGGED.search(text)) or _NO_ACCESS_WORDS.search(text):
        return "no_access"
    return "rejected"
