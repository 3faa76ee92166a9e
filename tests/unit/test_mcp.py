"""What the MCP tools ask of a run's operations, and what they refuse before they get there."""

import asyncio
import json
from types import SimpleNamespace
from unittest.mock import Mock

import httpx
import pytest

from kanban_docker.board import lifecycle
from kanban_docker.dispatch.verdicts import Verdict
from kanban_docker.errors import Conflict
from kanban_docker.lanes.model import Lane
from kanban_docker.operations.delegation import CardRequest
from kanban_docker.operations.worker import WorkerOperations
from kanban_docker.server import mcp
from tests.support import lanes
from tests.support.lanes import listen

EVERYONE = {"show", "comment", "comments", "heartbeat", "block"}
ROLES = {
    "worker": EVERYONE | {"complete", "attach", "request_review", "create", "link"},
    "orchestrator": EVERYONE | {"complete", "create", "link", "list"},
    "reviewer": EVERYONE | {"attach", "line_comment", "approve", "request_changes"},
}


def claim_of(role):
    spec = Lane(runtime="pull", role="orchestrator" if role == "orchestrator" else "worker").spec
    return SimpleNamespace(task_id="t_own", step="review" if role == "reviewer" else None, spec=spec.to_json())


@pytest.fixture
def worker():
    """A run whose rights are real, and whose calls stop short of the board."""
    return worker_as("worker")


def worker_as(role):
    worker = WorkerOperations(None, None, claim_of(role), None, None)
    worker.calls = Mock()
    for name in ("show", "comment", "new_comments", "heartbeat", "attach", "end", "create", "link", "cards"):
        setattr(worker, name, getattr(worker.calls, name))
        getattr(worker, name).return_value = {"id": "t_new"}
    return worker


def post(worker, method, params):
    async def gated(scope, receive, send):
        await mcp.McpApp(Mock(operations=lambda *_: worker))({**scope, "state": {"claim": "a claim"}}, receive, send)

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(gated)) as client:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return await client.post("http://127.0.0.1/mcp", json=message)

    return asyncio.run(ask())


def call(worker, tool, **arguments):
    result = post(worker, "tools/call", {"name": f"kanban_{tool}", "arguments": arguments}).json()["result"]
    return result["isError"], result["content"][0]["text"]


@pytest.mark.parametrize("role", ROLES)
def test_a_role_lists_and_calls_only_its_own_tools(role):
    worker = worker_as(role)
    listed = post(worker, "tools/list", {}).json()["result"]["tools"]
    assert {tool["name"].removeprefix("kanban_") for tool in listed} == ROLES[role]
    for tool in set.union(*ROLES.values()) - ROLES[role]:
        failed, text = call(worker, tool)
        assert failed
        assert "no such tool" in text
    assert not worker.calls.method_calls


@pytest.mark.parametrize(
    ("tool", "arguments", "method", "passed"),
    [
        ("show", {"task_id": "t_own"}, "show", ()),
        ("comment", {"body": "hi"}, "comment", ("hi",)),
        ("comments", {}, "new_comments", ()),
        (
            "create",
            {"title": "t", "assignee": "a", "parents": ["p"], "stack": True},
            "create",
            (CardRequest(title="t", assignee="a", parents=["p"], stack=True),),
        ),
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
def test_a_tool_calls_its_operation(worker, tool, arguments, method, passed):
    failed, text = call(worker, tool, **arguments)
    assert not failed, text
    getattr(worker, method).assert_called_once_with(*passed)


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
def test_a_wrong_call_is_explained(worker, tool, arguments, words):
    failed, text = call(worker, tool, **arguments)
    assert failed
    assert words in text
    assert not worker.calls.method_calls


def test_a_refusal_by_the_board_is_a_tool_error(worker):
    worker.show.side_effect = Conflict("the run is over.")
    assert call(worker, "show") == (True, "the run is over.")


def test_a_served_orchestrator_lists_its_cards_and_a_lanes_token_gets_no_tools(operator):
    pull = {"runtime": "pull"}
    operator.configure(planner={**pull, "role": "orchestrator", "may_assign": ["a", "b"]}, a=pull, b=pull)
    operator.add(lane="planner", tenant="acme")
    url, lane_token = listen(operator)[1], operator.json("token", "create", "planner")["token"]
    token = lanes.call(url, lane_token, "claims").json()["token"]
    first, second, archived = (
        lanes.call(url, token, "cards", {"title": "t", "assignee": lane}).json()["id"] for lane in "aba"
    )
    lifecycle.archive(operator.board, archived)

    def ask(token, **arguments):
        params = {"name": "kanban_list", "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return httpx.post(f"{url}/mcp", json=message, headers={"Authorization": f"Bearer {token}"}, trust_env=False)

    def listed(**arguments):
        reply = json.loads(ask(token, **arguments).json()["result"]["content"][0]["text"])
        return {card["id"] for card in reply["tasks"]}, reply["truncated"]

    assert listed() == ({first, second}, False)
    assert listed(assignee="A", tenant="acme", include_archived=True) == ({first, archived}, False)
    assert listed(status="archived") == ({archived}, False)
    assert listed(tenant="other") == (set(), False)
    assert listed(limit=1)[1]
    assert ask(lane_token).status_code == 403
