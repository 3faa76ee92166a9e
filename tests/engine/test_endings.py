"""Every way in which a run can end."""

import json

import pytest

from kanban_docker.board import events
from tests.support.operator import HOLD, SCRIPT, SH
from tests.support.waiting import wait_for


def result(**verdict):
    return f"echo '{json.dumps(verdict)}' > $KANBAN_RESULT\n"


def test_sh_and_python_images_each_finish_a_card_and_the_child_reads_the_handoff(kanban):
    kanban.configure(sh={**SH, "on_success": "crash"}, py={**SCRIPT, "on_success": "crash"})
    body = "echo 7 > n.txt\n" + result(outcome="complete", summary="found 7", metadata={"n": 7}, artifacts=["n.txt"])
    parent = kanban.run("create", "first", "--assignee", "sh", "--body", body).stdout.strip()
    reader = f"""
        cat $KANBAN_CONTEXT
        kanban complete --summary "got $(cat $(dirname $KANBAN_CONTEXT)/attachments/{parent}/n.txt)" --metadata '{{"a": 1}}'
    """
    child = kanban.json("create", "second", "--assignee", "py", "--body", reader, "--parent", parent)
    assert child["status"] == "todo"

    kanban.drain()

    assert "found 7" in kanban.log(child["id"])
    assert '{"n": 7}' in kanban.log(child["id"])
    [run] = kanban.json("runs", child["id"])
    assert (run["outcome"], run["summary"], run["metadata"], run["exit_code"]) == ("completed", "got 7", {"a": 1}, 0)
    assert len(run["container_id"]) == 64
    assert run["log_path"] == str(kanban.home / "kanban" / "logs" / f"{child['id']}.log")
    assert kanban.kinds(child["id"]) == ["created", "promoted", "claimed", "spawned", "completed"]
    assert kanban.containers() == []
    assert list(kanban.paths.runs.iterdir()) == []


def test_a_block_waits_for_unblock_and_the_next_run_sees_the_answer(kanban):
    kanban.configure()
    card = kanban.add("kanban show | grep -q 'use blu[e]' || kanban block which colour", "py")
    kanban.drain()
    assert kanban.json("why", card)["cause"] == "It is blocked: which colour"

    kanban.run("comment", card, "use blue")
    kanban.run("unblock", card)
    kanban.drain()

    assert kanban.outcomes(card) == ["blocked", "completed"]


def test_exit_0_without_a_verdict_is_a_crash_whose_words_and_files_reach_the_next_run(kanban):
    kanban.configure(sh={**SH, "on_success": "crash"})
    card = kanban.add("if [ -e draft ]; then cp $KANBAN_CONTEXT seen; else touch draft; echo all don''e I think; fi")
    kanban.drain()

    first = kanban.runs(card)[0]
    assert (first.outcome, first.exit_code) == ("crashed", 0)
    assert "all done I think" in first.error
    assert "all done I think" in (kanban.workspace(card) / "seen").read_text()


def test_failures_in_a_row_trip_the_breaker(kanban):
    kanban.configure()
    card, patient = kanban.add("exit 3"), kanban.add("exit 3", max_retries=3)
    kanban.drain()

    assert kanban.outcomes(card) == ["crashed"] * 2
    assert kanban.outcomes(patient) == ["crashed"] * 3
    assert (kanban.card(card).status, kanban.card(card).consecutive_failures) == ("blocked", 2)
    assert kanban.kinds(card)[-3:] == ["crashed", "gave_up", "blocked"]
    assert {found["diagnostics"][0]["kind"] for found in kanban.json("diagnostics")} == {"repeated_failures"}


def test_kills_are_told_apart(kanban):
    kanban.configure({"failure_limit": 1, "stop_grace": "1s"}, sh={**SH, "memory": "32m", "max_runtime": "1h"})
    hog = "sh -c 'x=x; while :; do x=$x$x; done'"
    slow = kanban.add("trap '' TERM; sleep 600", max_runtime=1)
    plain, greedy = kanban.add("exit 137"), kanban.add(hog)
    survivor = kanban.add(f"exec 2>&1; {hog} || echo child died")  # The engine keeps no order between two streams.
    kanban.drain()

    assert kanban.outcomes(slow) == ["timed_out"]
    assert kanban.runs(plain)[0].error == "exited with status 137 (SIGKILL)"
    assert "memory limit of 32 MiB" in kanban.runs(greedy)[0].error
    assert kanban.outcomes(plain) == kanban.outcomes(greedy) == ["crashed"]
    assert (kanban.card(survivor).status, kanban.runs(survivor)[0].summary) == ("done", "child died")


def test_the_time_limit_is_per_run_and_a_late_verdict_does_not_count(kanban):
    kanban.configure(sh={**SH, "max_runtime": "1h", "command": ["sh", "/kanban/in/body"]})
    card = kanban.add(
        f"[ -e holding ] && exit 0; late() {{ {result(outcome='complete')} exit 0; }}\ntrap late TERM; {HOLD}"
    )
    kanban.serve()
    kanban.wait_holding(card)
    with kanban.board.write():
        kanban.board.update("tasks", {"id": card}, started_at=kanban.card(card).started_at - 3600)
    kanban.backdate(card, "started_at", 3600)

    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == ["timed_out", "completed"]
    assert kanban.runs(card)[0].exit_code == 0


