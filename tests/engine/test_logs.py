"""What a card's log keeps, and how `log` reaches it."""

import subprocess

import pytest

from kanban_docker.board import cards
from kanban_docker.board.log_files import FILES_SET_ASIDE
from tests.support.operator import HOLD, SCRIPT, SH
from tests.support.waiting import wait_for

LOCAL = {**SCRIPT, "runtime": "process"}
GAP = "\n[kanban-docker: output was left out here"


def numbers(last):
    return "".join(f"{n}\n" for n in range(1, last + 1))


def test_short_lines_under_the_limit_are_all_kept(kanban):
    kanban.configure()
    card = kanban.add("seq 300000")
    kanban.drain()

    assert kanban.run("log", card).stdout.split() == numbers(300000).split()


@pytest.mark.parametrize("lane", [SH, LOCAL], ids=["docker", "process"])
def test_a_gap_is_marked_only_where_output_is_missing(kanban, lane):
    kanban.configure(sh={**lane, "max_log": "10k"})
    just_over, far_over = kanban.add("seq 5000"), kanban.add("seq 60000")
    kanban.drain()

    assert kanban.log(just_over).split() == numbers(5000).split()
    head, _, rest = kanban.log(far_over).partition(GAP)
    assert head == numbers(60000)[: 10 * 1024]
    assert numbers(60000).endswith(rest.partition("\n")[2])
    assert rest.endswith("\n60000\n")


def test_single_passes_keep_the_start_of_more_output_than_the_engine_does(kanban):
    kanban.configure(sh={**SH, "max_log": "100k"})
    card = kanban.add("seq 30000; yes $(printf %08000d 0) | head -c 150000000; echo; echo last")
    kanban.run("dispatch")
    wait_for(lambda: not kanban.containers(running=True), timeout=120)
    kanban.run("dispatch")

    head, _, rest = kanban.log(card).partition(GAP)
    assert head == numbers(30000)[: 100 * 1024]
    assert rest.endswith("\nlast\n")
    assert "may have dropped" not in rest


def test_log_reaches_each_run_and_names_those_that_are_gone(operator):
    count = FILES_SET_ASIDE + 3
    operator.configure({"retry_delay": "0.001s"}, local={**LOCAL, "max_log": "1k"})
    body = "echo I am $HERMES_KANBAN_RUN_ID; echo '--- run 1 ---'; seq 400; exit 1"
    card = operator.add(body, "local", max_retries=count)
    server = operator.serve()

    def skip_backoff():
        with operator.board.write():
            cards.set_extras(operator.board, card, not_before=0)
        return operator.card(card).status == "blocked"

    wait_for(skip_backoff)
    operator.kill(server)

    whole = operator.run("log", card).stdout
    assert [line for line in whole.splitlines() if "I am" in line] == [f"I am {n}" for n in range(3, count + 1)]
    assert whole.startswith(operator.run("log", card, "--run", 1).stdout)
    assert "run 2 is no longer kept" in whole
    for run in (3, count):
        assert operator.run("log", card, "--run", run).stdout == f"I am {run}\n--- run 1 ---\n{numbers(400)}"
    assert operator.run("log", card, "--tail", 3000).stdout == whole[-3000:]
    assert "has no run 99" in operator.refused("log", card, "--run", 99)
    assert len(list(operator.paths.logs.glob(f"{card}.log*"))) == FILES_SET_ASIDE + 2


def test_a_check_does_not_hide_a_full_log_from_log_or_tail(operator, tmp_path):
    operator.configure(local={**LOCAL, "max_log": "1k", "check": "echo checked"})
    card = operator.add(f"echo begun; {HOLD} seq 400", "local")
    operator.serve()
    with open(followed := tmp_path / "followed", "w") as file:
        tail = operator.start("tail", card, stdout=file, stderr=subprocess.STDOUT)
    wait_for(lambda: "begun" in followed.read_text())
    operator.release(card)

    assert tail.wait(60) == 0
    assert operator.run("log", card).stdout == f"begun\n{numbers(400)}\n--- check 2 ---\nchecked\n"
    assert {"400", "checked"} <= set(followed.read_text().splitlines())


def test_setups_output_is_in_the_log_live_and_masked(kanban):
    setup = "echo fetching with $KEY; until [ -e /kanban/out/go ]; do sleep 0.05; done"
    kanban.configure(sh={**SH, "setup": setup, "setup_secrets": ["KEY"]})
    kanban.env["KEY"] = "made-up-key"
    card = kanban.add("true")
    kanban.serve()
    wait_for(lambda: "fetching with ***\n" in kanban.log(card), lambda: kanban.describe(card))
    (kanban.paths.runs / "1" / "setup" / "out" / "go").touch()

    kanban.wait_status(card, "done")
    assert kanban.run("log", card, "--run", 1).stdout == "--- setup ---\nfetching with ***\n--- end of setup ---\n"
    assert kanban.runs(card)[0].summary is None  # The worker itself said nothing.
