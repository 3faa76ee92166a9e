"""A Hermes plugin that swaps its kanban tools, which open the board's file, for those of our MCP server.

It also prints each step as a line of JSON, because a quiet Hermes shows only its last answer.
"""

from __future__ import annotations

import http.client
import json
import os
import time
import urllib.error
import urllib.request
import uuid
from importlib import import_module
from typing import Any, Callable

_TIMEOUT = 30  # Seconds; enough for a dispatcher to restart.
_TRY_LATER = 75
_OPENROUTER = "https://openrouter.ai/api/v1"  # Only compared, never called
_VERDICTS = {"kanban_request_review", "kanban_approve", "kanban_request_changes"}


class BoardError(Exception):
    pass


def register(context: Any) -> None:
    # Loaded now, or the built-in tools would arrive after ours and take their names back.
    import_module("tools.kanban_tools")
    registry = import_module("tools.registry").registry
    for name in registry.get_tool_names_for_toolset("kanban"):
        _offer(context, {"name": name}, _refuse, is_shown=False)
    try:
        tools = _request("tools/list", {})["tools"]
    except BoardError as error:
        _emit("error", text=str(error))
        # Hermes would log an ordinary exception and go on, with no way to give a verdict.
        raise SystemExit(_TRY_LATER) from error
    for tool in tools:
        schema = {"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]}
        _offer(context, schema, _handler(tool["name"]), is_shown=True)
    _fit_guidance()
    _ask_for_caching()
    _skip_price_list()
    context.register_hook("post_api_request", _report_reply)
    context.register_hook("post_tool_call", _report_failure)


def _offer(context: Any, schema: dict[str, Any], handler: Callable[..., str], is_shown: bool) -> None:
    context.register_tool(schema["name"], "kanban", schema, handler, check_fn=lambda: is_shown, override=True)


def _fit_guidance() -> None:
    """Hermes's own advice names tools that a role may lack, and its stop guard knows only two verdicts."""
    vars(import_module("agent.prompt_builder"))["KANBAN_GUIDANCE"] = ""
    vars(import_module("agent.kanban_stop"))["_TERMINAL_KANBAN_TOOLS"] |= _VERDICTS


def _ask_for_caching() -> None:
    """Hermes chooses whether to ask for prompt caching by its provider's host, and sees only our proxy's."""
    helpers = vars(import_module("agent.agent_runtime_helpers"))
    choose = helpers["anthropic_prompt_cache_policy"]
    helpers["anthropic_prompt_cache_policy"] = lambda agent, **route: choose(
        agent, **{**route, "base_url": _OPENROUTER}
    )


def _skip_price_list() -> None:
    """No setting stops this download, and it would show on every card as a refused host."""
    cache = {"_model_metadata_cache": {"": {}}, "_model_metadata_cache_time": float("inf")}
    vars(import_module("agent.model_metadata")).update(cache)


def _refuse(*_: Any, **__: Any) -> str:
    return json.dumps({"error": "this run does not have that tool."})


def _handler(name: str) -> Callable[..., str]:
    def call(arguments: dict[str, Any], **_: Any) -> str:
        try:
            result = _request("tools/call", {"name": name, "arguments": arguments})
        except BoardError as error:
            return json.dumps({"error": str(error)})
        text = "".join(part.get("text", "") for part in result["content"])
        return json.dumps({"error": text}) if result.get("isError") else text

    return call


def _request(method: str, params: dict[str, Any]) -> Any:
    """The server keeps no sessions, so a call needs no handshake."""
    headers = {
        "Authorization": f"Bearer {os.environ.get('KANBAN_TOKEN', '')}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "Idempotency-Key": uuid.uuid4().hex,
    }
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    reply = _send(urllib.request.Request(os.environ["KANBAN_MCP_URL"], message, headers))
    if "error" in reply:
        raise BoardError(reply["error"]["message"])
    return reply["result"]


def _send(request: urllib.request.Request) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    give_up = time.monotonic() + _TIMEOUT
    while True:
        try:
            with opener.open(request, timeout=_TIMEOUT) as response:
                return json.load(response)
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code != 429:
                raise BoardError(f"the board refused: {error.read().decode(errors='replace')}") from error
            if time.monotonic() > give_up:
                raise BoardError(f"the board does not answer: {error}") from error
        time.sleep(0.5)


def _report_reply(assistant_message: Any = None, **_: Any) -> None:
    calls = getattr(assistant_message, "tool_calls", None) or []
    if calls and assistant_message.content:  # Hermes itself prints a reply that has no calls.
        _emit("text", text=assistant_message.content)
    for call in calls:
        _emit("tool", name=call.function.name, arguments=call.function.arguments)


def _report_failure(tool_name: str = "", error_message: str | None = None, result: str = "", **_: Any) -> None:
    if error_message:
        _emit("error", text=f"{tool_name}: {error_message}")
    elif tool_name == "terminal" and (ended := json.loads(result)).get("exit_code"):
        _emit("error", text=f"exit {ended['exit_code']}: {ended['output'][-400:]}")


def _emit(kind: str, **fields: Any) -> None:
    # Not print(): Hermes redirects sys.stdout while it works.
    os.write(1, json.dumps({"type": kind, **fields}, default=str).encode() + b"\n")
