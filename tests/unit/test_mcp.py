"""What the MCP tools ask of the desk, and what they refuse before they get there."""

import asyncio
import json
from unittest.mock import Mock

import httpx
import pytest

from kanban_docker.dispatch.verdicts import Verdict
from kanban_docker.errors import Conflict
from kanban_docker.operations.delegation import CardRequest
from kanban_docker.server import mcp

EVERYONE = {"show", "comment", "heartbeat", "block"}
ROLES = {
    "worker": EVERYONE | {"complete", "attach", "request_review", "create", "link"},
    "orchestrator": EVERYONE | {"complete", "create", "link", "list"},
    "reviewer": EVERYONE | {"attach", "approve", "request_changes"},
}


@pytest.fixture
def desk(monkeypatch):
    methods = ("show", "comment", "heartbeat", "attach", "end", "create", "link")
    desk = Mock(role="worker", task_id="t_own", **{f"{name}.return_value": {"id": "t_new"} for name in methods})
    monkeypatch.setattr(mcp, "WorkerOperations", lambda *_: desk)
    return desk


def post(method, params, claim="a claim"):
    async def gated(scope, receive, send):
        await mcp.McpApp(None)({**scope, "state": {"claim": claim}}, receive, send)

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(gated)) as client:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return await client.post("http://127.0.0.1/mcp", json=message)

    return asyncio.run(ask())


def call(tool, **arguments):
    result = post("tools/call", {"name": f"kanban_{tool}", "arguments": arguments}).json()["result"]
    return result["isError"], result["content"][0]["text"]


@pytest.mark.parametrize("role", ROLES)
def test_a_role_lists_and_calls_only_its_own_tools(desk, role):
    desk.role = role
    listed = post("tools/list", {}).json()["result"]["tools"]
    assert {tool["name"].removeprefix("kanban_") for tool in listed} == ROLES[role]
    for tool in set.union(*ROLES.values()) - ROLES[role]:
        failed, text = call(tool)
        assert failed
        assert "no such tool" in text
    assert not desk.method_calls


@pytest.mark.parametrize(
    ("tool", "arguments", "method", "passed"),
    [
        ("show", {"task_id": "t_own"}, "show", ()),
        ("comment", {"body": "hi"}, "comment", ("hi",)),
        ("heartbeat", {}, "heartbeat", (None,)),
        ("attach", {"filename": "a", "content_base64": "aG\nk="}, "attach", ("a", b"hi")),
        ("link", {"parent_id": "p", "child_id": "c"}, "link", ("p", "c")),
        ("create", {"title": "t", "assignee": "a"}, "create", (CardRequest(title="t", assignee="a"),)),
        (
            "complete",
            {"summary": "s", "artifacts": ["f"]},
            "end",
            (Verdict(outcome="complete", summary="s", artifacts=["f"]),),
        ),
        ("request_review", {"summary": "s"}, "end", (Verdict(outcome="request_review", summary="s"),)),
        (
            "block",
            {"reason": "r", "kind": "needs_input"},
            "end",
            (Verdict(outcome="block", reason="r", kind="needs_input"),),
        ),
    ],
)
def test_a_tool_calls_the_desk(desk, tool, arguments, method, passed):
    failed, text = call(tool, **arguments)
    assert not failed, text
    getattr(desk, method).assert_called_once_with(*passed)


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("complete", {"task_id": "t_other"}, "only on its own card, t_own"),
        ("comment", {}, "body: Field required"),
        ("comment", {"body": "hi", "board": "other"}, "board: Extra inputs"),
        ("block", {"reason": " "}, "'block' needs a reason"),
        ("attach", {"filename": "a", "content_base64": "é!"}, "not base64"),
        ("create", {"title": "t", "assignee": "a", "workspace_kind": "dir"}, "'scratch'"),
    ],
)
def test_a_wrong_call_is_explained(desk, tool, arguments, words):
    failed, text = call(tool, **arguments)
    assert failed
    assert words in text
    assert not desk.method_calls


def test_a_refusal_by_the_board_is_a_tool_error(desk):
    desk.show.side_effect = Conflict("the run is over.")
    assert call("show") == (True, "the run is over.")


def test_the_list_can_be_narrowed(desk):
    desk.role = "orchestrator"
    desk.cards.return_value = {"tasks": [{"status": status} for status in ("done", "archived", "ready")], "lanes": []}
    assert json.loads(call("list")[1])["tasks"] == [{"status": "done"}, {"status": "ready"}]
    assert json.loads(call("list", status="ready")[1])["tasks"] == [{"status": "ready"}]
    assert json.loads(call("list", limit=1)[1])["truncated"]


def test_the_token_of_a_lane_gets_no_tools():
    assert post("tools/list", {}, claim=None).status_code == 403


def test_cards_are_listed_by_tenant_and_by_a_lane_in_any_case(desk):
    desk.role = "orchestrator"
    desk.cards.return_value = {"tasks": [{"assignee": "a", "tenant": "acme"}, {"assignee": "a", "tenant": None}]}

    assert len(json.loads(call("list", assignee="A", tenant="acme")[1])["tasks"]) == 1
