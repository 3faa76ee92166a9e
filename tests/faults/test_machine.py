"""The disk, the clock and the workers misbehave."""

import os
import resource
import subprocess
import time

import psutil
import pytest

from kanban_docker.dispatch import status
from kanban_docker.dispatch.single_pass import dispatch_once
from tests.support.operator import HOLD, SCRIPT, SH, Operator
from tests.support.waiting import wait_for


@pytest.fixture
def small_disk(tmp_path):
    if os.geteuid() != 0 and not os.environ.get("CI"):
        pytest.skip("mounting a disk needs root")
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_loses_nothing_and_work_goes_on_once_there_is_room(small_disk, engine, tmp_path):
    with Operator(small_disk / "home") as kanban:
        kanban.engine, kanban.dispatcher_log = engine, tmp_path / "dispatcher.log"
        kanban.configure({"failure_limit": 1})
        card = kanban.add(f"{HOLD} seq 20000")
        server = kanban.serve()
        kanban.wait_holding(card)
        subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/ballast", "bs=4k"], capture_output=True)
        kanban.release(card)
        wait_for(lambda: "No space left" in kanban.said() or "disk is full" in kanban.said(), kanban.said)
        assert "disk" in kanban.refused("create", "x", "--body-file", "-", input="x" * 2**20)
        assert (kanban.card(card).status, server.poll()) == ("running", None)

        (small_disk / "ballast").unlink()
        kanban.wait_status(card, "done")
        assert kanban.log(card).split() == [str(n) for n in range(1, 20001)]
        assert (kanban.outcomes(card), kanban.board.value("PRAGMA integrity_check")) == (["completed"], "ok")


@pytest.mark.parametrize("pace", ["sleep 0.1", "true"], ids=["slowly", "at once"])
def test_the_run_that_fills_the_disk_is_stopped_and_nothing_starts_until_there_is_room(
    small_disk, engine, tmp_path, pace
):
    subprocess.run(["mount", "-o", "remount,size=64m", small_disk], check=True)
    with Operator(small_disk / "home") as kanban:
        kanban.engine, kanban.dispatcher_log = engine, tmp_path / "dispatcher.log"
        kanban.configure({"min_free_disk": "16m"})
        innocent = kanban.add(f"head -c 8000000 /dev/zero > data; {HOLD}")
        kanban.serve()
        kanban.wait_holding(innocent)
        filler = kanban.add(f"trap '' TERM; while :; do head -c 1000000 /dev/zero >> big 2>&- || :; {pace}; done")
        kanban.wait_status(filler, "blocked")
        waiting = kanban.add()

        kanban.wait_why(waiting, "low_disk")
        assert "filling the disk" in kanban.json("why", filler)["cause"]
        assert "min_free_disk" in status.read(kanban.board).lanes["sh"].problem
        assert "no run starts" in kanban.said()
        assert (kanban.outcomes(innocent), kanban.outcomes(waiting)) == ([None], [])
        (kanban.workspace(filler) / "big").unlink()
        kanban.release(innocent)
        for card in (innocent, waiting):
            kanban.wait_status(card, "done")


def test_doctor_fails_on_a_low_disk_and_still_proves_the_sandbox(kanban):
    kanban.configure({"min_free_disk": "1000t"})
    found = {check["name"]: check["result"] for check in kanban.json("doctor", status=1)}

    assert (found["disk"], found["sandbox"]) == ("failed", "ok")


def test_a_read_only_home_is_refused_with_the_cure(small_disk, operator):
    operator.home = small_disk / "home"
    operator.run("init")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)

    for words in (["create", "x"], ["serve"], ["dispatch"], ["lanes", "add", "other", "--image", "x"]):
        assert "permissions" in operator.refused(*words)


@pytest.mark.parametrize("jump", [-86400, 86400])
def test_a_jump_of_the_clock_neither_kills_a_worker_nor_strands_a_card(kanban, jump):
    kanban.configure({"failure_limit": 2, "retry_delay": "1ms"}, sh={**SH, "max_runtime": "1h"})
    working, retrying = kanban.add(HOLD), kanban.add("[ -e again ] || { touch again; exit 1; }")
    kanban.run("dispatch")
    kanban.wait_holding(working)
    wait_for(lambda: len(kanban.containers(running=True)) == 1)
    kanban.run("dispatch", "--max", 0)

    kanban.board.clock = lambda: time.time() + jump
    wait_for(lambda: dispatch_once(kanban.board) and kanban.card(retrying).status == "done")
    assert kanban.outcomes(working) == [None]


FLOODS = {
    "log": "timeout 5 yes || true",
    "processes": "timeout 5 sh -c 'bomb() { bomb | bomb & }; bomb; while :; do :; done' 2>/dev/null &\nwait",
    "api": """python3 - <<'END'
import http.client, os, socket, threading, time
def flood(until=time.time() + 5):
    while time.time() < until:
        api = http.client.HTTPConnection("board")
        api.sock = socket.socket(socket.AF_UNIX)
        api.sock.connect(os.environ["KANBAN_API"][7:])
        api.request("POST", "/v1/comments", '{"body": "%s"}' % ("x" * 200_000), {"Authorization": "Bearer " + os.environ["KANBAN_TOKEN"]})
        api.getresponse().read()
for _ in range(30):
    threading.Thread(target=flood).start()
END""",
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_stays_within_bounds_and_other_cards_go_on(kanban, flood):
    kanban.configure({"failure_limit": 1}, py={**SCRIPT, "pids": 64, "cpus": 0.5, "max_log": "1m"})
    server = psutil.Process(kanban.serve().pid)
    flooder = kanban.add(f"touch holding; {FLOODS[flood]}", "py")
    kanban.wait_holding(flooder)
    kanban.wait_status(kanban.add("kanban comment hello", "py"), "done")
    wait_for(lambda: kanban.card(flooder).status != "running")

    assert len(kanban.log(flooder)) < 1.1 * 2**20
    assert sum(len(comment.body) for comment in kanban.whole(flooder).comments) <= 16 * 2**20
    assert server.memory_info().rss < 300e6


HOARD = """python3 - <<'END'
import os, resource, socket, time
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
held = [socket.socket(socket.AF_UNIX) for _ in range(4500)]
for connection in held:
    connection.connect(os.environ["KANBAN_API"][7:])
open("holding", "w").close()
time.sleep(600)
END"""


def test_a_worker_that_hoards_connections_keeps_no_other_from_the_api(kanban):
    kanban.configure({"failure_limit": 1}, py=SCRIPT)
    server = psutil.Process(kanban.serve().pid)
    kanban.wait_holding(kanban.add(HOARD, "py"))
    other = kanban.add("kanban comment hello", "py")
    kanban.wait_status(other, "done")

    assert server.num_fds() < 4300


@pytest.mark.parametrize("source", ["/dev/zero", "-"])
def test_endless_input_is_refused_under_a_cap_on_memory(operator, source):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))

    card = operator.add()
    with open("/dev/zero") as endless:
        for words in (["create", "x", "--body-file", source], ["attach", card, source]):
            assert "over the limit" in operator.refused(*words, stdin=endless, preexec_fn=cap, timeout=30)
