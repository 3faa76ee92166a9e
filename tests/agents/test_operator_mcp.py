"""`kanban-docker mcp`, as the MCP library's client and Claude Code use it."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import ClientSession, StdioServerParameters, stdio_client

import kanban_docker
from kanban_docker.board import cards, creation
from kanban_docker.lanes import loader
from kanban_docker.operations.reach import unguarded
from tests.support.lanes import LANES, verdict
from tests.support.model_server import Tool
from tests.support.operator import SH

TOOLS = {"lanes", "create", "edit", "list", "show", "why", "diff", "report", "comment", "steer"}


def converse(kanban, talk, *flags):
    """Run `talk` with the tools on offer, and a function that calls one and returns its answer or its error."""

    async def run():
        program, *words = kanban.command("mcp", *flags)
        server = StdioServerParameters(command=program, args=words, env=kanban.env)
        async with stdio_client(server, errlog=sys.__stderr__) as streams, ClientSession(*streams) as session:
            await session.initialize()

            async def call(name, **arguments):
                result = await session.call_tool(f"kanban_{name}", arguments)
                return {"error": result.content[0].text} if result.is_error else json.loads(result.content[0].text)

            await talk({tool.name.removeprefix("kanban_") for tool in (await session.list_tools()).tools}, call)

    asyncio.run(run())


def test_a_client_makes_and_follows_a_card_but_cannot_decide_for_the_person(kanban, repo):
    kanban.configure(coder={**LANES["process"], "repo": str(repo.path), "reviewer": "human"})

    async def talk(offered, call):
        assert offered == TOOLS
        assert [lane["name"] for lane in await call("lanes")] == ["coder"]
        card = (await call("create", title="Cuont", assignee="coder"))["task_id"]
        await call("edit", task_id=card, title="Count", body=f"seq 20000 > app.txt\n{verdict()}")
        kanban.drain()
        await call("comment", task_id=card[:6], body="approve")

        [listed] = (await call("list", stage="awaiting_review"))["tasks"]
        assert (listed["id"], listed["title"]) == (card, "Count")
        assert (await call("show", task_id=card))["comments"][-1]["author"] == "assistant"
        assert card in json.dumps(await call("report"))
        pages = [await call("diff", task_id=card)]
        while pages[-1]["next_offset"]:
            pages.append(await call("diff", task_id=card, offset=pages[-1]["next_offset"]))
        assert len(pages) > 1
        assert "".join(page["diff"] for page in pages) == kanban.run("diff", card).stdout

        refused = [
            *[await call(verb, task_id=card) for verb in ("approve", "land", "allow", "complete")],
            await call("create", title="x", assignee="coder", workspace=f"dir:{repo.path}"),
            await call("show", task_id="t_none"),
            await call("steer", task_id=card, text="nothing is running"),
        ]
        assert all("error" in reply for reply in refused)
        assert (await call("why", task_id=card))["code"] == "awaiting_review"
        kanban.run("review", "approve", card)
        assert "approved" in (await call("edit", task_id=card, title="Other"))["error"]

    converse(kanban, talk, "--lane", "Coder")
    assert len(cards.search(kanban.board)) == 1


def test_which_lanes_act_before_a_person_has_looked(operator):
    code, planner = {**SH, "repo": "shop"}, {"runtime": "pull", "role": "orchestrator", "may_assign": ["host"]}
    closed = {
        "host": LANES["process"],
        "lands": {**code, "auto_land": True, "reviewer": "box"},
        "pushes": {**code, "auto_pr": True, "reviewer": "human"},
        "deputy": planner,
    }
    reviewed = {**code, "auto_land": True, "reviewer": ["box", "human"], "may_assign": []}
    operator.configure(**closed, box=SH, reviewed=reviewed, planner={**planner, "reviewer": "human"})
    config = loader.load(operator.home)

    assert {name for name in config.lanes if unguarded(config, name)} == closed.keys()
    assert not unguarded(config, "deputy", {"host"})


def test_a_client_cannot_write_to_a_closed_lane_or_pose_as_an_import(operator):
    operator.configure(box=SH, host=LANES["process"])
    on_host, key = operator.add(lane="host"), "issue:https://git.example.com/acme/shop/issues/7"

    async def talk(_, call):
        refused = [
            *[await call("create", title="x", assignee=lane) for lane in ("Host", "bx", "")],
            await call("edit", task_id=on_host, body="false"),
            await call("comment", task_id=on_host, body="false"),
            await call("create", title="x", assignee="box", stack=True),
            await call("create", title="x", assignee="box", parents=["t_none"]),
            await call("edit", task_id=operator.add(lane="box")),
        ]
        assert not [reply for reply in refused if "--" in reply["error"]]
        first, second = [await call("create", title="x", assignee="box", idempotency_key=key) for _ in range(2)]
        assert first["task_id"] == second["task_id"]

    converse(operator, talk)
    assert (len(cards.search(operator.board)), creation.with_key(operator.board, key)) == (3, None)


def test_claude_code_lists_and_calls_the_tools(kanban, model):
    kanban.configure()
    made = Tool("kanban_create", {"title": "From a chat", "assignee": "sh"})
    why = Tool("kanban_why", lambda request: {"task_id": json.loads(request.results[-1])["task_id"]})
    model.script("PLAN-IT", made, why)
    program, *words = kanban.command("mcp")
    servers = {"mcpServers": {"kanban": {"command": program, "args": words}}}
    source = Path(kanban_docker.__file__).parents[1]
    # The container runs this very Python, so it gets that and its libraries, which may be the system's.
    lent = {
        sys.prefix,
        sys.base_prefix,
        str(source),
        *filter(os.path.exists, [f"/usr/lib/{os.uname().machine}-linux-gnu"]),
    }
    claude = [
        "claude",
        "--print",
        "--allowed-tools=mcp__kanban",
        f"--mcp-config={json.dumps(servers)}",
        "--",
        "PLAN-IT",
    ]
    kanban.engine.containers.run(
        f"kanban-docker-claude-code:{kanban_docker.__version__}",
        claude,
        environment={
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": model.key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",
            "HOME": "/tmp",
            "PYTHONPATH": str(source),
        },
        volumes=[*(f"{path}:{path}:ro" for path in lent), f"{kanban.home}:{kanban.home}"],
        user=f"{os.getuid()}:{os.getgid()}",
        network_mode="host",  # For the model, which is on the loopback
        remove=True,
    )

    last = [request for request in model.requests if request.tools][-1]
    assert {name.removeprefix("mcp__kanban__kanban_") for name in last.tools if "kanban" in name} == TOOLS
    assert json.loads(last.results[-1])["code"] == "no_dispatcher"
    assert [(card.title, card.created_by) for card in cards.search(kanban.board)] == [("From a chat", "assistant")]
