"""Proves a lane's key and model with one tiny request.

An agent has a default model of its own, and short names for others. So the probe stands in for the provider until the
agent's first request arrives, and then sends the provider that request, cut down to a few tokens.
"""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import httpx
from starlette.datastructures import Headers

from kanban_docker.agents.preset import OPENAI
from kanban_docker.dispatch import agents
from kanban_docker.errors import KanbanError
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.proxy import model_apis
from kanban_docker.proxy.model_apis import ModelRoute
from kanban_docker.proxy.upstream import Upstream

_QUESTION = [{"role": "user", "content": "Say OK."}]
_MOST_TOKENS = 16  # The least that the Responses API takes
_LONGEST_PREAMBLE = 200
_LONGEST_QUOTE = 400
_TIMEOUT = httpx.Timeout(120.0, connect=10.0)  # A local server may have to load the model first.
_KEPT_HEADERS = ("anthropic-version", "anthropic-beta", "user-agent", "x-app", "originator")
_PATHS = {"messages": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}


class _Request(NamedTuple):
    headers: dict[str, str]
    body: dict[str, Any]


class Probe(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.prefix = f"/{secrets.token_hex(16)}"  # Other users of this machine can reach the port too.
        self.url = f"http://127.0.0.1:{self.server_port}{self.prefix}"
        self.requests: list[_Request] = []

    def has_request(self) -> bool:
        return bool(self.requests)

    def prove(self, spec: RunSpec) -> str:
        """Ask the lane's provider, and return the model's name. Raises KanbanError if it does not answer."""
        access, (sent_headers, sent) = agents.model_access(spec), self.requests[0]
        route = ModelRoute(access.provider.api, access.provider.url, access.key, access.is_subscription)
        upstream = Upstream()
        try:
            url = model_apis.provider_url(route, _PATHS[route.api], b"")
            transport = httpx.HTTPTransport(verify=upstream.tls, proxy=upstream.httpx_proxy_for(url))
            with httpx.Client(transport=transport, timeout=_TIMEOUT, trust_env=False) as client:
                headers = model_apis.provider_headers(route, Headers(sent_headers))
                reply = client.post(url, headers=headers, json=cut_down(route, sent))
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            cause = model_apis.without_key(str(error) or type(error).__name__, route.key)
            raise KanbanError(f"cannot reach {route.base_url}: {cause}. Check the network and model_url.") from error
        if problem := problem_with(reply, route, access.variable, sent["model"]):
            raise KanbanError(problem)
        return str(sent["model"])


@contextmanager
def open_probe() -> Iterator[Probe]:
    with Probe() as probe:
        threading.Thread(target=probe.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield probe
        finally:
            probe.shutdown()


def cut_down(route: ModelRoute, sent: dict[str, Any]) -> dict[str, Any]:
    """The smallest request for the model that an agent asked for."""
    tiny = {"model": sent["model"]}
    if route.api == "responses":
        return tiny | {"input": _QUESTION, "max_output_tokens": _MOST_TOKENS, "store": False}
    # OpenAI's newer models refuse the older name, which is the only one that some other servers know.
    is_openai = route.api == "chat" and (route.base_url == OPENAI.url or "max_completion_tokens" in sent)
    tiny |= {"messages": _QUESTION, "max_completion_tokens" if is_openai else "max_tokens": _MOST_TOKENS}
    if route.is_subscription and isinstance(sent.get("system"), list):  # These lines say which program is asking.
        texts = (block.get("text", "") for block in sent["system"])
        tiny["system"] = [{"type": "text", "text": text} for text in texts if 0 < len(text) <= _LONGEST_PREAMBLE]
    return tiny


def problem_with(reply: httpx.Response, route: ModelRoute, variable: str, model: str) -> str | None:
    """What is wrong with a provider's reply, if anything. Some send an error with status 200."""
    body = None
    with suppress(ValueError, RecursionError):
        body = reply.json()
    error = body.get("error") if isinstance(body, dict) else None
    if reply.is_success and isinstance(body, dict) and not error and body.keys() & {"content", "output", "choices"}:
        return None
    message = error.get("message") if isinstance(error, dict) else error
    said = " ".join(model_apis.without_key(str(message or reply.text), route.key).split())[:_LONGEST_QUOTE]
    if reply.status_code == 401:
        cause = f"the provider refused the key in {variable}. Replace it."
    elif reply.status_code in (403, 404):
        cause = f"the provider has no model {model} for this key. Check the lane's model and model_url."
    elif not error and reply.status_code < 400:
        cause = f"{route.base_url} did not answer as a model would. Check the lane's model_url."
    else:
        cause = f"the provider did not let {model} answer."
    return f"{cause} It said (HTTP {reply.status_code}): {said}"


class _Handler(BaseHTTPRequestHandler):
    server: Probe

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        with suppress(OSError, ValueError):
            if self.path.startswith(self.server.prefix):
                body = json.loads(content := self.rfile.read(int(self.headers.get("content-length", 0))))
                # A request with no tools is one on the side, and may be for a smaller model.
                if isinstance(body, dict) and body.get("model") and b'"tools"' in content:
                    headers = {name: self.headers[name] for name in _KEPT_HEADERS if name in self.headers}
                    self.server.requests.append(_Request(headers, body))
            self.send_error(400)
