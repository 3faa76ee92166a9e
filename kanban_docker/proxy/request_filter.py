"""Rewrites an agent's request so that the provider is no way round the lane's hosts or its budget."""

import json
import re
from typing import Any

from kanban_docker.agents import models
from kanban_docker.agents.preset import Api
from kanban_docker.errors import Forbidden, Invalid

# Tools that the agent runs itself. Any other type, including one invented tomorrow, is taken out.
_CLIENT_TOOLS: dict[Api, re.Pattern[str]] = {
    "messages": re.compile(r"custom|(bash|text_editor|computer|memory)_\d{8}"),
    "responses": re.compile(r"function|custom|namespace|local_shell|apply_patch|computer(_use_preview)?"),
    "chat": re.compile(r"function|custom"),
}
# Besides switches for search: stored prompts and presets, which bring their own tools, and gateways' overrides.
_WEB_FIELDS = re.compile(
    r"(?!disable).*search.*|mcp_servers|container|plugins|prompt|preset|extra_(body|headers)|api_base"
)
# The agent's own data, in which a field called "url" is only data.
_OPAQUE = {"annotations", "arguments", "citations", "input_examples", "metadata", "parameters", "schema"}
_OPAQUE |= {"input_schema", "json_schema", "output_schema"}
_PLAIN = {"type", "role", "text", "content"}  # Most of a long conversation; skipping them saves time.
_CURE = "An operator can turn on web_tools for the lane."
NO_HOSTED_TOOLS = f"this lane may not use the provider's own tools. {_CURE}"


def filter_request(api: Api, body: bytes, *, web_tools: bool) -> bytes:
    """Return the body to send on. It is always serialised afresh, so the provider reads a repeated key as we do."""
    try:
        request = json.loads(body)
        if not isinstance(request, dict):
            raise ValueError
        _keep_countable(api, request)
        if not web_tools:
            request = {name: value for name, value in request.items() if not _WEB_FIELDS.fullmatch(name.casefold())}
            had_tools = bool(request.get("tools"))
            _filter_object(api, request)
            # Asked to search with no tool to do it, a model would make the results up.
            if had_tools and not request["tools"] and api != "responses":
                raise Forbidden(NO_HOSTED_TOOLS)
        return json.dumps(request, separators=(",", ":"), allow_nan=False, check_circular=False).encode()
    except ValueError, RecursionError:
        raise Invalid("the body must be one JSON object, not compressed.") from None


def _keep_countable(api: Api, request: dict[str, Any]) -> None:
    if request.get("background"):
        raise Forbidden("the tokens of a background response cannot be counted. Stream it instead.")
    if api == "chat" and request.get("stream"):
        options = request.get("stream_options")
        request["stream_options"] = {**(options if isinstance(options, dict) else {}), "include_usage": True}


def _filter_object(api: Api, node: dict[str, Any]) -> None:
    for key, value in node.items():
        if key in _PLAIN and isinstance(value, str):
            continue
        name = key.casefold()  # Some servers read keys in any case.
        if name == "tools" and value is not None:
            value = node[key] = [tool for tool in value if _runs_in_agent(api, tool)] if isinstance(value, list) else []
        # A tool added in mid-conversation. As text, it is only the grammar of a tool's input.
        if name == "definition" and not isinstance(value, str) and not _runs_in_agent(api, value):
            raise Forbidden(NO_HOSTED_TOOLS)
        is_tool_input = name == "input" and isinstance(value, dict) and node.get("type") == "tool_use"
        if name not in _OPAQUE and not is_tool_input:
            _filter_value(api, name, value)


def _filter_value(api: Api, name: str, value: Any) -> None:
    if isinstance(value, dict):
        _filter_object(api, value)
    elif isinstance(value, list):
        for item in value:
            _filter_value(api, name, item)
    elif isinstance(value, str):
        if name in ("model", "models") and models.searches_web(value):
            raise Forbidden(f"this lane may not use a model that searches the web. {_CURE}")
        is_link = name.endswith(("url", "uri")) or (name == "file_data" and ":" in value)
        if is_link and value and not value.startswith("data:"):
            raise Forbidden(f"this lane may not have the provider fetch a URL. Send the content itself. {_CURE}")


def _runs_in_agent(api: Api, tool: Any) -> bool:
    if not isinstance(tool, dict) or any(key != "type" and key.casefold() == "type" for key in tool):
        return False
    match tool:
        case {"type": "tool_search", "execution": "client"} | {"type": "shell", "environment": {"type": "local"}}:
            return api == "responses"
        case {"type": str(kind)}:
            return bool(_CLIENT_TOOLS[api].fullmatch(kind))
    return api == "messages" and tool.get("type") is None
