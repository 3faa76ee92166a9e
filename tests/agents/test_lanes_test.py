"""`lanes test` proves an agent's key and model."""

import json

import pytest

from tests.support.campaign import only_long
from tests.support.loopback import web_server


@pytest.mark.parametrize(
    ("agent", "named", "asked"),
    [
        ("claude-code", "opus", "claude-opus-"),
        ("codex", None, "gpt-"),
        only_long("opencode", "openai/gpt-5", "gpt-5"),
        only_long("hermes", "my-model", "my-model"),
    ],
)
def test_one_tiny_request_is_made_for_the_model_that_the_agent_would_use(kanban, model, agent, named, asked):
    kanban.configure(coder=model.lane(agent, **({"model": named} if named else {})))
    done = kanban.run("lanes", "test", "coder")

    [request] = model.requests
    assert (request.key, request.body["model"].startswith(asked)) == (model.key, True)
    assert len(json.dumps(request.body)) < 200
    assert request.body["model"] in done.stdout


def test_a_key_that_is_missing_or_refused_is_named_and_never_shown(kanban, model):
    with web_server() as provider:
        refusal = json.dumps({"error": {"message": f"{model.key} is not a key"}}).encode()
        provider.script = lambda handler: handler.reply(refusal, 401)
        kanban.configure(coder=model.lane("codex", model_url=provider.url))
        refused = kanban.run("lanes", "test", "coder", status=1).stderr
        del kanban.env["MODEL_KEY"]
        missing = kanban.run("lanes", "test", "coder", status=1).stderr

    assert "MODEL_KEY" in refused
    assert "MODEL_KEY" in missing
    assert (model.key in refused, len(provider.requests)) == (False, 1)
