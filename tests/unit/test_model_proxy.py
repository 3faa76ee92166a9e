import asyncio
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from email.utils import formatdate

import httpx
import pytest
import uvicorn
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.proxy import model_proxy
from kanban_docker.proxy.model_apis import ModelRoute, provider_url, retry_after
from kanban_docker.proxy.model_proxy import ModelProxy
from kanban_docker.proxy.request_filter import filter_request
from kanban_docker.proxy.upstream import Upstream
from kanban_docker.proxy.usage import Tokens
from tests.support.loopback import background_loop, dead_port, make_certificate, web_server
from tests.support.waiting import wait_for

KEY = "made-up-key-0123456789abcdefwxyz"
PATHS = {"messages": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}
USAGE = b'{"usage": {"input_tokens": 3, "output_tokens": 4, "prompt_tokens": 3, "completion_tokens": 4}}'


class Rig:
    """The policy, and an agent's view of the proxy."""

    def __init__(self, provider):
        self.provider, self.lane, self.reports = provider, ModelRoute("messages", provider.url, KEY), []

    def route(self, token):
        if token != "good":
            raise Forbidden("the card is over its budget.")
        return self.lane

    def __getattr__(self, report):
        return lambda token, *details: self.reports.append((report, *details))

    def use(self, **changes):
        self.lane = replace(self.lane, **changes)

    def call(self, path=None, body=None, **headers):
        return self.client.post(path or PATHS[self.lane.api], json=body or {}, headers=headers)

    def answer(self, *reply):
        self.provider.script = lambda handler: handler.reply(*reply)


@contextmanager
def proxying(provider, upstream):
    rig = Rig(provider)
    app = ModelProxy(rig, upstream)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None))

    async def start():
        server.config.load()
        server.lifespan = server.config.lifespan_class(server.config)
        await server.startup([listener])

    async def stop():
        await app.aclose()
        server.servers[0].close()
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)

    with socket.create_server(("127.0.0.1", 0)) as listener, background_loop() as run:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        run(start())
        url, token = f"http://127.0.0.1:{listener.getsockname()[1]}", {"authorization": "Bearer good"}
        rig.close = lambda: run(app.aclose())
        with httpx.Client(base_url=url, headers=token, trust_env=False, verify=upstream.tls) as rig.client:
            try:
                yield rig
            finally:
                run(stop())


@pytest.fixture
def rig():
    with web_server() as provider, proxying(provider, Upstream({})) as rig:
        yield rig


@pytest.fixture
def release(rig):
    """The provider sends one event, and holds back its usage until this is set."""
    event = threading.Event()

    def script(handler):
        handler.start()
        handler.chunk(b'data: {"text": "12345678"}\n\n')
        event.wait(30)
        handler.chunk(b"data: " + USAGE + b"\n\n")
        handler.chunk(b"")

    rig.provider.script = script
    yield event
    event.set()


@pytest.mark.parametrize("api", PATHS)
def test_the_key_replaces_the_token_and_usage_is_counted(rig, api):
    rig.use(api=api)
    rig.answer(USAGE, 200, {"Set-Cookie": "a=b", "Request-Id": "r1"})
    reply = rig.call(**{"anthropic-version": "1", "openai-project": "other", "cookie": "c"})
    assert (reply.content, reply.headers["request-id"], reply.cookies) == (USAGE, "r1", httpx.Cookies())
    [seen] = rig.provider.requests
    credentials = (KEY, None) if api == "messages" else (None, f"Bearer {KEY}")
    assert (seen.path, seen.headers["x-api-key"], seen.headers["authorization"]) == (PATHS[api], *credentials)
    assert [seen.headers[name] for name in ("anthropic-version", "openai-project", "cookie")] == ["1", None, None]
    wait_for(lambda: set(rig.reports) == {("answered",), ("spent", Tokens(3, 4))})


def test_a_subscription_token_is_a_bearer_with_its_beta(rig):
    rig.use(is_subscription=True)
    rig.call("/v1/messages?beta=true", **{"anthropic-beta": "other", "x-api-key": "good"})
    [seen] = rig.provider.requests
    assert (seen.path, seen.headers["x-api-key"]) == ("/v1/messages?beta=true", None)
    assert (seen.headers["authorization"], seen.headers["anthropic-beta"]) == (
        f"Bearer {KEY}",
        "other,oauth-2025-04-20",
    )


