"""What a worker can and cannot do, seen from inside."""

import json
import os
import re
import subprocess

import pytest

from kanban_docker.runtimes.docker.capabilities import has_security_option, is_podman
from kanban_docker.workspaces.owner import worker_ids
from tests.support.operator import HOLD, SCRIPT, SH
from tests.support.waiting import wait_for

LOOK_AROUND = """python3 - <<'END'
import errno, json, os, pwd, socket, subprocess

def writable(path):
    try:
        open(os.path.join(path, "probe"), "w").close()
        return True
    except OSError:
        return False

status = dict(line.split(":\\t", 1) for line in open("/proc/self/status").read().splitlines() if ":\\t" in line)
places = ["/", "/etc", "/usr/local/bin", "/var/tmp", "/kanban/in", "/kanban/shared", "/workspaces", "/tmp", os.environ["HOME"], "."]
json.dump({
    "uid": os.getuid(), "name": pwd.getpwuid(os.getuid()).pw_name, "status": status, "env": dict(os.environ),
    "cwd": os.getcwd(), "interfaces": [name for _, name in socket.if_nameindex()],
    "routes": open("/proc/net/route").readlines()[1:], "localhost": socket.gethostbyname("localhost"),
    "writable": [place for place in places if writable(place)], "init": open("/proc/1/comm").read(),
    "workspaces": os.listdir("/workspaces"),
}, open("seen.json", "w"))
END
for folder in /tmp $HOME; do cp /bin/true $folder/tool; $folder/tool; done
git init -q repo; git -C repo commit -q --allow-empty -m first; git -C repo log --format=%an > author
"""


def test_the_defaults_are_locked_down_and_ordinary_tools_work(kanban):
    kanban.configure(py={**SCRIPT, "env": {"CI": 1}})
    kanban.env.update(OPERATORS_OWN="private", HTTP_PROXY="http://proxy.example.com")
    card, untenanted = kanban.add(LOOK_AROUND, "py", tenant="acme"), kanban.add(LOOK_AROUND, "py")
    kanban.drain()

    assert kanban.outcomes(card) == ["completed"], kanban.describe(card)
    seen = json.loads((kanban.workspace(card) / "seen.json").read_text())
    assert seen["name"] == "worker"
    assert (seen["uid"] == 0) == has_security_option(kanban.engine.info(), "rootless")  # Whose 0 is the operator
    assert (kanban.workspace(card) / "seen.json").stat().st_uid == worker_ids()[0] != 0
    assert {seen["status"][name] for name in ("CapEff", "CapPrm", "CapBnd")} == {"0" * 16}
    assert (seen["status"]["NoNewPrivs"], seen["status"]["Seccomp"]) == ("1", "2")
    assert (seen["routes"], seen["localhost"]) == ([], "127.0.0.1")
    assert not [name for name in seen["interfaces"] if name.startswith("eth")]
    assert seen["writable"] == ["/tmp", "/home/worker", "."]
    assert "init" in seen["init"]
    assert seen["workspaces"] == [card]
    assert (kanban.workspace(card) / "author").read_text() == "py\n"

    env = seen["env"]
    assert not {"OPERATORS_OWN", "HTTP_PROXY", "DOCKER_HOST"} & set(env)
    assert re.fullmatch(r"[^:]+:\d+:[0-9a-f]{32}", env.pop("HERMES_KANBAN_CLAIM_LOCK"))
    assert {name: value for name, value in env.items() if name.startswith("HERMES_") or name == "CI"} == {
        "HERMES_KANBAN_TASK": card,
        "HERMES_KANBAN_DB": "/kanban/in/kanban.db",
        "HERMES_KANBAN_BOARD": "default",
        "HERMES_KANBAN_WORKSPACES_ROOT": "/workspaces",
        "HERMES_KANBAN_WORKSPACE": seen["cwd"],
        "HERMES_KANBAN_RUN_ID": str(kanban.runs(card)[0].id),
        "HERMES_PROFILE": "py",
        "HERMES_TENANT": "acme",
        "CI": "1",
    }
    assert seen["cwd"] == f"/workspaces/{card}"
    assert "HERMES_TENANT" not in json.loads((kanban.workspace(untenanted) / "seen.json").read_text())["env"]


def test_limits_and_labels_reach_the_engine_and_the_cards_text_does_not(kanban):
    kanban.configure(sh={**SH, "memory": "64m", "cpus": 999, "pids": 50, "tmp_size": "1m"})
    card = kanban.add(f"head -c 2000000 /dev/zero > /tmp/big || touch full; {HOLD}", title="a secret plan")
    kanban.run("dispatch")
    claim = kanban.wait_holding(card)

    container = kanban.engine.api.inspect_container(claim.handle)
    host, labels = container["HostConfig"], container["Config"]["Labels"]
    assert (host["Memory"], host["MemorySwap"], host["PidsLimit"]) == (64 * 2**20, 64 * 2**20, 50)
    assert host["NanoCpus"] == kanban.engine.info()["NCPU"] * 10**9
    assert [labels[f"kanban-docker.{name}"] for name in ("board", "task", "run")] == ["default", card, "1"]
    assert labels["kanban-docker.instance"] in container["Name"]
    assert not re.search("secret plan|holding", json.dumps(container))
    assert (kanban.workspace(card) / "full").exists()


