"""Workers that make cards."""

import pytest

from kanban_docker.board import lifecycle
from tests.support.lanes import LANES, call, listen
from tests.support.operator import SCRIPT, SH
from tests.support.repos import APPROVE, reviewer
from tests.support.waiting import wait_for

PLANNER = {**SCRIPT, "role": "orchestrator"}
PULL = LANES["pull"]


@pytest.fixture
def claim(operator, tmp_path):
    """Serve some lanes, and return a function that claims a card and gives a way to call as its run."""
    operator.env["DOCKER_HOST"] = f"unix://{tmp_path}/none.sock"  # The cards that are made need not run.

    def serve(dispatcher=None, **lanes):
        operator.configure(dispatcher, **lanes)
        url, token = listen(operator)[1], operator.json("token", "create", "planner")["token"]

        def next_run():
            run_token = call(url, token, "claims?wait=30").json()["token"]
            return lambda path, **body: call(url, run_token, path, body or None, method="POST" if body else "GET")

        return next_run

    return serve


def test_a_goal_is_split_into_a_graph_that_then_runs(kanban):
    kanban.configure(
        planner={**PLANNER, "may_assign": ["sh"]}, sh={**SH, "description": "Runs scripts"}, local=LANES["process"]
    )
    plan = """
        kanban lanes
        left=$(kanban create left --assignee sh --parent $HERMES_KANBAN_TASK --body 'echo part=20')
        right=$(kanban create right --assignee sh --parent $HERMES_KANBAN_TASK --body 'echo part=22')
        sum=$(kanban create sum --assignee sh --parent $left --body 'echo $(($(sed -n "s/^part=\\(.*\\)/\\1+/p" $KANBAN_CONTEXT) 0))')
        kanban link $right $sum
        touch own-work || echo cannot work
        kanban create x --assignee local || true
        kanban create x --assignee sh --workspace dir:/srv/work || true
        kanban complete --summary $sum
    """
    goal = kanban.add(plan, "planner", tenant="acme")
    kanban.drain()

    made = kanban.json("list")
    assert [(card["status"], card["tenant"]) for card in made] == [("done", "acme")] * 4, kanban.describe(goal)
    assert {card["created_by"] for card in made[1:]} == {"planner"}
    assert kanban.runs(kanban.runs(goal)[0].summary)[0].summary == "42"
    for said in (
        "sh\tRuns scripts",
        "Read-only file system",
        "may not assign cards to 'local'",
        "cannot name a host path",
    ):
        assert said in kanban.log(goal)


def test_by_default_only_container_lanes_that_reach_no_further_may_be_used(operator, claim):
    further = {
        "keyed": {**SH, "secrets": ["KEY"]},
        "online": {**SH, "network": "host"},
        "local": LANES["process"],
        "deputy": {**SH, "may_assign": ["local"]},
    }
    operator.add(lane="planner")
    ask = claim(planner={**PULL, "role": "orchestrator"}, plain=SH, **further)()

    assert [lane["name"] for lane in ask("lanes").json()["lanes"]] == ["plain"]
    assert {ask("cards", title="x", assignee=name).status_code for name in further} == {403}
    assert "Did you mean 'plain'?" in ask("cards", title="x", assignee="plian").json()["error"]
    assert ask("cards", title="x", assignee="Plain").status_code == 200


def test_count_and_depth_are_bounded(operator, claim):
    operator.add(lane="planner")
    next_run = claim({"max_cards_per_run": 2, "max_depth": 2}, planner={**PULL, "may_assign": ["planner"]})
    root = next_run()
    first = root("cards", title="a", assignee="planner", idempotency_key="a").json()
    assert root("cards", title="b", assignee="planner", priority=-1).status_code == 200
    assert "max_cards_per_run" in root("cards", title="c", assignee="planner").json()["error"]
    assert root("cards", title="a", assignee="planner", idempotency_key="a").json() == first

    assert next_run()("cards", title="grandchild", assignee="planner").status_code == 200
    assert "max_depth" in next_run()("cards", title="too deep", assignee="planner").json()["error"]
    assert len(operator.json("list")) == 4


