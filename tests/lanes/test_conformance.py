"""The contract, for every kind of lane. The swarm tier runs these tests too."""

from contextlib import closing

import pytest

from tests.support.lanes import LANES, LaneUnderTest, call, verdict, written
from tests.support.operator import HOLD
from tests.support.waiting import wait_for

SAVE_TOKEN = "echo $KANBAN_TOKEN > token-$HERMES_KANBAN_RUN_ID\n"
TICK = "while :; do echo $HERMES_KANBAN_RUN_ID >> ticks; sleep 0.02; done\n"


def under_test(request, operator):
    if request.param == "docker":
        request.getfixturevalue("kanban")
    if request.param.startswith("plugin"):
        request.getfixturevalue("with_plugin")
    return closing(LaneUnderTest(operator, request.param, LANES[request.param]))


@pytest.fixture(params=LANES)
def lane(request, operator):
    with under_test(request, operator) as lane:
        yield lane


@pytest.fixture(params=[kind for kind in LANES if kind != "pull"])
def lane_that_we_start(request, operator):
    with under_test(request, operator) as lane:
        yield lane


def test_a_child_reads_its_parents_handoff(lane, operator):
    parent = lane.add(verdict(summary="the answer is 42", metadata={"tests_run": 12}))
    child = lane.add("cat $KANBAN_CONTEXT > seen\n" + verdict(), parents=[parent])
    lane.serve()
    operator.wait_status(child, "done")

    seen = (operator.live_workspace(child) / "seen").read_text()
    assert "the answer is 42" in seen
    assert '"tests_run": 12' in seen
    assert operator.outcomes(parent) == operator.outcomes(child) == ["completed"]


def test_a_block_holds_until_unblock_and_the_next_run_reads_the_answer(lane, operator):
    card = lane.add(
        f"if grep -q 'use [b]lue' $KANBAN_CONTEXT; then {verdict()} else {verdict('block', reason='which colour?')} fi"
    )
    lane.serve()
    operator.wait_status(card, "blocked")
    assert "which colour?" in operator.json("why", card)["cause"]

    operator.run("unblock", card, "--reason", "use blue")
    operator.wait_status(card, "done")
    assert operator.outcomes(card) == ["blocked", "completed"]


def test_a_dead_worker_gives_its_card_back(lane, operator):
    card = lane.add("[ -e tried ] || { touch tried; kill -9 $$; }\n" + verdict())
    lane.serve({"claim_ttl": "1.5s"})
    operator.wait_status(card, "done")

    first = operator.runs(card)[0]
    assert (first.outcome, first.exit_code) == (("reclaimed", None) if lane.lives_by_heartbeat else ("crashed", 137))


def test_a_run_is_stopped_at_its_time_limit(lane, operator):
    # On a busy machine a run may be stopped before its first tick, and then the next one ticks.
    card = lane.add(f"trap '' TERM; if [ ! -s ticks ]; then {TICK} fi\n" + verdict(), max_runtime=1, max_retries=9)
    lane.serve({"stop_grace": "200ms"})
    operator.wait_status(card, "done")

    assert operator.outcomes(card)[0] == "timed_out"
    if lane.kind != "pull":  # Only its own service can stop a pull worker.
        probe = lane.add(f"sleep 0.2; {verdict()}")
        ticks = (operator.live_workspace(card) / "ticks").read_text()
        operator.wait_status(probe, "done")
        assert (operator.live_workspace(card) / "ticks").read_text() == ticks


