"""Where the model proxy puts a card's new comments, in each API."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.agents import guidance
from kanban_docker.board import claims, comments
from kanban_docker.dispatch import agent_sessions
from kanban_docker.dispatch.credentials import Credentials
from kanban_docker.errors import Forbidden
from kanban_docker.proxy.conversation import Conversation
from kanban_docker.proxy.live_comments import LiveComments

APIS = ["messages", "responses", "chat"]
PROMPT = {"role": "user", "content": guidance.prompt("worker", None, "the card")}


class Agent:
    """Sends requests as a run's agent would. Each goes to a new LiveComments, as after a restart."""

    def __init__(self, operator, api):
        self.board, self.api, self.card = operator.board, api, operator.add(lane="coder")
        comments.add(self.board, self.card, "user", "in the context already")
        claim = claims.take(self.board, self.card, claims.NewRun("coder", "docker", "{}", "", 0, None, 60, True))
        self.board.paths.make_state()
        self.credentials = Credentials(self.board, None)
        self.token = self.credentials.token(claim)

    def comment(self, text, author="user"):
        comments.add(self.board, self.card, author, text)

    def send(self, *turns, tools=("shell", "task", "kanban_block")):
        field = "input" if self.api == "responses" else "messages"
        offered = [{"function": {"name": name}} if self.api == "chat" else {"name": name} for name in tools]
        body = json.dumps({field: turns, "tools": offered}).encode()
        return json.loads(LiveComments(self.board, self.credentials).add_to(self.token, self.api, body))[field]

    def call(self, name, result="ok"):
        """A call of a tool, and its result."""
        if self.api == "responses":
            output = {"type": "function_call_output", "call_id": name, "output": result}
            return [{"type": "function_call", "call_id": name}, output]
        if self.api == "chat":
            answer = {"role": "tool", "tool_call_id": name, "content": result}
            return [{"role": "assistant", "tool_calls": [{"id": name}]}, answer]
        answer = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": name, "content": result}]}
        return [{"role": "assistant", "content": [{"type": "tool_use", "id": name}]}, answer]


@pytest.fixture(params=APIS)
def agent(operator, request):
    agent = Agent(operator, request.param)
    assert agent.send(PROMPT) == [PROMPT]
    return agent


def test_each_request_starts_with_the_one_before_it(agent, operator):
    history, before = [PROMPT], [PROMPT]
    for number, call_id in enumerate(["a", "b", "b", "c"]):  # Some servers reuse an id.
        history += agent.call(call_id)
        agent.comment(f"note {number}")
        sent = agent.send(*history)
        assert sent[: len(before)] == before
        assert sent[-1]["role"] == "user"
        assert f"note {number}" in json.dumps(sent[-1])
        assert agent.send(*history) == sent
        before = sent
    assert json.dumps(before).count("note ") == operator.kinds(agent.card).count("comments_delivered") == 4


def test_a_comment_keeps_its_place_when_the_result_before_it_is_shortened(agent):
    agent.comment("green")
    place = len(agent.send(PROMPT, *agent.call("a", "a long result"))) - 1
    assert "green" in json.dumps(agent.send(PROMPT, *agent.call("a", "…"), *agent.call("b"))[place])


def test_side_calls_and_subagents_get_no_comment_and_use_none_up(agent):
    agent.comment("green")
    errand = {"role": "user", "content": "find the brushes"}
    assert agent.send(PROMPT, tools=()) == [PROMPT]
    assert agent.send(errand, tools=["shell"]) == [errand]
    assert "green" in json.dumps(agent.send(PROMPT))


def test_comments_outlast_a_compaction(agent):
    agent.comment("green")
    agent.send(PROMPT, *agent.call("a"))
    summary = {"role": "user", "content": "what happened so far"}
    sent = agent.send(summary)
    agent.comment("gloss")
    later = agent.send(summary, *agent.call("b"))

    assert later[: len(sent)] == sent
    assert [json.dumps(later).count(word) for word in ("green", "gloss")] == [1, 1]


def test_an_earlier_runs_comments_do_not_come_back_after_a_compaction(agent):
    claim = claims.active_on(agent.board, agent.card)
    session = agent_sessions.Session(0, "", None, {"gone": [comments.last_id(agent.board)]})
    agent_sessions.record_start(agent.board, claim, agent_sessions.Start(session), None)
    agent.comment("green")
    agent.send(PROMPT, *agent.call("a"))
    sent = json.dumps(agent.send({"role": "user", "content": "what happened so far"}))
    assert ("green" in sent, "in the context already" in sent) == (True, False)


def test_the_agents_own_comments_and_the_boards_are_not_sent_and_a_long_one_is_cut(agent):
    agent.comment("halfway", "coder")
    agent.comment("a fact", "kanban-docker")
    assert agent.send(PROMPT) == [PROMPT]
    agent.comment("x" * 500_000)
    assert 16_000 < len(json.dumps(agent.send(PROMPT))) < 20_000


@pytest.mark.parametrize("api", APIS)
def test_an_agent_that_started_without_the_boards_tools_is_stopped_before_it_spends(operator, api):
    agent = Agent(operator, api)
    with pytest.raises(Forbidden):
        agent.send(PROMPT, tools=["shell"])
    assert claims.active_on(operator.board, agent.card).stop_reason == "no_model"


@pytest.mark.parametrize("api", APIS)
def test_news_for_a_conversation_that_the_agent_did_not_find_goes_no_further(operator, api):
    agent, news = Agent(operator, api), {"role": "user", "content": guidance.resumed_prompt("Make it green.")}
    with pytest.raises(Forbidden):
        agent.send(news)
    assert agent.send(*agent.call("a"), news)[-1] == news


NAMES = st.sampled_from(["role", "content", "type", "text", "tools", "function", "call_id", "name"])
VALUES = st.recursive(
    st.sampled_from([None, 1, "user", "tool", "system", "x_output"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
)


@given(st.sampled_from(APIS), VALUES, VALUES)
def test_a_request_of_any_shape_can_be_read(api, turns, tools):
    conversation = Conversation(api, json.dumps({"input": turns, "messages": turns, "tools": tools}).encode())
    assert conversation.toolset is None or len(conversation.toolset) == 16
    assert not conversation.user_said("green")
    if anchor := conversation.last_anchor:
        assert conversation.with_texts({anchor: "green"}).count(b"green") == 1
