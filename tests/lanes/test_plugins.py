"""Other programs' ways to start a worker: entry points, and `Kanban.dispatch_once`."""

import json
import subprocess

import pytest

from kanban_docker.api import Kanban, KanbanError
from tests.support.lanes import LANES, is_running, verdict
from tests.support.operator import HOLD, SH
from tests.support.waiting import wait_for


@pytest.fixture
def api(operator):
    with Kanban(operator.home) as api:
        yield api


@pytest.fixture
def spawned():
    processes = []
    yield processes
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def spawn(spawned):
    def spawn_fn(task, workspace, board):
        spawned.append(process := subprocess.Popen(["sh", "-ec", task.body], cwd=workspace, env=task.env))
        return process.pid

    return spawn_fn


def test_a_plugin_is_given_the_card_its_workspace_and_the_board(with_plugin):
    with_plugin.configure(work={"runtime": "with-pid", "on_success": "complete"})
    card = with_plugin.add("echo fine", "work", title="A title")
    with_plugin.drain()

    workspace = with_plugin.workspace(card)
    assert json.loads((workspace / "spawned-with").read_text()) == [card, "A title", str(workspace), "default"]
    assert with_plugin.runs(card)[0].summary == "fine"


def test_a_plugin_that_raises_fails_its_card_with_the_cause(with_plugin):
    with_plugin.configure(work={"runtime": "broken"})
    card = with_plugin.add(lane="work")
    with_plugin.drain()

    assert with_plugin.card(card).status == "blocked"
    assert "the queue is closed" in with_plugin.runs(card)[-1].error


def test_a_misspelt_plugin_is_named(with_plugin):
    with_plugin.configure(work={"runtime": "with-pdi"})

    assert "Did you mean 'with-pid'?" in with_plugin.refused("lanes")


def test_spawn_fn_runs_a_chain(api, spawn):
    parent = api.create("first", assignee="local", body=verdict(summary="passed on"))["id"]
    child = api.create(
        "second", assignee="local", body=f"grep -q 'passed o[n]' $KANBAN_CONTEXT\n{verdict()}", parents=[parent]
    )["id"]
    completed = []
    wait_for(lambda: completed.extend(api.dispatch_once(spawn, assignees=["local"]).completed) or child in completed)

    assert completed == [parent, child]


def test_spawn_fns_worker_is_watched_by_its_pid(api, spawn, spawned):
    card = api.create("x", assignee="local", body=HOLD, max_retries=1)["id"]
    assert [started["task_id"] for started in api.dispatch_once(spawn, assignees=["local"]).spawned] == [card]
    assert api.dispatch_once(spawn, assignees=["local"]).crashed == []

    spawned[0].kill()
    assert wait_for(lambda: api.dispatch_once(spawn, assignees=["local"]).crashed) == [card]


def test_spawn_fns_worker_is_killed_at_its_time_limit(api, spawn, spawned):
    card = api.create("x", assignee="local", body=HOLD, max_runtime="1s", max_retries=1)["id"]

    assert wait_for(lambda: api.dispatch_once(spawn, assignees=["local"]).timed_out) == [card]
    assert not is_running(spawned[0].pid)


def test_spawn_fn_may_do_the_work_itself(api):
    def do_it(task, workspace, board):
        api.complete(task.id, f"on {board}", expected_run_id=task.current_run_id)

    card = api.create("x", assignee="local")["id"]
    for _ in range(2):
        assert api.dispatch_once(do_it, assignees=["local"]).problems == []

    assert [(run["outcome"], run["summary"]) for run in api.show(card)["runs"]] == [("completed", "on default")]


def test_spawn_fn_that_raises_is_a_failed_start(api):
    card = api.create("x", assignee="local")["id"]
    api.dispatch_once(lambda task, workspace, board: 1 / 0, assignees=["local"])

    (run,) = api.show(card)["runs"]
    assert (run["outcome"], "ZeroDivisionError" in run["error"]) == ("spawn_failed", True)


def test_spawn_fn_takes_no_container_lane_unless_told(kanban, api, spawn, spawned):
    kanban.configure(boxed=SH)
    boxed = api.create("x", assignee="boxed", body="true")["id"]
    with pytest.raises(KanbanError, match="no lane to start"):
        api.dispatch_once(spawn)

    kanban.configure(boxed=SH, local=LANES["process"])
    api.create("x", assignee="local", body="true # on the host")
    api.dispatch_once(spawn)
    assert [process.args[-1] for process in spawned] == ["true # on the host"]
    assert kanban.runs(boxed)[0].container_id


def test_the_api_moves_cards_as_the_cli_does(operator, api):
    first, second = (api.create(title, assignee="Local")["id"] for title in "ab")
    api.link(first, second)
    api.comment(first, "hello")
    api.block(first, "wait")
    with pytest.raises(KanbanError, match="no longer holds"):
        api.complete(first, expected_run_id=99)
    api.unblock(first)
    api.complete(first, "done", {"n": 1})

    assert api.list(assignee="local") == operator.json("list")
    assert [card["id"] for card in api.list(status="ready")] == [second]
    assert api.show(first).items() <= operator.json("show", first).items()


def test_spawn_fn_takes_a_lanes_workers_and_leaves_it_its_check_and_reviewer(operator, repo):
    keys = {"repo": str(repo.path), "check": "test -e new", "reviewer": "human"}
    operator.configure(local={"runtime": "process", "command": "false", **keys})
    card, spawned = operator.add(lane="local"), []

    def work(task, workspace, board):
        spawned.append(task.id)
        subprocess.run(["sh", "-c", f"touch new; {verdict()}"], cwd=workspace, env=task.env, check=True)

    with Kanban(operator.home) as kanban:
        wait_for(lambda: kanban.dispatch_once(work) and operator.whole(card).awaiting_review)
    assert (spawned, operator.outcomes(card)) == ([card], ["completed", "passed"])


def test_the_api_makes_no_board_in_a_mistyped_home(tmp_path):
    with pytest.raises(KanbanError, match="there is no board"):
        Kanban(tmp_path / "hoem")
