"""The engine, the dispatcher and the operator each misbehave while cards run."""

import shutil
import signal
import subprocess

import pytest
from testcontainers.core.container import DockerContainer

from kanban_docker.board import claims
from tests.support.engine import peak_running
from tests.support.operator import HOLD, SCRIPT, SH, SH_IMAGE, Operator
from tests.support.waiting import wait_for


def test_fifty_workers_that_exit_at_once_each_keep_their_status_and_their_line(kanban):
    kanban.configure({"max_running": 50, "failure_limit": 1})
    made = [kanban.add("echo I am $HERMES_KANBAN_TASK; exit 7") for _ in range(50)]
    kanban.drain()

    assert [[run.exit_code for run in kanban.runs(card)] for card in made] == [[7]] * 50
    assert [kanban.log(card) for card in made] == [f"I am {card}\n" for card in made]


def test_a_container_removed_from_outside_is_a_crash(kanban):
    kanban.configure({"failure_limit": 1})
    card = kanban.add(HOLD)
    kanban.serve()
    kanban.engine.api.remove_container(kanban.wait_holding(card).handle, force=True)

    kanban.wait_status(card, "blocked")
    assert kanban.outcomes(card) == ["crashed"]
    assert "container was removed" in kanban.runs(card)[0].error


def test_an_unreachable_engine_changes_nothing(kanban, faults):
    kanban.configure({"claim_ttl": "200ms"})
    card = kanban.add(f"echo before; {HOLD} echo after")
    kanban.serve()
    kanban.wait_holding(card)

    faults.cut()
    assert "cannot reach the Docker engine" in kanban.wait_why(card, "lane_problem")["cause"]
    newcomer = kanban.add()
    kanban.wait_why(newcomer, "lane_problem")
    assert kanban.outcomes(newcomer) == []
    faults.is_down = False
    kanban.wait_status(newcomer, "done")
    kanban.release(card)

    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == ["completed"]
    assert kanban.log(card) == "before\nafter\n"


def test_with_no_engine_nothing_runs_on_the_host(operator, tmp_path):
    operator.configure()
    operator.env["DOCKER_HOST"] = f"unix://{tmp_path}/none.sock"
    card = operator.add(f"touch {tmp_path}/ran")

    for verb in (["serve", "--until-idle"], ["dispatch"], ["demo"]):
        assert "Start Docker" in operator.refused(*verb)
    assert operator.kinds(card) == ["created"]
    assert not (tmp_path / "ran").exists()


def test_an_unknown_context_is_not_taken_for_the_default(operator):
    operator.env.pop("DOCKER_HOST", None)
    operator.env["DOCKER_CONTEXT"] = "no-such-context"
    assert "no Docker context 'no-such-context'" in operator.refused("images")


def test_a_run_ends_even_if_its_die_event_is_dropped(kanban, faults):
    faults.rule("/events", "mute")
    kanban.configure()
    card = kanban.add(HOLD)
    kanban.serve()
    kanban.wait_holding(card)
    wait_for(lambda: faults.count("/events"))
    kanban.release(card)

    kanban.wait_status(card, "done")
    assert kanban.kinds(card).count("completed") == 1


@pytest.mark.parametrize("call", ["/containers/create", "/start"])
def test_a_lost_reply_starts_one_container_once(kanban, faults, call):
    faults.rule(f"POST .*{call}", "lose_reply", times=1)
    kanban.configure()
    card = kanban.add("echo ran >> proof")
    kanban.drain()

    assert kanban.outcomes(card) == ["completed"]
    assert (kanban.workspace(card) / "proof").read_text() == "ran\n"
    assert faults.count("POST .*/start") == 1


@pytest.mark.parametrize(
    ("call", "image"), [("/containers/create", SH_IMAGE), ("/images/create", "127.0.0.1:1/absent")]
)
def test_a_hanging_call_holds_up_no_other_run(kanban, faults, call, image):
    faults.rule(call, "hang", times=1)
    kanban.configure({"failure_limit": 1}, sh=SH, stuck={**SH, "image": image})
    stuck = kanban.add(lane="stuck")
    kanban.serve()
    wait_for(lambda: faults.count(call))

    quick, slow = kanban.add(), kanban.add("sleep 600", max_runtime=1)
    kanban.wait_status(quick, "done")
    kanban.wait_status(slow, "blocked")
    assert kanban.outcomes(slow) == ["timed_out"]
    assert kanban.json("why", stuck)["code"] in ("starting", "lane_problem")


