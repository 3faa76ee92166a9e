"""The four real programs keep their conversations, and can be steered."""

import json

from tests.support import model_wire, rounds
from tests.support.campaign import each_agent
from tests.support.model_server import Shell, Tool
from tests.support.rounds import COMPLETE, said
from tests.support.waiting import wait_for


@each_agent()
def test_an_agent_is_steered_while_it_thinks_and_while_it_waits_and_resumes_after_a_review(kanban, model, repo, agent):
    rounds.steer_and_resume(kanban, model, repo, model.lane(agent))

    # OpenAI caches without being asked.
    assert all("cache_control" in said(each) for each in model.requests if not each.path.endswith("/responses"))


def test_a_resumed_agent_hears_the_answer_to_its_question_and_the_output_of_its_check(kanban, model, repo):
    kanban.configure(coder=model.lane("codex", repo=str(repo.path), check="test -e tidy || ! echo MESS-$((6 * 7))"))
    model.script("ASK", Tool("kanban_block", {"reason": "Which colour?", "kind": "needs_input"}))
    model.script("ASK", Shell("touch painted"), COMPLETE)
    model.script("ASK", Shell("touch tidy"), COMPLETE)
    card = kanban.add("ASK, then paint", "coder")
    kanban.drain()
    kanban.run("comment", card, "Green.")
    kanban.run("unblock", card)
    kanban.drain()

    assert (kanban.card(card).status, kanban.kinds(card).count("session_resumed")) == ("done", 2)
    prompts = model.requests[-1].prompt
    assert [prompts.count(words) for words in ("ASK, then paint", "Green.")] == [1, 1]
    assert "MESS-42" in prompts


@each_agent("codex")
def test_an_agent_that_cannot_read_its_session_starts_afresh_at_no_cost_to_the_card(kanban, model, agent):
    kanban.configure({"failure_limit": 1}, coder=model.lane(agent))
    model.script("MEND", Tool("kanban_block", {"reason": "Which colour?"}))
    model.script("MEND", COMPLETE)
    card = kanban.add("MEND the shed", "coder")
    kanban.drain()
    stored = kanban.paths.session(card)
    stored.write_bytes(stored.read_bytes().partition(b"\n")[0] + b"\n" + bytes(10240))  # An archive of nothing
    kanban.run("unblock", card)
    kanban.drain()

    assert (kanban.card(card).status, kanban.kinds(card).count("session_restarted")) == ("done", 1)
    assert all("MEND the shed" in request.prompt for request in model.requests)


def test_codex_has_a_search_tool_only_with_web_tools(kanban, model):
    kanban.configure(open=model.lane("codex", web_tools=True), closed=model.lane("codex"))
    model.script("", COMPLETE)
    kanban.add("OPEN-LANE", "open")
    kanban.add("x", "closed")
    kanban.drain()

    found = {("OPEN-LANE" in each.prompt, any("web" in tool for tool in each.tools)) for each in model.requests}
    assert found == {(True, True), (False, False)}, json.dumps([each.tools for each in model.requests])


def test_opencode_compacts_a_conversation_that_fills_a_model_of_ones_own(kanban, model, monkeypatch):
    monkeypatch.setattr(model_wire, "INPUT_TOKENS", 30_000)
    kanban.configure(coder=model.lane("opencode", model="my-model", context_window=32_000))
    model.script("", COMPLETE)
    kanban.add("x", "coder")
    kanban.serve()

    wait_for(lambda: model.requests[1:])
    assert [bool(each.tools) for each in model.requests[:2]] == [True, False]  # The second asks for a summary.
