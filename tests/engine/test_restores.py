"""Run ids repeat after a restore. Nothing of the earlier run with an id may count for the later one."""

import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from kanban_docker.dispatch import admission
from kanban_docker.dispatch.supervisor import Supervisor
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.runtimes.registry import Runtimes
from tests.support.operator import HOLD, SCRIPT, SH, Operator
from tests.support.waiting import wait_for

LANES = pytest.mark.parametrize("lane", [SH, {**SCRIPT, "runtime": "process"}], ids=["docker", "process"])
VERDICT = """echo '{"outcome": "complete", "summary": "from A"}' > $KANBAN_RESULT\n"""


def start_a(kanban, lane, backup):
    """Back the board up, then leave run 1 alive with a verdict in its result file."""
    kanban.configure({"failure_limit": 1}, sh=lane)
    kanban.run("gc")  # The board gets its instance name.
    kanban.board.copy_to(backup)  # As any SQLite tool would. `backup` drops the name, which is the easier case.
    card = kanban.add(f"{VERDICT} {HOLD}")
    kanban.run("dispatch")
    kanban.wait_holding(card)
    return card


def restore(kanban, backup):
    """In another process, since a second SQLite library in this one would drop the board's locks."""
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).backup(sqlite3.connect(sys.argv[2]))"
    subprocess.run([sys.executable, "-c", script, backup, kanban.paths.database], check=True)


def assert_own_failure(operator, card):
    [run] = operator.runs(card)
    assert (run.id, run.outcome, run.exit_code, operator.log(card)) == (1, "crashed", 1, "B\n")


@LANES
def test_a_copy_of_the_home_neither_counts_nor_stops_the_originals_run(kanban, lane, tmp_path):
    (tmp_path / "copy").mkdir()
    first = start_a(kanban, lane, tmp_path / "copy" / "kanban.db")
    shutil.copytree(kanban.home, tmp_path / "copy", ignore=shutil.ignore_patterns("kanban.db*"), dirs_exist_ok=True)
    with Operator(tmp_path / "copy") as copy:
        copy.engine = kanban.engine
        second = copy.add("echo B; exit 1")
        copy.drain()
        assert_own_failure(copy, second)

    kanban.release(first)
    kanban.drain()
    assert [(run.summary, run.exit_code) for run in kanban.runs(first)] == [("from A", 0)]


@LANES
@pytest.mark.parametrize("is_cut_short", [False, True], ids=["launched", "adopted"])
def test_a_run_claimed_after_a_restore_in_place_gets_its_own_worker(kanban, lane, tmp_path, is_cut_short):
    start_a(kanban, lane, tmp_path / "backup.db")
    label = kanban.label
    restore(kanban, tmp_path / "backup.db")
    assert kanban.label == label
    second, lanes = kanban.add("echo B; exit 1"), LiveConfig(kanban.home)
    # Claimed before any pass has cleared the earlier worker away.
    claim = admission.admit(kanban.board, lanes.current, kanban.card(second), served=False, sockets=[])
    if not is_cut_short:
        with closing(Runtimes(kanban.board)) as runtimes:
            Supervisor(kanban.board, lanes, runtimes, serving=False).launch(claim)
    kanban.drain()

    assert_own_failure(kanban, second)
    assert kanban.containers() == []


def test_a_claim_by_hand_does_not_take_an_earlier_runs_result(kanban, tmp_path):
    first = start_a(kanban, SH, tmp_path / "backup.db")
    kanban.release(first)
    wait_for(lambda: not kanban.containers(running=True))
    restore(kanban, tmp_path / "backup.db")
    second = kanban.add()
    kanban.run("claim", second)
    kanban.run("dispatch")

    assert (kanban.card(second).status, kanban.outcomes(second)) == ("running", [None])
