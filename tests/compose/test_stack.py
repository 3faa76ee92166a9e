"""The Compose deployment, on a real engine."""

import json
import os
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.operator import HOLD
from tests.support.repos import Repo
from tests.support.waiting import wait_for

CODER = """
[lanes.coder]
command = 'exec sh -e "$KANBAN_BODY"'
on_success = "complete"
secrets = ["DEPLOY_TOKEN"]
repo = "{}"
"""
WORK = f"""kanban comment before
{HOLD}rm holding go
kanban comment after
echo two > app.txt
kanban complete --summary "the key has ${{#DEPLOY_TOKEN}} letters"
"""


@pytest.mark.timeout(600)  # The first build fetches every library.
def test_the_stack_comes_up_and_finishes_a_card_although_it_is_restarted_and_recreated(stack, engine):
    stack.start()
    first = stack.get_container("dispatcher")
    assert first.Health == "healthy"
    certificate = (stack.home / "tls" / "cert.pem").read_text()
    with httpx.Client(verify=ssl.create_default_context(cadata=certificate), trust_env=False) as client:
        site = f"https://localhost:{stack.port}"
        assert client.get(f"{site}/healthz").status_code == 200
        assert client.get(site).status_code != 200
        link, _, secret = stack.cli("dashboard").partition("#")
        assert link == f"{site}/sign-in"
        session = client.post(link, json={"secret": secret}, headers={"Origin": site}).json()["session"]
        assert client.get(site, headers={"X-Kanban-Session": session}).status_code == 200

    shop = Repo(stack.repos / "shop", {"app.txt": "one\n"})
    subprocess.run(["chown", "-R", "{}:{}".format(*stack.user), stack.repos], check=True)
    with open(stack.home / "lanes.toml", "a") as lanes:
        lanes.write(CODER.format(stack.repos / "shop"))
    card = json.loads(stack.cli("create", "Count", "--assignee", "coder", "--body", WORK, "--json"))["id"]
    workspace = stack.home / "kanban" / "workspaces" / card
    wait_for((workspace / "holding").exists, stack.said)
    (worker,) = engine.containers.list(filters={"label": f"kanban-docker.task={card}"})

    # First an exit that nobody asked Compose for, which only the restart policy can undo.
    engine.api.exec_start(engine.api.exec_create(first.ID, ["sh", "-c", "kill 1"]), detach=True)
    wait_for(lambda: stack.said().count("serving board") == 2, stack.said)
    stack.do("restart")
    stack.do("down")
    stack.start()
    assert stack.get_container("dispatcher").ID != first.ID
    (workspace / "go").touch()

    wait_for(lambda: "the card is done" in stack.said(), stack.said)
    (run,) = json.loads(stack.cli("runs", card, "--json"))
    assert (run["container_id"], run["summary"]) == (worker.id, "the key has 20 letters")
    comments = [comment["body"] for comment in json.loads(stack.cli("show", card, "--json"))["comments"]]
    assert comments[:2] == ["before", "after"]
    stack.cli("land", card)
    assert (shop.path / "app.txt").read_text() == "two\n"
    assert (stack.home / "tls" / "cert.pem").read_text() == certificate
    checks = {check["name"]: check["result"] for check in json.loads(stack.cli("doctor", "--json"))}
    assert [checks[name] for name in ("dispatcher", "mounts", "socket", "sandbox")] == ["ok"] * 4
    stack.do("stop")
    made = [path for top in (stack.home, stack.repos) for path in (top, *top.rglob("*"))]
    assert [path for path in made if path.lstat().st_uid != stack.user[0]] == []


def test_with_no_settings_it_is_published_on_loopback_and_sees_paths_as_the_host_does(docker_command):
    folder = Path(__file__).parents[2] / "compose"
    command = [docker_command, "compose", "-f", "compose.yaml", "--env-file", os.devnull, "config", "--format", "json"]
    environment = {**os.environ, "KANBAN_ENV_FILE": "missing.env"}
    service = json.loads(subprocess.check_output(command, cwd=folder, env=environment))["services"]["dispatcher"]

    assert [(port["host_ip"], port["published"]) for port in service["ports"]] == [("127.0.0.1", "8443")]
    assert service["restart"] == "unless-stopped"
    assert all(volume["source"] == volume["target"] for volume in service["volumes"])
    assert str(Path.home() / ".kanban-docker") in [volume["source"] for volume in service["volumes"]]