def test_a_worker_cannot_see_or_change_another_card(kanban):
    kanban.configure()
    other = kanban.add("its private body", "elsewhere")
    body = """python3 - <<'END'
import http.client, json, os, socket, sqlite3
other, token = "%s", os.environ["KANBAN_TOKEN"]
board = sqlite3.connect(os.environ["HERMES_KANBAN_DB"])
seen = {"cards": [row[0] for row in board.execute("SELECT id FROM tasks")]}
try:
    board.execute("UPDATE tasks SET status = 'done'")
except sqlite3.OperationalError as error:
    seen["write"] = str(error)

def post(path, body, token=token):
    api = http.client.HTTPConnection("board")
    api.sock = socket.socket(socket.AF_UNIX)
    api.sock.connect(os.environ["KANBAN_API"][7:])
    api.request("POST", "/v1/" + path, json.dumps(body), {"Authorization": "Bearer " + token})
    return api.getresponse().status

seen["statuses"] = [
    post("verdict", {"outcome": "complete", "task_id": other}),
    post("comments", {"body": "hello", "task_id": other}),
    post("links", {"parent": os.environ["HERMES_KANBAN_TASK"], "child": other}),
    post("cards", {"title": "peek", "assignee": "sh", "parents": [other]}),
    post("verdict", {"outcome": "complete"}, token.replace("_2_", "_1_")),
    post("claims", {}),
]
json.dump(seen, open("seen.json", "w"))
END
"""
    kanban.run("claim", other)
    before = kanban.whole(other)
    card = kanban.add(body % other, "py")
    kanban.drain()

    seen = json.loads((kanban.workspace(card) / "seen.json").read_text())
    assert seen == {
        "cards": [card],
        "write": "attempt to write a readonly database",
        "statuses": [400, 400, 403, 403, 401, 403],
    }
    assert kanban.whole(other) == before


SPILL = """
    echo "A=$A B=$B token=$KANBAN_TOKEN"; printf %s "$A" | head -c 5; sleep 0.3; printf '%s\\n' "$A" | tail -c +6
    kanban comment "mine is $A"; kanban heartbeat --note "$A"; kanban create "$A" --assignee nobody --body "$A" || true
    echo "$A" > /tmp/key; kanban attach /tmp/key --name "$A.txt"
    kanban complete --summary "used $A" --metadata "{\\"$A\\": [\\"$A\\"]}"
"""


@pytest.mark.parametrize("adopted", [False, True])
def test_a_worker_gets_only_its_secrets_and_they_are_stored_nowhere(kanban, adopted):
    secret = "made-up-value-of-a"
    kanban.configure(py={**SCRIPT, "secrets": ["A"]}, nobody={**SH, "max_running": 0})
    kanban.env.update(A=secret, B="made-up-value-of-b")
    card = kanban.add(HOLD + SPILL, "py")
    server = kanban.serve()
    kanban.wait_holding(card)
    if adopted:
        kanban.kill(server)
        del kanban.env["A"]
        kanban.serve()
    kanban.release(card)

    kanban.wait_status(card, "done")
    assert kanban.log(card).startswith("A=*** B= token=***\n***\n")
    assert (kanban.runs(card)[0].summary, kanban.runs(card)[0].metadata) == ("used ***", {"***": ["***"]})
    assert kanban.whole(card).comments[0].body == "mine is ***"
    # Through grep, because opening the board file here would drop this process's locks on it.
    assert subprocess.run(["grep", "-rlD", "skip", secret, kanban.home], capture_output=True).stdout == b""


def test_a_missing_secret_holds_the_lane_and_charges_no_card(kanban):
    kanban.configure(sh={**SH, "secrets": ["NOT_EXPORTED"]})
    card = kanban.add()
    kanban.drain()

    assert kanban.outcomes(card) == []
    assert "has no NOT_EXPORTED" in kanban.run("why", card).stdout


def test_the_body_arrives_verbatim_however_large(kanban, tmp_path):
    body = "$(touch pwned) `x` 'é' \"\\n\" ünï\n" * 100_000
    (tmp_path / "body.md").write_text(body)
    kanban.configure(sh={**SH, "command": "cp $KANBAN_CONTEXT $KANBAN_BODY ."})
    card = kanban.json("create", "big", "--assignee", "sh", "--body-file", tmp_path / "body.md")["id"]
    kanban.drain()

    assert (kanban.workspace(card) / "body").read_text() == body
    assert body in (kanban.workspace(card) / "context.md").read_text()


def test_the_log_is_live_and_capped_and_keeps_its_end(kanban):
    kanban.configure(sh={**SH, "max_log": "100k"})
    card = kanban.add(
        f"echo first; echo second >&2; {HOLD} yes 0123456789012345678901234567890123456789 | head -c 6000000; echo; echo last"
    )
    kanban.serve()
    wait_for(lambda: sorted(kanban.log(card).split()) == ["first", "second"])
    kanban.release(card)

    kanban.wait_status(card, "done")
    assert len(kanban.log(card)) < 170 * 1024
    assert kanban.log(card).count("output was left out") == 1
    assert kanban.log(card).endswith("\nlast\n")
    assert kanban.runs(card)[0].summary == "last"


def test_a_home_with_a_long_odd_path_and_a_strict_umask_works(kanban, tmp_path):
    comma = "" if is_podman(kanban.engine.info()) else ","  # It cannot mount one.
    kanban.home = tmp_path / (f"é with: spaces{comma} " * 8).strip()
    strict = {"preexec_fn": lambda: os.umask(0o077)}
    kanban.run("init", **strict)
    card = kanban.run("create", "x", "--assignee", "script", "--body", "kanban comment hi", **strict).stdout.strip()
    kanban.run("serve", "--until-idle", **strict)

    shown = kanban.json("show", card)
    assert (shown["task"]["status"], shown["comments"][0]["body"]) == ("done", "hi")