def test_a_container_that_outlives_a_kill_keeps_its_claim_and_its_slot(kanban, faults):
    faults.rule("/kill", "swallow")
    kanban.configure({"max_running": 1, "failure_limit": 1, "stop_grace": "1s"})
    stubborn, waiting = kanban.add("sleep 600", max_runtime=1), kanban.add()
    kanban.serve()

    wait_for(lambda: faults.count("/kill.*KILL") >= 2)
    assert "docker rm --force" in kanban.wait_why(stubborn, "will_not_die")["cure"]
    assert kanban.card(stubborn).status == "running"
    assert kanban.json("why", waiting)["code"] == "board_full"

    faults.clear()
    kanban.wait_status(waiting, "done")
    assert kanban.outcomes(stubborn) == ["timed_out"]


STUBBORN = f"""
    [ -e holding ] && exit 0
    trap '' TERM
    {HOLD}
    for call in 'comment stale' 'complete --summary stale' 'create stale --assignee py' heartbeat; do
        kanban $call 2>> refusals || true
    done
    touch tried; sleep 600
"""


@pytest.mark.parametrize(
    ("moves", "status"),
    [
        ([["block"], ["unblock"]], "done"),
        ([["reclaim"]], "done"),
        ([["reassign", "sh", "--reclaim"]], "done"),
        ([["archive"]], "archived"),
    ],
)
def test_a_superseded_worker_is_refused_and_never_overlaps_the_next(kanban, moves, status):
    kanban.configure({"stop_grace": "1h"})
    card = kanban.add(STUBBORN, "py")
    with peak_running(kanban) as peak:
        server = kanban.serve()
        kanban.wait_holding(card)
        for verb, *rest in moves:
            kanban.run(verb, card, *rest)
        kanban.release(card)
        wait_for((kanban.workspace(card) / "tried").exists)
        assert len(kanban.runs(card)) == 1
        refusals = (kanban.workspace(card) / "refusals").read_text()

        kanban.kill(server)
        kanban.configure({"stop_grace": "1s"})
        kanban.drain()

    assert refusals.count("no longer holds") == 4
    assert kanban.workspace(card).exists() == (status != "archived")
    assert (peak, kanban.card(card).status, kanban.containers()) == ([1], status, [])
    assert "stale" not in str(kanban.whole(card)._replace(card=None))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_runs_survive_the_dispatcher(kanban, number):
    kanban.configure()
    counting = "seq 1 200; echo ran >> proof; touch holding; n=200\n"
    counting += "until [ -e go ]; do n=$((n + 1)); echo $n; sleep 0.01; done\n"
    made = [kanban.add(counting + "kanban complete --summary $n > /dev/null", "py") for _ in range(3)]
    server = kanban.serve()
    for card in made:
        kanban.wait_holding(card)
        wait_for(lambda card=card: "\n205\n" in kanban.log(card))

    kanban.kill(server, number)
    assert server.returncode == (0 if number == signal.SIGTERM else -number)
    kanban.release(made[0])
    wait_for(lambda: len(kanban.containers(running=True)) == 2)
    sizes = [len(kanban.log(card)) for card in made]
    kanban.serve()
    kanban.wait_status(made[0], "done")
    for card, size in zip(made[1:], sizes[1:], strict=True):
        wait_for(lambda card=card, size=size: len(kanban.log(card)) > size)
        kanban.release(card)

    for card in made:
        assert kanban.wait_status(card, "done").consecutive_failures == 0
        [run] = kanban.runs(card)
        assert kanban.log(card).split() == [str(n) for n in range(1, int(run.summary) + 1)]
        assert (kanban.workspace(card) / "proof").read_text() == "ran\n"


def test_a_run_that_fails_while_the_dispatcher_is_down_is_not_charged(kanban):
    kanban.configure({"failure_limit": 1})
    card = kanban.add(f"[ -e go ] && exit 0; {HOLD} exit 1")
    server = kanban.serve()
    kanban.wait_holding(card)
    kanban.kill(server)
    kanban.release(card)
    wait_for(lambda: not kanban.containers(running=True))
    kanban.drain()

    assert kanban.outcomes(card) == ["crashed", "completed"]


def test_a_call_waits_out_a_restart_of_the_dispatcher(kanban):
    kanban.configure()
    card = kanban.add(f"{HOLD} touch calling; kanban comment still here", "py")
    server = kanban.serve()
    kanban.wait_holding(card)
    kanban.kill(server)
    kanban.release(card)
    wait_for((kanban.workspace(card) / "calling").exists)
    kanban.drain()

    assert [comment.body for comment in kanban.whole(card).comments] == ["still here"]