def test_counting_tokens_is_free_and_connections_are_reused(rig):
    rig.call("/v1/messages/count_tokens")
    rig.call("/v1/messages/count_tokens")
    wait_for(lambda: rig.reports == [("answered",)] * 2)
    assert len({seen.peer for seen in rig.provider.requests}) == 1


@pytest.mark.parametrize(
    ("base", "prefix"), [("", "/v1"), ("/v1/", "/v1"), ("/a/b", "/a/b/v1"), ("/a/v1", "/a/v1"), ("/a/v4", "/a/v4")]
)
def test_base_urls(base, prefix):
    route = ModelRoute("chat", f"https://example.com{base}", KEY)
    assert provider_url(route, PATHS["chat"], b"x=1") == f"https://example.com{prefix}/chat/completions"
    assert KEY not in repr(route)


def test_only_the_lanes_inference_routes_are_served(rig):
    for path in ("/v1/files", "/v1/messages/batches", "/v1/messages/", "/v1/messages/%2e%2e/files", "/v1%2fmessages"):
        assert rig.call(path).status_code == 404
    assert rig.client.get("/v1/messages").status_code == 404
    assert rig.call(PATHS["chat"]).status_code == 403
    assert not rig.provider.requests


@pytest.mark.parametrize(("api", "status"), [("messages", 403), ("responses", 400), ("chat", 403)])
def test_a_forbidden_run_is_told_why_and_not_to_retry(rig, api, status):
    reply = rig.call(PATHS[api], authorization="Bearer spent")
    assert (reply.status_code, reply.headers["x-should-retry"]) == (status, "false")
    assert "over its budget" in reply.json()["error"]["message"]
    assert ("type" in reply.json()) == (api == "messages")


@pytest.mark.parametrize(
    ("status", "shown", "reports"),
    [
        (400, 400, []),
        (401, 401, [("key_refused",)]),
        (402, 402, [("provider_down", "HTTP 402, so check the account's credit")]),
        (429, 429, [("rate_limited", 7.0)]),
        (529, 529, [("provider_down", "HTTP 529")]),
        (307, 502, [("provider_down", "HTTP 307; redirects are not followed")]),
    ],
)
def test_failures_are_reported_first_and_never_quote_the_key(rig, status, shown, reports):
    body = json.dumps({"error": {"message": f"Bad key\n{KEY}, {KEY[:12]}... or mad****wxyz."}}).encode()
    rig.answer(body, status, {"Retry-After": "7", "Location": "/elsewhere", "Request-Id": KEY})
    reply = rig.call()
    assert (reply.status_code, rig.reports, len(rig.provider.requests)) == (shown, reports, 1)
    assert reply.json()["error"]["message"]
    assert not any(part in f"{reply.text}{reply.headers}" for part in ("made-up", "wxyz", "elsewhere"))


def test_the_key_is_masked_in_a_stream_wherever_it_is_cut(rig):
    rig.provider.script = lambda handler: [
        handler.start(),
        *map(handler.chunk, [KEY[:9].encode(), f"{KEY[9:]} m".encode(), b""]),
    ]
    assert rig.call().text == "*** m"


def test_a_dead_provider_a_wrong_url_and_an_unusable_key_are_reported(rig):
    with dead_port() as port:
        for url in (f"http://127.0.0.1:{port}", "nonsense"):
            rig.use(base_url=url)
            assert rig.call().status_code == 502
    rig.use(key=f"{KEY}\n{KEY}")
    assert rig.call().status_code == 401
    assert [report[0] for report in rig.reports] == ["provider_down", "provider_down", "key_refused"]


def test_hanging_up_early_dodges_neither_the_budget_nor_the_limit(rig, release, monkeypatch):
    monkeypatch.setattr(model_proxy, "CALLS_PER_TOKEN", 1)
    with rig.client.stream("POST", PATHS["messages"], json={}) as reply:
        assert b"12345678" in next(reply.iter_raw())
    assert rig.call().status_code == 429
    release.set()
    wait_for(lambda: ("spent", Tokens(3, 4)) in rig.reports)


