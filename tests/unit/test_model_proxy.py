import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from email.utils import formatdate

import httpx
import pytest
import uvicorn
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.board.spending import Tokens
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.proxy import model_call, model_proxy
from kanban_docker.proxy.model_apis import ModelRoute, provider_url, retry_after
from kanban_docker.proxy.model_proxy import ModelProxy
from kanban_docker.proxy.request_filter import filter_request
from kanban_docker.proxy.upstream import Upstream
from tests.support import model_errors, model_wire
from tests.support.loopback import background_loop, dead_port, make_certificate, web_server
from tests.support.model_errors import ERRORS
from tests.support.waiting import wait_for

KEY = "made-up-key-0123456789abcdefwxyz"
PATHS = {"messages": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}
USAGE = b'{"usage": {"input_tokens": 3, "output_tokens": 4, "prompt_tokens": 3, "completion_tokens": 4}}'


class Rig:
    """The policy, and an agent's view of the proxy."""

    def __init__(self, provider):
        self.provider, self.lane, self.reports = provider, ModelRoute("messages", provider.url, KEY), []
        self.waits = []  # Before each further try

    def route(self, token):
        if token != "good":
            raise Forbidden("the card is over its budget.")
        return self.lane

    def answered(self, _token):
        self.reports.append(("answered",))

    def spent(self, _token, _route, usage, recorded):
        self.reports.append(("spent", usage.tokens.beyond(recorded)))

    def failed(self, _token, fault):
        self.reports.append((fault.kind, fault.status, fault.retry_after))
        self.fault = fault
        self.use(has_failed=True)
        return self.waits.pop(0) if self.waits and fault.may_pass else None

    @property
    def kinds(self):
        return [report[0] for report in self.reports]

    def use(self, **changes):
        self.lane = replace(self.lane, **changes)

    def call(self, path=None, body=None, **headers):
        return self.client.post(path or PATHS[self.lane.api], json=body or {}, headers=headers)

    def answer(self, *reply):
        self.provider.script = lambda handler: handler.reply(*reply)

    def answer_in_turn(self, *replies):
        """Each is a status, a content type and chunks."""
        waiting = list(replies)

        def script(handler):
            status, _, chunks = waiting.pop(0)
            if status != 200:
                return handler.reply("".join(chunks).encode(), status)
            handler.start()
            return [handler.chunk(chunk.encode()) for chunk in (*chunks, "")]

        self.provider.script = script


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
    rig.answer(b"{}", 404)
    assert rig.call("/v1/messages/count_tokens").status_code == 404
    assert (rig.reports, len({seen.peer for seen in rig.provider.requests})) == ([], 1)


def test_codexs_search_needs_web_tools(rig):
    rig.use(api="responses")
    assert (rig.call("/v1/alpha/search").status_code, rig.provider.requests) == (400, [])
    rig.use(web_tools=True)
    rig.answer(b'{"output": "found"}')
    assert rig.call("/v1/alpha/search").json() == {"output": "found"}
    assert [seen.path for seen in rig.provider.requests] == ["/v1/alpha/search"]


@pytest.mark.parametrize(
    ("base", "prefix"), [("", "/v1"), ("/v1/", "/v1"), ("/a/b", "/a/b/v1"), ("/a/v1", "/a/v1"), ("/a/v4", "/a/v4")]
)
def test_base_urls(base, prefix):
    route = ModelRoute("chat", f"https://example.com{base}", KEY)
    assert provider_url(route, PATHS["chat"], b"x=1") == f"https://example.com{prefix}/chat/completions"
    assert KEY not in repr(route)


GATEWAY = "https://gateway.ai.cloudflare.com/v1/account/gate"


@pytest.mark.parametrize(
    ("api", "base", "url"),
    [
        ("chat", f"{GATEWAY}/openai", f"{GATEWAY}/openai/chat/completions"),
        ("responses", f"{GATEWAY}/openai/", f"{GATEWAY}/openai/responses"),
        ("messages", f"{GATEWAY}/anthropic", f"{GATEWAY}/anthropic/v1/messages"),
        ("chat", "https://example.com/own/chat/completions", "https://example.com/own/chat/completions"),
        ("responses", "https://example.com/openai/v1", "https://example.com/openai/v1/responses"),
    ],
)
def test_gateways_urls_gain_no_version(api, base, url):
    assert provider_url(ModelRoute(api, base, KEY), PATHS[api], b"") == url


