"""The real programs against a provider that fails as real ones do, and what their calls cost."""

import json

import pytest

from kanban_docker.board import claims, pauses
from tests.support.campaign import each_agent, only_long
from tests.support.loopback import web_server
from tests.support.model_errors import ERRORS, Outage
from tests.support.model_server import Shell, Tool
from tests.support.waiting import wait_for

APIS = {"claude-code": "messages", "codex": "responses", "hermes": "chat", "opencode": "messages"}
COMPLETE = Tool("kanban_complete", {"summary": "all done"})
SLOW_START = 150  # Seconds that an agent may need to reach its first call on a busy machine
CACHE = {"cached_tokens": 40_000}
# By agent: a model, the usage of each reply, and its cost from the list price in dollars for a million tokens.
WORKED = {
    # 1,000 in at 3, 40,000 read at 0.30, 2,000 written at 3.75, and 500 out at 15
    "claude-code": (
        "claude-sonnet-4-5",
        {"input_tokens": 1000, "cache_read_input_tokens": 40_000, "cache_creation_input_tokens": 2000},
        0.003 + 0.012 + 0.0075 + 0.0075,
    ),
    # 3,000 in at 1.25, 40,000 read at 0.125, and 500 out at 10
    "codex": ("gpt-5", {"input_tokens": 43_000, "input_tokens_details": CACHE}, 0.00375 + 0.005 + 0.005),
    "hermes": (
        "anthropic/claude-sonnet-4.5",
        {"prompt_tokens": 43_000, "prompt_tokens_details": {**CACHE, "cache_write_tokens": 2000}},
        0.003 + 0.012 + 0.0075 + 0.0075,
    ),
    # 3,000 in at 1, 40,000 read at 0.10, and 500 out at 5
    "opencode": (
        "anthropic/claude-haiku-4-5",
        {"input_tokens": 3000, "cache_read_input_tokens": 40_000},
        0.003 + 0.004 + 0.0025,
    ),
}


class Turns:
    """Fails the first call of each turn with the next of some causes, and then answers it."""

    def __init__(self, *causes):
        self.outages = [Outage(cause, seconds) for cause, seconds in causes]

    def reply(self, api, request):
        turn = len(request.results)
        return self.outages[turn].reply(api, request) if turn < len(self.outages) else None


@pytest.mark.parametrize(
    ("agent", "causes"),
    [
        ("claude-code", ["no_credit", "unknown_model"]),
        only_long("opencode", ["spend_limit", "no_access"]),
        ("codex", ["no_credit", "no_credit_in_200", "spend_limit", "unknown_model"]),
        ("hermes", ["no_credit_in_200", "unknown_model"]),
    ],
)
def test_a_lane_pauses_with_the_providers_words_and_is_resumed(kanban, model, agent, causes):
    kanban.configure({"failure_limit": 1, "deferral_limit": 1}, coder=model.lane(agent, max_running=1))
    first, second = kanban.add("x", "coder"), kanban.add("x", "coder")
    with web_server() as chat:
        kanban.env["KANBAN_WEBHOOK_URL"] = chat.url
        for number, cause in enumerate(causes, 1):
            model.outage = Outage(cause)
            if number == 1:
                kanban.serve()
            else:
                kanban.run("lanes", "resume", "coder")
            wait_for(lambda: len(chat.requests) == number, lambda: kanban.describe(first), SLOW_START)  # noqa: B023

            why, words = kanban.json("why", second), ERRORS[cause][APIS[agent]].message.rstrip(".")
            assert (words in why["cause"], why["cure"].endswith("lanes resume coder")) == (True, True), why
            assert words in json.loads(chat.requests[-1].body)["text"]
            assert (kanban.outcomes(first), kanban.outcomes(second)) == (["rate_limited"] * number, [])
            assert (kanban.card(first).status, kanban.whole(first).spent.tokens) == ("ready", 0)


@each_agent("claude-code", "codex", "hermes")
def test_overloads_are_ridden_out_and_only_answers_are_paid_for(kanban, model, agent):
    name, usage, dollars = WORKED[agent]
    model.usage = {**usage, "completion_tokens" if agent == "hermes" else "output_tokens": 500}
    model.outage = Turns(("overload", 2), ("overload_in_200", 0.3), ("timeout_in_200", 0.3))
    kanban.configure(coder=model.lane(agent, model=name))
    model.script("", Shell("true"), Shell("true"), COMPLETE)
    card = kanban.add("x", "coder")
    kanban.drain()

    refused = [len(outage.refused) for outage in model.outage.outages]
    answered = len(model.requests) - sum(refused)
    [run] = kanban.json("runs", card)
    assert (run["outcome"], all(refused)) == ("completed", True), kanban.describe(card)
    assert run["tokens"]["total"] == answered * 43_500
    assert run["cost_usd"] == pytest.approx(answered * dollars)


@each_agent("codex")
def test_an_overload_after_the_model_has_begun_is_ridden_out(kanban, model, agent):
    model.outage = Outage("overload_after_text", seconds=1)
    kanban.configure(coder=model.lane(agent))
    model.script("", COMPLETE)
    card = kanban.add("x", "coder")
    kanban.drain()

    assert kanban.outcomes(card) == ["completed"], kanban.describe(card)


@pytest.mark.parametrize(
    ("cause", "outcome", "resumes"), [("overload", "rate_limited", True), ("too_long", "crashed", False)]
)
def test_a_run_that_its_provider_ends_is_resumed_unless_it_was_too_long(kanban, model, cause, outcome, resumes):
    kanban.configure({"model_retry_time": "1s"}, coder=model.lane("codex"))
    model.script("", Shell("echo begun"), COMPLETE)
    model.script("", COMPLETE)
    model.outage = Outage(cause, when=lambda request: request.results and len(kanban.runs(card)) == 1)
    card = kanban.add("x", "coder")
    kanban.drain()

    assert kanban.outcomes(card) == [outcome, "completed"]
    assert ("begun" in "".join(model.requests[-1].results)) == resumes


@each_agent("claude-code")
def test_a_context_that_is_too_long_is_named(kanban, model, agent):
    kanban.configure({"retry_delay": "1h"}, coder=model.lane(agent))
    model.script("", Shell("echo begun"), COMPLETE)
    model.outage = Outage("too_long", when=lambda _: len(model.requests) > 1)
    card = kanban.add("x", "coder")
    kanban.serve()
    wait_for(lambda: kanban.outcomes(card) == ["crashed"], lambda: kanban.describe(card), SLOW_START)

    assert "too long" in kanban.json("why", card)["cause"]
    assert claims.get(kanban.board, kanban.runs(card)[0].id).outgrew_context
    assert not pauses.in_force(kanban.board)