def test_usage_is_recorded_before_the_agent_sees_it_and_what_follows_is_added(rig):
    def script(handler):
        handler.start()
        handler.chunk(b"data: " + USAGE + b"\n\n")
        seen.wait(60)
        handler.chunk(b"data: " + USAGE.replace(b"4", b"9") + b"\n\n")
        handler.chunk(b"")

    rig.provider.script, seen = script, threading.Event()
    with rig.client.stream("POST", PATHS["messages"], json={}) as reply:
        chunks = reply.iter_raw()
        assert b"usage" in next(chunks)
        assert ("spent", Tokens(3, 4)) in rig.reports
        seen.set()
        list(chunks)
    assert [report[1] for report in rig.reports if report[0] == "spent"] == [Tokens(3, 4), Tokens(0, 5)]


def test_closing_records_what_open_calls_cost(rig, release):
    with rig.client.stream("POST", PATHS["messages"], json={}):
        wait_for(lambda: rig.reports)
        rig.close()
    assert rig.reports[-1] == ("spent", Tokens(0, 2))


def test_a_broken_stream_is_broken_for_the_agent_too(rig):
    def script(handler):
        handler.start()
        handler.chunk(b'data: {"text": "12345678"}\n\n')
        handler.close_connection = True

    rig.provider.script = script
    with pytest.raises(httpx.RemoteProtocolError):
        rig.call()
    assert [report[0] for report in rig.reports] == ["answered", "provider_down", "spent"]


@pytest.mark.parametrize(
    ("api", "event", "fault"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error"}}, "overloaded_error"),
        ("responses", {"type": "response.failed", "response": {"error": {"code": "server_error"}}}, "server_error"),
        ("responses", {"type": "error", "code": "rate_limit_exceeded"}, "rate_limit_exceeded"),
        ("chat", {"error": {"type": "server_error", "code": None}}, "server_error"),
        ("chat", {"error": {"code": 502}, "choices": [{"finish_reason": "error"}]}, "error 502"),
        ("responses", {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}, None),
        ("messages", {"type": "content_block_start", "content_block": {"error": {"type": "api_error"}}}, None),
    ],
)
def test_a_fault_of_the_providers_after_a_200_is_reported(rig, api, event, fault):
    rig.use(api=api)
    rig.answer(body := f"data: {json.dumps(event)}\n\n".encode())
    assert rig.call(body={"model": "any"}).content == body
    wait_for(lambda: ("answered",) in rig.reports)  # With no fault, nothing waits for it or orders it.
    assert [report[0] for report in rig.reports].count("spent") == 1
    assert [report for report in rig.reports if report[0] != "spent"] == [
        ("answered",),
        *([("provider_down", f"the reply ended in {fault}")] if fault else []),
    ]


def test_bodies_are_limited_parsed_and_screened(rig, monkeypatch):
    monkeypatch.setattr(model_proxy, "BODY_LIMIT", 100)
    assert rig.call(body={"text": "x" * 100}).status_code == 413
    assert rig.client.post(PATHS["messages"], content=b"[]").status_code == 400
    rig.client.post(PATHS["messages"], content=b'{"model": "a:online", "model": "a", "mcp_servers": []}')
    assert [seen.body for seen in rig.provider.requests] == [b'{"model":"a"}']


@pytest.mark.parametrize(("variable", "status"), [("SSL_CERT_FILE", 200), ("REQUESTS_CA_BUNDLE", 200), ("OTHER", 502)])
def test_the_operators_ca_bundle_is_trusted(tmp_path, variable, status):
    certificate = make_certificate(tmp_path)
    with web_server(certificate) as provider, proxying(provider, Upstream({variable: str(certificate)})) as rig:
        assert rig.call().status_code == status


def test_the_operators_proxy_is_used():
    upstream = Upstream({})
    with web_server() as provider, web_server() as outer, proxying(provider, upstream) as rig:
        upstream.proxy_for = lambda *_: httpx.URL(f"http://me:secret@{outer.address}")
        rig.call()
    [seen] = outer.requests
    assert (seen.path, seen.headers["Proxy-Authorization"]) == (f"{provider.url}/v1/messages", "Basic bWU6c2VjcmV0")


