"""Errors in the forms that providers send, for the scripted model to give in place of its answers.

model.outage = Outage("overload", seconds=30)  # Every call fails for that long, and then the scripts go on.
model.outage = Outage("no_credit")  # Until `model.outage = None`
"""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support import model_wire


class Error(NamedTuple):
    status: int  # With 200, it comes as an event of the stream, or as the whole body.
    fields: dict
    after_text: bool = False  # The model has begun to write by then.

    @property
    def message(self):
        return self.fields["message"]


def _anthropic(status, kind, message):
    return Error(status, {"type": kind, "message": message})


def _openai(status, kind, code, message):
    return Error(status, {"type": kind, "code": code, "param": None, "message": message})


def _openrouter(status, code, message):
    return Error(status, {"code": code, "message": message})


_INVALID = "invalid_request_error"
_NO_QUOTA = "You exceeded your current quota, please check your plan and billing details."
# By cause and then by API: Anthropic's Messages, OpenAI's Responses, and OpenRouter's Chat Completions.
ERRORS = {
    "no_credit": {
        "messages": _anthropic(400, _INVALID, "Your credit balance is too low to access the Anthropic API."),
        "responses": _openai(429, "insufficient_quota", "insufficient_quota", _NO_QUOTA),
        "chat": _openrouter(402, 402, "Insufficient credits."),
    },
    "no_credit_in_200": {
        "responses": _openai(200, "insufficient_quota", "insufficient_quota", _NO_QUOTA),
        "chat": _openrouter(200, 402, "Insufficient credits."),
    },
    "spend_limit": {
        "messages": _anthropic(400, _INVALID, "You have reached your specified workspace API usage limits."),
        "responses": _openai(429, _INVALID, "project_spend_limit_exceeded", "The project is at its limit."),
        "chat": _openrouter(403, 403, "Key limit exceeded (total limit)."),
    },
    "no_access": {
        "messages": _anthropic(403, "permission_error", "Your API key does not have permission to use this."),
        "responses": _openai(403, _INVALID, "model_not_found", "The project does not have access to the model."),
        "chat": _openrouter(403, 403, "This model is not available in your region."),
    },
    "unknown_model": {
        "messages": _anthropic(404, "not_found_error", "model: some-model"),
        "responses": _openai(404, _INVALID, "model_not_found", "The model does not exist."),
        "chat": _openrouter(404, 404, "No endpoints found for some-model."),
    },
    "overload": {
        "messages": _anthropic(529, "overloaded_error", "Overloaded"),
        "responses": _openai(503, "service_unavailable_error", "server_is_overloaded", "Our servers are overloaded."),
        "chat": _openrouter(503, 503, "No provider is available."),
    },
    "overload_in_200": {
        "messages": _anthropic(200, "overloaded_error", "Overloaded"),
        "responses": _openai(200, "service_unavailable_error", "server_is_overloaded", "Our servers are overloaded."),
        "chat": _openrouter(200, 502, "Provider returned error"),
    },
    "timeout_in_200": {
        "messages": _anthropic(200, "timeout_error", "Request timed out"),
        "responses": _openai(200, "service_unavailable_error", None, "The request timed out."),
        "chat": _openrouter(200, 408, "The operation was aborted"),
    },
    "too_long": {
        "messages": _anthropic(400, _INVALID, "prompt is too long: 250000 tokens > 200000 maximum"),
        "responses": _openai(400, _INVALID, "context_length_exceeded", "Your input exceeds the context window."),
        "chat": _openrouter(400, 400, "This endpoint's maximum context length is 200000 tokens."),
    },
    "too_long_for_llama_cpp": {
        "chat": _openai(400, "exceed_context_size_error", 400, "the request exceeds the available context size"),
    },
}
ERRORS["overload_after_text"] = {
    api: error._replace(after_text=True) for api, error in ERRORS["overload_in_200"].items()
}
_FRAME, _FRAME_AND_TEXT = {"messages": 1, "responses": 1, "chat": 0}, {"messages": 3, "responses": 3, "chat": 1}


def wire(api, error, *, streamed=True):
    """The status, content type and chunks of a reply that holds an error."""
    document = {"type": "error", "error": error.fields} if api == "messages" else {"error": error.fields}
    if error.status != 200 or not streamed:
        return error.status, "application/json", [json.dumps(document)]
    _, events = getattr(model_wire, api)("some-model", "Half a thou")
    if api == "responses":
        document = {"type": "response.failed", "response": {"id": "resp_1", "status": "failed", **document}}
    name = "" if api == "chat" else f"event: {document['type']}\n"
    before = events[: (_FRAME_AND_TEXT if error.after_text else _FRAME)[api]]
    return 200, "text/event-stream", [*before, f"{name}data: {json.dumps(document)}\n\n"]


@dataclass
class Outage:
    cause: str
    seconds: float = math.inf  # From the first call that it refuses
    when: Callable = lambda _request: True
    refused: list = field(default_factory=list)  # The moment of each refusal

    def reply(self, api, request):
        """What to send in place of the answer, if anything."""
        is_over = self.refused and time.monotonic() >= self.refused[0] + self.seconds
        if is_over or not self.when(request):
            return None
        self.refused.append(time.monotonic())
        return wire(api, ERRORS[self.cause][api], streamed=request.body.get("stream"))