def test_a_superseded_run_is_refused_and_never_overlaps_the_next(lane, operator):
    card = lane.add(SAVE_TOKEN + "trap '' TERM\n" + TICK)
    lane.serve({"stop_grace": "200ms"})
    old, ticks = written(operator.live_workspace(card) / "token-1"), operator.live_workspace(card) / "ticks"
    operator.run("reclaim", card)
    new = written(operator.live_workspace(card) / "token-2")

    for path, body in (("verdict", {"outcome": "complete"}), ("comments", {"body": "late"}), ("heartbeat", {})):
        assert call(lane.url, old, path, body).status_code == 409
    wait_for(lambda: ticks.exists() and ticks.read_text().split()[-20:] == ["2"] * 20)  # The old one has stopped.
    assert call(lane.url, new, "verdict", {"outcome": "complete", "summary": "mine"}).status_code == 200
    operator.wait_status(card, "done")

    assert [run.summary for run in operator.runs(card)] == [None, "mine"]
    assert operator.whole(card).comments == []
    order = ticks.read_text().split()
    # A pull worker runs on until its service hears of the refusal.
    alone = order[-20:] if lane.kind == "pull" else order[order.index("2") :]
    assert set(alone) == {"2"}


def test_a_lane_keeps_to_its_cap(lane, operator):
    cards = [lane.add(HOLD + verdict()) for _ in range(3)]
    lane.serve(max_running=2)
    for card in cards[:2]:
        lane.wait_holding(card)
    operator.wait_why(cards[2], "lane_full")
    assert operator.runs(cards[2]) == []

    operator.release(cards[0])
    lane.wait_holding(cards[2])
    assert [operator.card(card).status for card in cards] == ["done", "running", "running"]


def test_runs_outlive_a_killed_dispatcher(lane, operator):
    ends_meanwhile, adopted = cards = [
        lane.add(f"echo before | tee -a said\n{HOLD}echo after | tee -a said\n{verdict()}echo yes > ended")
        for _ in range(2)
    ]
    lane.serve()
    for card in cards:
        lane.wait_holding(card)
    lane.kill_dispatcher()
    operator.release(ends_meanwhile)
    written(operator.live_workspace(ends_meanwhile) / "ended")

    lane.restart_dispatcher()
    operator.wait_status(ends_meanwhile, "done")
    assert operator.card(adopted).status == "running"
    operator.release(adopted)
    operator.wait_status(adopted, "done")

    assert [operator.outcomes(card) for card in cards] == [["completed"]] * 2
    assert [(operator.live_workspace(card) / "said").read_text() for card in cards] == ["before\nafter\n"] * 2
    logged = "" if lane.kind == "pull" else "before\nafter\n"  # A pull worker's output stays with its service.
    assert [operator.log(card) for card in cards] == [logged] * 2


def test_a_worker_gets_its_variables_and_only_its_own_secret_which_is_masked(lane_that_we_start, operator):
    lane = lane_that_we_start
    operator.env.update(NAMED="hunter2-named", OTHER="hunter2-other")
    body = (
        """env > env; echo "out $NAMED"; echo '{"outcome": "complete", "summary": "said '$NAMED'"}' > $KANBAN_RESULT"""
    )
    card = lane.add(body, tenant="acme")
    lane.serve(secrets=["NAMED"])
    operator.wait_status(card, "done")

    seen = dict(line.partition("=")[::2] for line in (operator.live_workspace(card) / "env").read_text().splitlines())
    expected = {"NAMED": "hunter2-named", "OTHER": None, "HERMES_PROFILE": "work", "HERMES_TENANT": "acme"}
    expected |= {"HERMES_KANBAN_TASK": card, "HERMES_KANBAN_BOARD": "default", "HERMES_KANBAN_RUN_ID": "1"}
    assert {name: seen.get(name) for name in expected} == expected
    assert seen["PWD"] == seen["HERMES_KANBAN_WORKSPACE"] == f"{seen['HERMES_KANBAN_WORKSPACES_ROOT']}/{card}"
    assert seen["HERMES_KANBAN_CLAIM_LOCK"].count(":") == 2
    assert (operator.log(card), operator.runs(card)[0].summary) == ("out ***\n", "said ***")
    assert "hunter2" not in operator.run("show", card, "--json").stdout
