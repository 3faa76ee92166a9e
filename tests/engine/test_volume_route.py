"""The route for Docker Desktop, forced on: the board's sockets in a named volume."""

import os
import signal

import pytest

from kanban_docker.board import identity
from kanban_docker.lanes.model import API_PORT, EGRESS_PORT, MODEL_PORT
from tests.support.index import Index
from tests.support.operator import HOLD, SCRIPT, Operator
from tests.support.waiting import wait_for


@pytest.fixture
def kanban(engine, tmp_path):
    with Operator(tmp_path / "home") as kanban:
        kanban.engine, kanban.env["KANBAN_SOCKET_ROUTE"] = engine, "volume"
        kanban.relay = f"kanban-{identity.instance(kanban.board)}-sockets"
        kanban.configure()
        yield kanban
    for volume in engine.volumes.list(filters={"name": kanban.relay}):
        volume.remove()


def leftovers(kanban):
    return kanban.containers() + kanban.engine.volumes.list(filters={"label": kanban.label})


def comments(kanban, card):
    return [comment.body for comment in kanban.whole(card).comments]


def fetch(index, path):
    return f"python3 -c \"import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen('http://{index.address}{path}').read())\""


def test_a_worker_reaches_the_api_and_an_allowed_host_and_nothing_is_left(kanban):
    with Index() as index:
        index.files["/big"] = ("application/octet-stream", big := os.urandom(8 * 2**20))
        kanban.configure(py={**SCRIPT, "allow_hosts": [index.address]})
        card = kanban.add(f"kanban comment hello; {fetch(index, '/big')} > big; kanban attach big", "py")
        kanban.drain()

    assert (kanban.outcomes(card), comments(kanban, card)) == (["completed"], ["hello"]), kanban.describe(card)
    assert [path.read_bytes() == big for path in (kanban.paths.attachments / card).iterdir()] == [True]
    assert leftovers(kanban) == []


# Prints the status of a call with no token to each socket, through the run's own relay.
KNOCK = """
import http.client
for port, method, target in {ports}:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout={timeout})
    try:
        connection.request(method, target)
        print(connection.getresponse().status)
    except TimeoutError:
        print("silent")
"""


def test_all_three_sockets_go_through_the_locked_down_relay_and_want_a_token(kanban, engine):
    with Index() as index:
        ports = [
            (API_PORT, "GET", "/v1/card"),
            (MODEL_PORT, "POST", "/v1/messages"),
            (EGRESS_PORT, "GET", f"http://{index.address}/shout"),
        ]
        kanban.configure(py={**SCRIPT, "allow_hosts": [index.address]})
        card = kanban.add(HOLD, "py")
        kanban.serve()
        worker, relay = engine.containers.get(kanban.wait_holding(card).handle), engine.containers.get(kanban.relay)

        def knock(timeout):
            return worker.exec_run(["python3", "-c", KNOCK.format(ports=ports, timeout=timeout)]).output.split()

        assert (knock(30), index.paths) == ([b"401", b"403", b"407"], [])
        # The dispatcher still answers on the bind-mounted sockets, so silence shows that those are not used.
        relay.pause()
        assert knock(0.3) == [b"silent"] * 3
        relay.unpause()

    assert "KANBAN_API=unix:///kanban/sockets/api.sock" in worker.attrs["Config"]["Env"]
    assert b"Read-only" in worker.exec_run("rm /kanban/sockets/api.sock").output
    assert worker.exec_run("sed 1d /proc/net/route").output == b""
    settings = relay.attrs["HostConfig"]
    assert (settings["NetworkMode"], settings["CapDrop"], settings["ReadonlyRootfs"]) == ("none", ["ALL"], True)
    assert (settings["LogConfig"]["Type"], relay.attrs["Config"]["User"]) == ("none", worker.attrs["Config"]["User"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_calls_during_a_restart_and_is_answered_after_it(kanban, number):
    with Index() as index:
        kanban.configure(py={**SCRIPT, "allow_hosts": [index.address]})
        card = kanban.add(
            f"kanban comment one; {HOLD}touch calling; kanban comment two; {fetch(index, '/shout')}", "py"
        )
        first = kanban.serve()
        kanban.wait_holding(card)
        kanban.kill(first, number)
        wait_for(lambda: all(item["Names"] != [f"/{kanban.relay}"] for item in kanban.containers(running=True)))
        kanban.release(card)
        wait_for((kanban.workspace(card) / "calling").exists)
        kanban.drain()

    assert (kanban.outcomes(card), comments(kanban, card), index.paths) == (["completed"], ["one", "two"], ["/shout"])
    assert leftovers(kanban) == []


def test_a_relay_outlasts_other_commands_and_is_replaced_if_it_is_removed(kanban, engine):
    card = kanban.add(f"{HOLD}kanban comment back", "py")
    server = kanban.serve()
    kanban.wait_holding(card)
    relay = engine.containers.get(kanban.relay)
    kanban.run("gc")
    assert engine.containers.get(relay.id).status == "running"
    relay.remove(force=True)
    kanban.release(card)
    kanban.wait_status(card, "done")
    kanban.kill(server, signal.SIGTERM)

    assert (comments(kanban, card), leftovers(kanban)) == (["back"], [])


def test_single_passes_start_no_relay_and_clear_the_volume_away(kanban):
    card = kanban.add(HOLD)
    kanban.run("dispatch")
    kanban.wait_holding(card)
    assert len(kanban.containers()) == 1
    kanban.release(card)
    wait_for(lambda: not kanban.containers(running=True))
    kanban.run("dispatch")

    assert (kanban.outcomes(card), leftovers(kanban)) == (["completed"], [])


def test_a_shell_leaves_no_volume(kanban):
    card = kanban.add("echo kept > note")
    kanban.drain()

    assert kanban.run("shell", card, "--", "cat", "note").stdout == "kept\n"
    assert leftovers(kanban) == []


def test_the_ordinary_route_asks_the_engine_nothing_more_for_a_card(kanban, faults):
    del kanban.env["KANBAN_SOCKET_ROUTE"]
    cards = [kanban.add() for _ in range(3)]
    kanban.drain()

    assert [kanban.outcomes(card) for card in cards] == [["completed"]] * 3
    assert [faults.count(call) for call in ("/info", "/create", "/start", "/volumes|/attach|-sockets")] == [1, 3, 3, 0]


def test_a_mistyped_route_stops_serve_at_once(kanban):
    kanban.env["KANBAN_SOCKET_ROUTE"] = "volumes"

    assert "Set it to volume or bind" in kanban.refused("serve", timeout=30)


def test_doctor_proves_the_route_and_leaves_nothing(kanban, engine):
    def volumes():
        return {volume.name for volume in engine.volumes.list(filters={"label": "kanban-docker.instance"})}

    before = volumes()
    checks = kanban.json("doctor")

    assert [check["result"] for check in checks if check["name"] == "socket"] == ["ok"]
    assert any("named volume" in check["detail"] for check in checks)
    made = volumes() - before  # By tests that run alongside, whose volumes go too
    wait_for(lambda: not made & volumes(), made)