def test_a_silent_live_worker_has_its_claim_extended(kanban):
    kanban.configure({"claim_ttl": "300ms"})
    card = kanban.add(HOLD)
    kanban.serve()
    wait_for(lambda: kanban.kinds(card).count("claim_extended") >= 2)
    kanban.release(card)

    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == ["completed"]


def test_an_expired_claim_with_no_worker_is_reclaimed(kanban):
    kanban.configure({"claim_ttl": "1ms"})
    card = kanban.add(HOLD)
    kanban.run("dispatch")
    kanban.engine.api.remove_container(kanban.wait_holding(card).handle, force=True)

    assert kanban.json("dispatch", "--max", 0)["reclaimed"] == 1
    assert (kanban.card(card).status, kanban.card(card).consecutive_failures) == ("ready", 0)
    assert kanban.kinds(card)[-1] == "reclaimed"


@pytest.mark.parametrize("verdict", ["kanban complete --summary early\n", result(outcome="complete", summary="early")])
def test_a_worker_that_lingers_after_its_verdict_is_stopped_before_the_card_moves(kanban, verdict):
    kanban.configure({"stop_grace": "1h"})
    card = kanban.add(verdict + "sleep 600", "py")
    kanban.serve()
    kanban.backdate(card, "verdict_at", 3600)

    kanban.wait_status(card, "done")
    assert kanban.containers(running=True) == []
    assert (kanban.runs(card)[0].summary, kanban.runs(card)[0].exit_code) == ("early", 143)


def test_a_run_has_one_verdict(kanban):
    kanban.configure()
    card = kanban.add("kanban block first; kanban block first; kanban complete || echo refused; exit 1", "py")
    kanban.drain()

    assert "the first one stands" in kanban.log(card)
    assert [(run.outcome, run.summary) for run in kanban.runs(card)] == [("blocked", "first")]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo '{oops' > $KANBAN_RESULT", "Invalid JSON"),
        (result(outcome="finished"), "outcome: Input should be"),
        (result(outcome="block"), "needs a reason"),
        ("ln -s /etc/hostname $KANBAN_RESULT", "not a plain file"),
        ("mkfifo $KANBAN_RESULT", "not a plain file"),
        ("head -c 9000000 /dev/zero > $KANBAN_RESULT", "over the limit"),
        (result(outcome="complete", artifacts=["missing.txt"]), "'missing.txt' does not exist"),
        ("ln -s /etc/hostname a\n" + result(outcome="complete", artifacts=["a"]), "not a plain file"),
        ("ln -s /etc a\n" + result(outcome="complete", artifacts=["a/hostname"]), "behind a link"),
        ("mkfifo a\n" + result(outcome="complete", artifacts=["a"]), "not a plain file"),
        (result(outcome="complete", artifacts=["../../../kanban.db"]), "outside the workspace"),
    ],
)
def test_a_verdict_that_cannot_be_used_is_a_crash_that_says_why(kanban, script, message):
    kanban.configure({"failure_limit": 1})
    card = kanban.add(script)
    kanban.drain()

    assert kanban.outcomes(card) == ["crashed"]
    assert message in kanban.runs(card)[0].error
    assert kanban.whole(card).attachments == []


def test_artifacts_outlive_the_workspace_and_a_missing_one_is_an_error_that_the_worker_sees(kanban):
    kanban.configure()
    body = """
        mkdir out; echo one > out/a.txt; echo two > b.txt; ln -s b.txt c.txt
        kanban complete --artifact nothing.txt || true
        kanban complete --artifact c.txt || true
        kanban complete --summary "see $PWD/b.txt" --artifact $PWD/out/a.txt --artifact b.txt
    """
    card = kanban.add(body, "py")
    kanban.drain()
    kanban.run("archive", card)
    kanban.run("gc")

    assert "'nothing.txt' does not exist" in kanban.log(card)
    assert "'c.txt' is not a plain file" in kanban.log(card)
    assert not kanban.workspace(card).exists()
    kept = kanban.paths.attachments / card
    assert {path.name: path.read_text() for path in kept.iterdir()} == {"a.txt": "one\n", "b.txt": "two\n"}
    assert events.latest(kanban.board, card, "completed").payload["artifacts"] == [f"{kept}/a.txt", f"{kept}/b.txt"]


def test_review_is_a_comment_and_then_a_block(kanban):
    kanban.configure(py=SCRIPT, always={**SH, "on_success": "review"})
    asked = kanban.add("""kanban request-review --summary 'new parser' --metadata '{"tests_run": 12}'""", "py")
    implied = kanban.add("echo tidied up", "always")
    kanban.drain()

    assert '"tests_run": 12' in kanban.whole(asked).comments[0].body
    assert kanban.kinds(asked)[-2:] == ["commented", "blocked"]
    assert kanban.runs(asked)[0].summary == "review-required: new parser"
    assert kanban.json("show", implied)["awaiting_review"]
    assert "awaiting review" in kanban.run("show", asked).stdout
    assert kanban.run("list").stdout.count("awaiting review") == 2


def test_a_command_that_does_not_exist_says_so(kanban):
    kanban.configure(
        {"failure_limit": 1}, sh={**SH, "command": ["no-such-program"]}, odd={**SH, "network": "no-such-net"}
    )
    missing, unstartable = kanban.add(), kanban.add(lane="odd")
    kanban.drain()

    assert "no-such-program" in kanban.runs(missing)[0].error
    assert kanban.outcomes(unstartable) == ["spawn_failed"]
    assert "no-such-net" in kanban.runs(unstartable)[0].error
    assert kanban.containers() == []
