import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.board.spending import Tokens
from kanban_docker.proxy.usage import Meter

MESSAGES = {"input_tokens": 7, "cache_creation_input_tokens": 3, "cache_read_input_tokens": 90, "output_tokens": 5}
CACHE = {"cached_tokens": 90, "cache_write_tokens": 3}
RESPONSES = {"input_tokens": 100, "input_tokens_details": CACHE, "output_tokens": 5}
CHAT = {"prompt_tokens": 100, "prompt_tokens_details": CACHE, "completion_tokens": 5}
DECOY = 'é\ndata: {"usage": {"input_tokens": 999, "prompt_tokens": 999}}\n'
STREAMS = {
    "messages": [
        {"type": "message_start", "message": {"usage": {**MESSAGES, "output_tokens": 1}}},
        {"type": "content_block_delta", "delta": {"text": DECOY}},
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 5}},
    ],
    "responses": [
        {"type": "response.created", "response": {"usage": None}},
        {"type": "response.output_text.delta", "delta": DECOY},
        {"type": "response.completed", "response": {"usage": RESPONSES}},
    ],
    "chat": [{"choices": [{"delta": {"content": DECOY}}], "usage": None}, {"choices": [], "usage": CHAT}],
}
cuts = st.lists(st.integers(0, 600)).map(sorted)
names = st.sampled_from(
    ["usage", "error", "code", "choices", "metadata", "message", "response", "iterations", *MESSAGES, *RESPONSES, *CHAT]
)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)


def stream(events, newline="\n"):
    return "".join(f"event: x\ndata: {json.dumps(event)}\n\n" for event in events).replace("\n", newline).encode()


def measure(api, reply, cuts=()):
    meter = Meter(api, b"{}".ljust(400))
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        meter.feed(reply[start:end])
    meter.finish()
    return meter.tokens


@given(st.sampled_from(list(STREAMS)), st.sampled_from(["\n", "\r\n", "\r"]), cuts)
def test_a_stream_is_counted_however_it_is_cut(api, newline, cuts):
    assert measure(api, stream(STREAMS[api], newline), cuts) == Tokens(7, 5, 90, 3)


@given(st.sampled_from([("messages", MESSAGES), ("responses", RESPONSES), ("chat", CHAT)]), cuts)
def test_a_plain_reply_is_counted_however_it_is_cut(case, cuts):
    api, usage = case
    assert measure(api, b"\n " + json.dumps({"text": DECOY, "usage": usage}, indent=1).encode(), cuts) == Tokens(
        7, 5, 90, 3
    )


@pytest.mark.parametrize("api", STREAMS)
def test_a_reply_without_its_usage_is_estimated(api):
    tokens = measure(api, stream(STREAMS[api][:-1]))
    assert sum(tokens) - tokens.output == 100
    assert 10 < tokens.output < 25


def test_the_providers_extra_passes_are_counted():
    reply = json.dumps({"usage": {**MESSAGES, "iterations": [MESSAGES, MESSAGES]}}).encode()
    assert sum(measure("messages", reply)) == 210


@given(st.sampled_from(list(STREAMS)), st.binary() | junk.map(lambda usage: stream([{"usage": usage}, usage])), cuts)
def test_junk_never_raises_or_refunds(api, reply, cuts):
    tokens = measure(api, reply, cuts)
    assert min(tokens) >= 0
    assert tokens == measure(api, reply)


def test_endless_nesting_is_only_junk():
    assert measure("chat", b'{"usage":' + b"[" * 100_000) == measure("chat", b"")