def test_retry_after():
    assert retry_after({"retry-after": "9", "retry-after-ms": "1500"}) == 1.5
    assert retry_after({"retry-after": formatdate(time.time() + 600, usegmt=True)}) == pytest.approx(600, abs=30)
    assert [retry_after({"retry-after": text}) for text in ("", "-1", "nan", "soon")] == [None] * 4


@given(st.text() | st.from_regex(r"\d{1,3} Jan \d{1,12} \d\d:\d\d [+-]\d{1,9}", fullmatch=True))
def test_any_retry_after_gives_a_sane_wait(text):
    assert 0 <= (retry_after({"retry-after": text}) or 0) <= 7 * 24 * 3600


def screened(api, request, web_tools=False):
    return json.loads(filter_request(api, json.dumps(request).encode(), web_tools=web_tools))


@pytest.mark.parametrize(
    ("api", "kept"),
    [
        ("messages", [{"name": "a", "input_schema": {"url": "x", "tools": 1}}, {"type": "bash_20250124"}]),
        ("responses", [{"type": "custom"}, {"type": "shell", "environment": {"type": "local"}}]),
        ("chat", [{"type": "function", "function": {"parameters": {"url": "x"}}}]),
    ],
)
def test_only_tools_that_the_agent_runs_are_kept(api, kept):
    kinds = ["web_search", "web_fetch_20250910", "code_execution_20250825", "mcp", "shell", "new", ["function"]]
    tools = [*kept, *({"type": kind} for kind in kinds), {"Type": "web_search"}, "junk"]
    request = {"tools": tools, "input": [{"tools": tools}], "web_search_options": {}, "Plugins": [{"id": "web"}]}
    assert screened(api, request) == {"tools": kept, "input": [{"tools": kept}]}
    assert screened(api, request, web_tools=True) == request


@pytest.mark.parametrize(
    "body",
    [
        {"model": "maker/model:online"},
        {"models": ["gpt-4o-search-preview"]},
        {"tools": [{"type": "web_search_20250305"}]},
        {
            "messages": [
                {"content": [{"tool": {"type": "tool_definition", "definition": {"type": "web_fetch_20250910"}}}]}
            ]
        },
        {"messages": [{"content": [{"content": [{"source": {"type": "url", "url": "https://example.com"}}]}]}]},
        {"messages": [{"content": [{"image_url": {"url": "https://example.com"}}]}]},
        {"messages": [{"content": [{"file": {"file_data": "https://example.com"}}]}]},
        {"type": "tool_use", "input": [{"content": [{"file_url": "https://example.com"}]}]},
    ],
)
def test_other_ways_to_the_web_are_refused(body):
    with pytest.raises(Forbidden, match="web_tools"):
        screened("messages", body)
    assert screened("messages", body, web_tools=True) == body


def test_the_agents_own_data_passes_untouched():
    content = [
        {"type": "tool_use", "input": {"url": "https://example.com", "tools": ["saw"]}},
        {"image_url": {"url": "data:image/png;base64,AAAA"}},
        {"text": "https://example.com \ud800 é"},
    ]
    request = {"model": "nousresearch/hermes", "messages": [{"content": content}]}
    assert screened("messages", request) == request


def test_usage_cannot_be_switched_off():
    request = {"stream": True, "stream_options": {"include_usage": False}}
    assert screened("chat", request, web_tools=True)["stream_options"] == {"include_usage": True}
    with pytest.raises(Forbidden):
        screened("responses", {"background": True}, web_tools=True)


names = st.sampled_from(["tools", "type", "input", "model", "url", "stream", "stream_options", "definition"])
values = st.recursive(
    st.none() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from(list(PATHS)), st.binary() | st.dictionaries(names, values).map(json.dumps).map(str.encode))
def test_junk_is_refused_or_forwarded_as_json(api, body):
    with suppress(Invalid, Forbidden):
        assert isinstance(json.loads(filter_request(api, body, web_tools=False)), dict)
