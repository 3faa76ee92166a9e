"""Every other verb, route, tool and `kanban` call, on a board of 100,000 cards against one of 10,000."""

import subprocess
import sys

import httpx

from tests.bench.filling import fill
from tests.bench.measuring import operator, scaled, side_by_side, timed
from tests.support.operator import SH
from tests.support.waiting import wait_for

VERBS = (
    *("why {done}", "runs {done}", "context {done}", "attachments {done}", "assignees", "lanes", "ps", "diagnostics"),
    *(
        "review list",
        "boards list",
        "token list",
        "list --limit 50",
        "comment {done} hello",
        "attach {done} /etc/hostname",
    ),
    *("link {done} {new}", "assign {new} other", "block {new} why", "claim {new}", "complete {new}", "archive {new}"),
    *("edit {new} --title new", "steer {new} hello", "budget {new} --tokens 1000", "report", "list --stage queued"),
    *("gc --dry-run", "dispatch --dry-run"),
)
ROUTES = {
    "card": None,
    "lanes": None,
    "comments": {"body": "hello"},
    "heartbeat": {},
    "attachments?name=a": {},
    "cards": {"title": "x", "assignee": "elsewhere"},
}
TOOLS = {
    "kanban_show": {},
    "kanban_comment": {"body": "hello"},
    "kanban_create": {"title": "x", "assignee": "elsewhere"},
}


def measures(kanban, count):
    kanban.configure(elsewhere={**SH, "max_running": 0}, remote={"runtime": "pull", "may_assign": ["elsewhere"]})
    done = fill(kanban.board, count)
    for verb in VERBS:

        def typed(verb=verb):
            words = verb.format(done=done, new=kanban.add(lane="elsewhere")).split()
            return timed(lambda: kanban.run(*words))

        yield f"`{verb.partition(' {')[0].partition(' /')[0]}`", typed
    kanban.serve()
    wait_for(kanban.paths.socket.exists)
    kanban.add(lane="remote", parents=[done])
    with httpx.Client(
        transport=httpx.HTTPTransport(uds=str(kanban.paths.socket)), base_url="http://board", timeout=30
    ) as api:
        api.headers["Authorization"] = f"Bearer {kanban.json('token', 'create', 'remote')['token']}"
        token = api.post("/v1/claims").json()["token"]
        api.headers.update({"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"})

        def request(path, body):
            return lambda: timed(
                lambda: api.request("GET" if body is None else "POST", path, json=body).raise_for_status()
            )

        for path, body in ROUTES.items():
            yield f"`/v1/{path.partition('?')[0]}`", request(f"/v1/{path}", body)
        for name, arguments in TOOLS.items():
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
            yield f"`{name}`", request("/mcp", call)
    env = {"KANBAN_API": f"unix://{kanban.paths.socket}", "KANBAN_TOKEN": token}
    for words in (["show"], ["comment", "hello"]):
        command = [sys.executable, kanban.paths.shared / "bin" / "kanban", *words]
        yield f"`kanban {words[0]}`", lambda command=command: timed(lambda: subprocess.check_output(command, env=env))


def run():
    with operator() as large, operator() as usual:
        both = measures(large, scaled(100_000, quick=200)), measures(usual, scaled(10_000, quick=100))
        for (what, on_large), (_, on_usual) in zip(*both, strict=True):
            yield f"{what}, 100,000 cards", *side_by_side(on_large, on_usual, rounds=3), "on 10,000"