@pytest.mark.parametrize("call", ["POST .*/containers/create", "POST .*/start", "GET .*/logs", "DELETE .*/containers"])
def test_a_kill_at_each_step_of_a_run_loses_and_repeats_nothing(kanban, faults, call):
    faults.rule(call, "hang")
    kanban.configure()
    card = kanban.add("echo ran >> proof; echo said")
    server = kanban.serve()
    wait_for(lambda: faults.count(call))
    kanban.kill(server)
    faults.clear()
    kanban.drain()

    assert (kanban.outcomes(card), kanban.log(card), kanban.containers()) == (["completed"], "said\n", [])
    assert (kanban.workspace(card) / "proof").read_text() == "ran\n"


def test_single_passes_give_the_outcomes_that_serve_does(kanban):
    kanban.configure({"retry_delay": "1h"})
    made = [kanban.add(f"echo leaving; exit {status}") for status in (0, 1, 75)]
    spoken, slow = kanban.add("kanban block no api; exit 1", "py"), kanban.add("sleep 600", max_runtime=1)
    assert len(kanban.json("dispatch")["spawned"]) == 5
    wait_for(lambda: len(kanban.containers(running=True)) == 1)
    wait_for(lambda: kanban.board.clock() > claims.active_on(kanban.board, slow).deadline)

    report = kanban.json("dispatch")

    assert [report[key] for key in ("completed", "crashed", "rate_limited")] == [[card] for card in made]
    assert report["timed_out"] == [slow]
    assert [kanban.card(card).consecutive_failures for card in made] == [0, 1, 0]
    assert [kanban.log(card) for card in made] == ["leaving\n"] * 3
    assert (kanban.card(spoken).status, kanban.containers()) == ("blocked", [])


def test_rival_dispatchers_keep_to_the_cap(kanban):
    kanban.configure({"max_running": 3}, sh=SH, reviewed={**SH, "on_success": "review"})
    made = [
        kanban.add(HOLD if n < 3 else "sleep 0.1", "sh" if n % 4 else "reviewed", priority=int(n < 3))
        for n in range(40)
    ]
    with peak_running(kanban) as peak:
        for turn in range(3):
            rivals = [kanban.start("dispatch", stdout=subprocess.DEVNULL) for _ in range(2)]
            assert [rival.wait(60) for rival in rivals] == [0, 0]
            for card in made[:3] if turn == 0 else ():  # Short runs might never reach the cap together.
                kanban.release(card)
        kanban.serve()
        assert "already running" in kanban.refused("serve")
        assert kanban.json("dispatch")["served"]
        wait_for(lambda: all(kanban.card(card).status in ("done", "blocked") for card in made), timeout=120)

    assert peak == [3]
    assert [len(kanban.runs(card)) for card in made] == [1] * 40


def test_other_boards_containers_are_left_alone(kanban, tmp_path):
    kanban.configure()
    card = kanban.add(HOLD)
    kanban.run("dispatch")
    kanban.wait_holding(card)
    labels = {"kanban-docker.board": "default", "kanban-docker.run": "1", "kanban-docker.instance": "other"}
    shutil.copytree(kanban.home, tmp_path / "copy", ignore=shutil.ignore_patterns("kanban.db*"))
    kanban.run("backup", tmp_path / "copy" / "kanban.db")

    with (
        DockerContainer(SH_IMAGE, network_mode="none", labels=labels).with_command("sleep 600") as bystander,
        Operator(tmp_path / "copy") as copy,
    ):
        copy.run("archive", card)
        copy.drain()
        copy.run("gc")
        kanban.run("gc")
        assert copy.label != kanban.label
        assert kanban.engine.containers.get(bystander.get_wrapped_container().id).status == "running"
    assert len(kanban.containers(running=True)) == 1


def test_edits_apply_without_a_restart_and_a_broken_one_keeps_the_last_good(kanban):
    kanban.configure(sh=SH)
    kanban.serve()
    card = kanban.add("echo $COLOUR", "late")
    kanban.configure(late={**SCRIPT, "env": {"COLOUR": "red"}})
    kanban.wait_status(card, "done")

    kanban.write_lanes("[lanes.late]\nimgae = 'x'")
    wait_for(lambda: "lanes.late.imgae: unknown key. Did you mean 'image'?" in kanban.said())
    second = kanban.add("echo $COLOUR", "late")
    kanban.wait_status(second, "done")
    assert kanban.log(card) == kanban.log(second) == "red\n"
