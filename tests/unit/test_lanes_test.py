"""The rules of `lanes test`: which hosts it may add, what it advises, and what it makes of a provider's reply."""

import httpx
import pytest

from kanban_docker.agents.preset import OPENAI
from kanban_docker.operations.lane_test import rule_for
from kanban_docker.proxy.model_apis import ModelRoute
from kanban_docker.proxy.probe import cut_down, problem_with
from tests.support.lanes import LANES


@pytest.mark.parametrize(
    ("refused", "rule"),
    [
        ("packages.example.com:443", "packages.example.com"),
        ("packages.example.com:8443", "packages.example.com:8443"),
        ("[2001:db8::7]:80", "[2001:db8::7]:80"),
        ("169.254.0.7:80", None),
        ("[64:ff9b::169.254.0.7]:80", None),
        ("[fe80::7]:443", None),
    ],
)
def test_the_rule_for_a_refused_host(refused, rule):
    assert rule_for(refused) == rule


@pytest.mark.parametrize(
    ("api", "url", "limit"),
    [
        ("messages", "https://example.com", "max_tokens"),
        ("responses", OPENAI.url, "max_output_tokens"),
        ("chat", OPENAI.url, "max_completion_tokens"),
        ("chat", "https://example.com", "max_tokens"),
    ],
)
def test_the_request_keeps_only_the_model_and_has_its_apis_limit(api, url, limit):
    tiny = cut_down(ModelRoute(api, url, ""), {"model": "m", "tools": [{}], "stream": True, "system": "long"})

    assert (tiny["model"], tiny[limit], tiny.keys() & {"tools", "stream", "system"}) == ("m", 16, set())


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        (httpx.Response(200, json={"choices": []}), None),
        (httpx.Response(401, json={"error": {"message": "no"}}), "MODEL_KEY"),
        (httpx.Response(404, text="not found"), "my-model"),
        (httpx.Response(429, json={"error": "out of credit"}), "out of credit"),
        (httpx.Response(200, json={"error": {"message": "out of credit"}, "choices": []}), "out of credit"),
        (httpx.Response(200, text="<html>Sign in</html>"), "model_url"),
    ],
)
def test_only_a_models_answer_passes(reply, named):
    problem = problem_with(reply, ModelRoute("chat", "https://example.com", ""), "MODEL_KEY", "my-model")

    assert named in problem if named else problem is None


def test_a_command_lane_with_no_on_success_is_told_that_it_needs_verdicts(operator):
    operator.configure(bare=LANES["process"], lenient={**LANES["process"], "on_success": "complete"})

    assert "on_success" in operator.run("lanes", "test", "bare").stderr
    assert "on_success" not in operator.run("lanes", "test", "lenient").stderr