def test_only_a_workers_own_cards_can_be_linked(operator, claim):
    own, stranger = operator.add(lane="planner"), operator.add(lane=None)
    ask = claim(planner={**PULL, "may_assign": ["planner"]})()
    made = ask("cards", title="x", assignee="planner", parents=[own]).json()["id"]

    assert ask("cards", title="x", assignee="planner", parents=[stranger]).status_code == 403
    assert ask("links", parent=made, child=stranger).status_code == 403
    assert "cycle" in ask("links", parent=made, child=own).json()["error"]
    assert (operator.whole(stranger).parents, operator.whole(stranger).children) == ([], [])


def test_a_workers_card_cannot_outlast_an_agent_lanes_default_time_limit(operator, claim):
    operator.add(lane="planner")
    ask = claim(planner={**PULL, "may_assign": ["coder"]}, coder={"agent": "codex"})()
    made = ask("cards", title="x", assignee="coder", max_runtime_seconds=10**9).json()["id"]

    assert operator.card(made).max_runtime_seconds == 3600


PLAN = """
    kanban create first --assignee sh --body 'echo FIRST-STEP'
    kanban create second --assignee sh --parent $HERMES_KANBAN_TASK --stack --body true
"""


def made_by(kanban, goal):
    return {card["id"]: card["status"] for card in kanban.json("show", goal)["made"]}


def test_a_reviewed_plan_runs_only_once_it_is_approved(kanban):
    reader = reviewer(f"grep -A9 'has made' $KANBAN_CONTEXT | grep -q FIRST-STEP && {APPROVE}")
    kanban.configure(planner={**PLANNER, "reviewer": ["reader", "human"]}, reader=reader, sh=SH)
    goal = kanban.add(PLAN, "planner")
    kanban.drain()
    first_plan = made_by(kanban, goal)
    assert list(first_plan.values()) == ["todo"] * 2
    assert kanban.outcomes(goal) == ["completed", "approved"]
    assert all(card in kanban.run("show", goal).stdout for card in first_plan)

    kanban.run("review", "request-changes", goal, "think again")
    kanban.drain()
    assert [(kanban.card(card).status, kanban.runs(card)) for card in first_plan] == [("archived", [])] * 2
    assert list(made_by(kanban, goal).values()) == ["todo"] * 2

    kanban.run("review", "approve", goal)
    kanban.drain()
    assert list(made_by(kanban, goal).values()) == ["done"] * 2


@pytest.mark.parametrize("is_by_another_program", [False, True])
def test_archiving_a_plan_does_not_release_its_cards(kanban, is_by_another_program):
    kanban.configure(planner={**PLANNER, "reviewer": "human"}, sh=SH)
    goal = kanban.add(PLAN, "planner")
    kanban.drain()
    if is_by_another_program:
        lifecycle.archive(kanban.board, goal)
    else:
        kanban.run("archive", goal)
    kanban.drain()
    first, second = made_by(kanban, goal)
    assert made_by(kanban, goal) == {first: "blocked", second: "blocked"}

    kanban.run("unblock", first)
    kanban.drain()
    assert made_by(kanban, goal) == {first: "done", second: "blocked"}


def test_a_plan_that_is_dropped_or_only_marked_done_starts_no_card(operator, claim):
    goal = operator.add(lane="planner")
    planner = {**PULL, "role": "orchestrator", "reviewer": "human", "may_assign": ["local"]}
    next_run = claim(planner=planner, local=LANES["process"])

    def plan():
        ask = next_run()
        made = ask("cards", title="x", assignee="local", body="true").json()["id"]
        ask("verdict", outcome="complete", summary="planned").raise_for_status()
        wait_for(lambda: operator.card(goal).status == "blocked")
        return made

    first = plan()
    operator.run("rerun", goal, "--fresh")
    assert operator.card(first).status == "archived"

    second = plan()
    lifecycle.complete(operator.board, goal)
    wait_for(lambda: operator.card(second).status not in ("todo", "ready"))
    assert (operator.card(second).status, operator.runs(second)) == ("blocked", [])