@pytest.mark.parametrize(
    ("api", "base", "path"),
    [
        ("chat", "/openai/deployments/ours", "/openai/deployments/ours/chat/completions"),
        ("responses", "/openai", "/openai/responses"),
    ],
)
def test_azure_gets_its_version_and_its_own_header(rig, api, base, path):
    rig.use(api=api, base_url=f"{rig.provider.url}{base}?api-version=2025-04-01-preview")
    rig.call()
    [seen] = rig.provider.requests
    assert seen.path == f"{path}?api-version=2025-04-01-preview"
    assert (seen.headers["api-key"], seen.headers["authorization"]) == (KEY, None)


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
    ("status", "shown", "report"),
    [
        (400, 400, ("rejected", 400, 7.0)),
        (401, 401, ("bad_key", 401, 7.0)),
        (402, 402, ("no_credit", 402, 7.0)),
        (429, 429, ("rate_limit", 429, 7.0)),
        (529, 529, ("unavailable", 529, 7.0)),
        (307, 502, ("unavailable", 307, None)),
    ],
)
def test_failures_are_reported_first_and_never_quote_the_key(rig, status, shown, report):
    body = json.dumps({"error": {"message": f"Bad key\n{KEY}, {KEY[:12]}... or mad****wxyz."}}).encode()
    rig.answer(body, status, {"Retry-After": "7", "Location": "/elsewhere", "Request-Id": KEY})
    reply = rig.call()
    assert (reply.status_code, rig.reports, len(rig.provider.requests)) == (shown, [report], 1)
    assert reply.json()["error"]["message"]
    assert not any(part in f"{reply.text}{reply.headers}{rig.fault}" for part in ("made-up", "wxyz", "elsewhere"))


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
    assert rig.kinds == ["unavailable", "unavailable", "bad_key"]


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


def test_closing_records_what_open_calls_cost(rig, release, caplog):
    with rig.client.stream("POST", PATHS["messages"], json={}):
        rig.close()
    assert not any(record.exc_info for record in caplog.records)
    assert rig.reports[-1] == ("spent", Tokens(0, 2))


def test_a_broken_stream_is_broken_for_the_agent_too(rig):
    def script(handler):
        handler.start()
        handler.chunk(b'data: {"text": "12345678"}\n\n')
        handler.close_connection = True

    rig.provider.script = script
    with pytest.raises(httpx.RemoteProtocolError):
        rig.call()
    assert rig.kinds == ["spent", "unavailable"]


def good_reply(api):
    return 200, "text/event-stream", getattr(model_wire, api)("m", "A whole thought")[1]


@pytest.mark.parametrize("api", PATHS)
def test_passing_faults_are_tried_again_unseen_and_cost_only_what_the_model_wrote(rig, api):
    causes = ("overload", "overload_in_200", "timeout_in_200", "overload_after_text")
    only_an_error = model_errors.wire(api, ERRORS["overload_in_200"][api], streamed=False)
    rig.use(api=api)
    rig.waits = [0] * 5
    rig.answer_in_turn(
        only_an_error, *(model_errors.wire(api, ERRORS[cause][api]) for cause in causes), good := good_reply(api)
    )
    assert rig.call().text == "".join(good[2])
    assert rig.kinds == [*["unavailable"] * 4, "spent", "unavailable", "spent", "answered"]


@pytest.mark.parametrize("api", PATHS)
def test_a_passing_fault_in_a_reply_under_way_breaks_the_connection(rig, api):
    *begun, error = model_errors.wire(api, ERRORS["overload_after_text"][api])[2]

    def script(handler):
        handler.start()
        handler.chunk("".join(begun).encode())
        heard.wait(30)
        handler.chunk(error.encode())

    rig.use(api=api)
    rig.provider.script, rig.waits, heard = script, [0], threading.Event()
    with rig.client.stream("POST", PATHS[api], json={}) as reply:
        heard.set()
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()
    assert (rig.kinds, len(rig.provider.requests)) == (["spent", "unavailable"], 1)


@pytest.mark.parametrize("streamed", [True, False])
def test_a_lasting_fault_in_a_200_reaches_the_agent_as_it_came_and_is_free(rig, streamed):
    reply = model_errors.wire("responses", ERRORS["too_long"]["responses"]._replace(status=200), streamed=streamed)
    rig.use(api="responses")
    rig.answer_in_turn(reply)
    assert rig.call(body={"input": "x" * 4000}).text == "".join(reply[2])
    assert rig.kinds == ["too_long"]


def test_a_reply_is_not_held_back_for_long(rig, release, monkeypatch):
    monkeypatch.setattr(model_call, "LONGEST_HOLD", 0.01)
    rig.use(has_failed=True)
    with rig.client.stream("POST", PATHS["messages"], json={}) as reply:
        chunks = reply.iter_raw()
        assert b"12345678" in next(chunks)
        release.set()
        assert USAGE in b"".join(chunks)


def test_a_call_is_not_tried_again_for_an_agent_that_has_hung_up(rig, monkeypatch):
    monkeypatch.setattr(model_proxy, "CALLS_PER_TOKEN", 1)
    rig.answer(b"{}", 529)
    rig.waits = [600]
    with socket.create_connection(("127.0.0.1", rig.client.base_url.port)) as agent:
        agent.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: x\r\nx-api-key: good\r\nContent-Length: 2\r\n\r\n{}")
        wait_for(lambda: not rig.waits)
    wait_for(lambda: rig.call().status_code == 529)
    assert len(rig.provider.requests) == 2


def test_near_a_budget_calls_take_turns_and_each_is_tested_in_its_turn(rig, release):
    asked, route = [], rig.route
    rig.route = lambda token: asked.append(token) or route("spent" if "spent" in rig.kinds else token)
    rig.use(one_at_a_time=True)
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(rig.call) for _ in range(3)]
        wait_for(lambda: len(asked) >= 4)
        release.set()
    assert sorted(call.result().status_code for call in calls) == [200, 403, 403]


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
