"""What the three model APIs look like on the wire: routes, headers and errors."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz

import httpx
from starlette.datastructures import Headers
from starlette.responses import JSONResponse

from kanban_docker.agents.preset import Api

COUNT_TOKENS = "/v1/messages/count_tokens"
COMPACT = "/v1/responses/compact"
SEARCH = "/v1/alpha/search"  # Codex's web search
# No model writes their replies, and not every server has them. They cost no tokens, and their faults tell nothing.
SIDE_PATHS = (COUNT_TOKENS, SEARCH)
PATHS: dict[str, Api] = {
    "/v1/messages": "messages",
    COUNT_TOKENS: "messages",
    "/v1/responses": "responses",
    COMPACT: "responses",
    SEARCH: "responses",
    "/v1/chat/completions": "chat",
}
_REQUEST_HEADERS = re.compile(
    r"accept|user-agent|anthropic-(version|beta)|x-app|x-stainless-[a-z-]+|openai-beta|originator|session[-_]id"
    r"|x-codex-(turn-state|beta-features)|x-openai-internal-codex-[a-z-]+"
)
_REPLY_HEADERS = re.compile(r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id|x-codex-turn-state")
_ENDS_IN_VERSION = re.compile(r"/v\d\w*(/openai)?$")
_ENDS_IN_ROUTE = re.compile(r"/(messages|responses|chat/completions)$")
_SUBSCRIPTION_BETA = "oauth-2025-04-20"
_LONGEST_WAIT = 7 * 24 * 3600.0
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


@dataclass(frozen=True)
class ModelRoute:
    api: Api
    base_url: str
    key: str = field(repr=False)  # Empty for a server that needs none.
    is_subscription: bool = False
    web_tools: bool = False
    one_at_a_time: bool = False  # A budget is nearly spent, and calls side by side could each overshoot it.
    has_failed: bool = False  # The run's last call did.


def provider_url(route: ModelRoute, path: str, query: bytes) -> httpx.URL:
    base = httpx.URL(route.base_url)
    if base.scheme not in ("http", "https") or not base.host or (base.port or 0) > 65535:
        raise httpx.InvalidURL("the model's URL must be like https://models.example.com/v1")
    given = base.path.rstrip("/")
    prefix = _ENDS_IN_ROUTE.sub("", given)
    is_whole = prefix != given or _ENDS_IN_VERSION.search(prefix) or _is_azure(route) or _is_cloudflare(base, route.api)
    url = base.copy_with(path=prefix + (path.removeprefix("/v1") if is_whole else path))
    return url.copy_set_param("beta", "true") if query == b"beta=true" else url


def _is_azure(route: ModelRoute) -> bool:
    """Whether the URL is in Azure's older style, which has its version in the query and wants the key in `api-key`."""
    base = httpx.URL(route.base_url)
    return route.api != "messages" and ("api-version" in base.params or "/openai/deployments/" in base.path)


def _is_cloudflare(base: httpx.URL, api: Api) -> bool:
    """Whether the URL is of an AI Gateway that stands for a provider's `/v1`. Anthropic's stands for its root."""
    return api != "messages" and base.host == "gateway.ai.cloudflare.com"


def provider_headers(route: ModelRoute, sent: Headers) -> dict[str, str]:
    headers = {name: ",".join(sent.getlist(name)) for name in sent if _REQUEST_HEADERS.fullmatch(name)}
    headers = {name: value for name, value in headers.items() if value.isascii() and value.isprintable()}
    headers |= {"content-type": "application/json", "accept-encoding": "identity"}
    if route.is_subscription and _SUBSCRIPTION_BETA not in (
        betas := re.findall(r"[^, ]+", headers.get("anthropic-beta", ""))
    ):
        headers["anthropic-beta"] = ",".join([*betas, _SUBSCRIPTION_BETA])
    if not (key := route.key.strip()):
        return headers
    if route.api == "messages" and not route.is_subscription:
        return headers | {"x-api-key": key}
    if _is_azure(route):
        return headers | {"api-key": key}
    return headers | {"authorization": f"Bearer {key}"}


def reply_headers(received: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in received.items() if _REPLY_HEADERS.fullmatch(name) and value.isascii()}


def error_reply(api: Api, status: int, message: str) -> JSONResponse:
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": f"kanban-docker: {message}"}
    body = {"type": "error", "error": error} if api == "messages" else {"error": {**error, "param": None, "code": None}}
    headers = {"x-should-retry": "true" if status == 429 or status >= 500 else "false"}
    # Codex takes no notice of that header, and gives up at once only on a 400.
    return JSONResponse(body, 400 if (api, status) == ("responses", 403) else status, headers)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, if the provider says."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text := headers.get(name, "").strip()):
            return min(float(text) / per_second, _LONGEST_WAIT)
    with suppress(ValueError, OverflowError, IndexError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return min(max(0.0, mktime_tz(date) - time.time()), _LONGEST_WAIT)
    return None


def without_key(text: str, key: str) -> str:
    """Masks the key, and each word that quotes a part of it, such as `sk-ab***wxyz`."""
    if len(key := key.strip()) < 8:  # A placeholder for a local server: masking it would only garble the message.
        return text
    parts = {key[start : start + 8] for start in range(len(key) - 7)}
    endings = tuple(mark + key[-4:] for mark in "*.…")

    def masked(word: re.Match[str]) -> str:
        return "***" if any(part in word[0] for part in (*parts, *endings)) else word[0]

    return re.sub(r"\\(?:u[0-9a-fA-F]{4}|.)|[\w*.…+/=-]+", masked, text.replace(key, "***"))
