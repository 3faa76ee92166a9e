"""What only host processes need."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

from kanban_docker.board import claims
from kanban_docker.runtimes.process.tree import Identity
from tests.support.lanes import LANES, is_running, verdict, written
from tests.support.operator import HOLD
from tests.support.waiting import wait_for

LOCAL = {**LANES["process"], "on_success": "complete"}
# A plain child, a daemon, and a daemon that has also dropped its environment.
CHILDREN = """
    sleep 300 & echo $! > child
    (setsid sleep 300 >/dev/null 2>&1 & echo $! > daemon)
    (setsid env -i sleep 300 >/dev/null 2>&1 & echo $! > bare)
"""


@pytest.mark.parametrize(("ending", "outcome"), [("exit 0", "completed"), (f"trap '' TERM; {HOLD}", "timed_out")])
def test_no_process_outlives_its_run(operator, ending, outcome):
    operator.configure({"stop_grace": "200ms"}, local=LOCAL)
    card = operator.add(CHILDREN + ending, "local", max_runtime=3600, max_retries=1)
    operator.serve()
    if outcome == "timed_out":
        operator.wait_holding(card)
        operator.backdate(card, "started_at", 3600)
    wait_for(lambda: any(operator.outcomes(card)), lambda: operator.describe(card))

    pids = {name: int(written(operator.workspace(card) / name)) for name in ("child", "daemon", "bare")}
    survivors = [name for name, pid in pids.items() if is_running(pid)]
    for name in survivors:
        os.kill(pids[name], signal.SIGKILL)
    assert (operator.outcomes(card), survivors) == ([outcome], [])


def test_a_reused_pid_is_neither_taken_for_the_worker_nor_killed(operator):
    operator.configure(local=LOCAL)
    card = operator.add("echo $$ > pid\n" + HOLD, "local", max_retries=1)
    operator.run("dispatch")
    pids = [int(operator.wait_holding(card).handle), int(written(operator.workspace(card) / "pid"))]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, pids)))

    # The kernel cannot be asked for a PID, so the records are pointed at a younger process instead.
    with subprocess.Popen(["sleep", "300"]) as bystander:
        for name in ("keeper", "worker"):
            record = operator.paths.runs / "1" / "process" / f"{name}.json"
            earlier = [bystander.pid, Identity.of(bystander.pid).born - 1]
            record.write_text(json.dumps({**json.loads(record.read_text()), "process": earlier}))
        crashed, was_spared = operator.json("dispatch")["crashed"], bystander.poll() is None
        bystander.kill()

    assert (crashed, was_spared) == ([card], True)


def test_single_passes_keep_exit_statuses_and_output(operator):
    operator.configure({"retry_delay": "1h"}, local=LOCAL)
    cards = {status: operator.add(f"echo leaving with {status}; exit {status}", "local") for status in (0, 1, 75)}
    assert len(operator.json("dispatch")["spawned"]) == 3
    wait_for(lambda: operator.run("dispatch") and all(operator.outcomes(card)[0] for card in cards.values()))

    assert [operator.outcomes(card) for card in cards.values()] == [["completed"], ["crashed"], ["rate_limited"]]
    for status, card in cards.items():
        assert (operator.runs(card)[0].exit_code, operator.log(card)) == (status, f"leaving with {status}\n")


def test_a_silent_live_worker_has_its_claim_extended(operator):
    operator.configure({"claim_ttl": "200ms"}, local=LOCAL)
    card = operator.add(HOLD + "kanban comment still here; kanban complete --summary by-api", "local")
    operator.serve()
    operator.wait_holding(card)
    wait_for(lambda: "claim_extended" in operator.kinds(card))
    operator.release(card)
    operator.wait_status(card, "done")

    assert [run.summary for run in operator.runs(card)] == ["by-api"]
    assert [comment[:2] for comment in operator.whole(card).comments] == [("local", "still here")]


def test_commands_are_found_beside_the_lanes_file_or_reported(operator):
    (operator.home / "work.sh").write_text("#!/bin/sh\necho from the home\n")
    (operator.home / "work.sh").chmod(0o755)
    operator.configure(near={**LOCAL, "command": ["./work.sh"]}, typo={**LOCAL, "command": ["no-such-program"]})
    near, typo = operator.add(lane="near"), operator.add(lane="typo", max_retries=1)
    operator.drain()

    assert operator.runs(near)[0].summary == "from the home"
    assert "no-such-program" in operator.runs(typo)[0].error


def test_a_lanes_python_settings_reach_its_worker_only(operator, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "psutil.py").write_text("raise ImportError('built for another Python')")
    operator.configure(local={**LOCAL, "env": {"PYTHONPATH": str(tmp_path / "lib"), "PYTHONHOME": "/elsewhere"}})
    card = operator.add("echo $PYTHONHOME $PYTHONPATH", "local", max_retries=1)
    operator.drain()

    assert operator.runs(card)[0].summary == f"/elsewhere {tmp_path}/lib", operator.describe(card)


def test_a_flood_of_output_is_capped_and_keeps_its_last_line(operator):
    operator.configure(local={**LOCAL, "max_log": "10k"})
    card = operator.add("seq 300000; echo the end", "local")
    operator.drain()

    assert operator.runs(card)[0].summary == "the end"
    assert len(operator.log(card)) < 100_000


def test_a_time_limit_with_a_fraction_is_usable(operator):
    operator.configure(local={**LOCAL, "max_runtime": "1.1h"})
    card = operator.add(lane="local")

    assert operator.json("dispatch")["problems"] == []
    assert "spawned" in operator.kinds(card)


def test_a_lane_with_no_command_runs_a_hermes_profile(operator, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "hermes").write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" > argv\n{verdict()}")
    (programs / "hermes").chmod(0o755)
    operator.env["PATH"] = f"{programs}:{os.defpath}"
    operator.configure(writer={"runtime": "process"}, aliased={"runtime": "process", "profile": "poet"})
    cards = {"writer": operator.add("private words", "writer"), "poet": operator.add(lane="aliased")}
    operator.drain()

    for profile, card in cards.items():
        *words, prompt = (operator.workspace(card) / "argv").read_text().splitlines()
        assert words == ["-p", profile, "--cli", "--accept-hooks", "chat", "-Q", "-q"]
        assert all(word in prompt for word in (card, "kanban_show", "kanban_complete", "kanban_block"))
        assert "private words" not in prompt
        assert operator.outcomes(card) == ["completed"]


def test_without_hermes_its_lane_waits_and_says_why(operator, tmp_path):
    operator.env.update(PATH=str(tmp_path), DOCKER_HOST=f"unix://{tmp_path}/none.sock")
    operator.configure(writer={"runtime": "process"})
    card = operator.add(lane="writer")

    assert "not on PATH" in operator.refused("dispatch")
    assert "not on PATH" in operator.json("why", card)["cause"]
    assert "not on PATH" in operator.run("doctor", status=None).stdout
    assert operator.runs(card) == []


def test_a_verdict_given_through_the_cli_is_checked_and_masked(operator):
    operator.env["KEY"] = "hunter2-made-up"
    operator.configure(local={**LANES["process"], "secrets": ["KEY"]})
    complete = f"{shlex.join(operator.command('complete'))} $HERMES_KANBAN_TASK"
    card = operator.add(f"""{complete} --metadata '{{"a": NaN}}' || {complete} --summary "said $KEY" """, "local")
    operator.drain()

    assert [(run.outcome, run.summary) for run in operator.runs(card)] == [("completed", "said ***")]
    assert "not plain JSON" in operator.log(card)
    assert "hunter2" not in claims.get(operator.board, 1).verdict


def test_the_dispatcher_and_a_worker_get_by_in_a_folder_that_is_gone(operator, tmp_path):
    leave = "mkdir gone; cd gone; rmdir ../gone;"
    operator.configure(local=LANES["process"])
    kanban = f"{sys.executable} $(command -v kanban)"  # The python3 on PATH may be a shim that needs its folder.
    card = operator.add(f"{leave} {kanban} comment hello; {kanban} complete", "local")
    operator.prefix = ["sh", "-c", f'cd "$0"; {leave} exec "$@"', tmp_path]
    operator.drain()

    assert (operator.outcomes(card), operator.whole(card).comments[0].body) == (["completed"], "hello")
