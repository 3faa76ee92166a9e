"""Both dispatchers at work on one board."""

import json

import pytest

from tests.support.hermes import PROFILE, Hermes
from tests.support.operator import HOLD, SH, Operator
from tests.support.waiting import wait_for

FINISH = 'hermes kanban complete "$HERMES_KANBAN_TASK" --summary '


def wait_for_passes(hermes, count=2):
    wanted = len(hermes.ask("passes")) + count
    wait_for(lambda: len(hermes.ask("passes")) >= wanted)


@pytest.mark.parametrize("maker", ["hermes", "us"])
def test_our_container_runs_a_card_that_hermes_made_and_hermes_shows_the_result(kanban, hermes):
    kanban.configure()
    kanban.serve()
    verdict = json.dumps({"outcome": "complete", "summary": "counted 42", "metadata": {"n": 42}})
    body = f"echo \"working in $PWD\"; echo '{verdict}' > $KANBAN_RESULT"
    card = json.loads(hermes.typed("create", "count", "--assignee", "sh", "--body", body, "--json"))["id"]
    kanban.wait_status(card, "done")

    shown = json.loads(hermes.typed("show", card, "--json"))
    assert (shown["task"]["status"], shown["latest_summary"]) == ("done", "counted 42")
    [run] = json.loads(hermes.typed("runs", card, "--json"))
    assert (run["profile"], run["outcome"], run["metadata"]) == ("sh", "completed", {"n": 42})
    assert f"working in /workspaces/{card}" in hermes.typed("log", card)
    for verb in ("show", "runs"):
        assert "counted 42" in hermes.run(verb, card).stdout


def test_a_chain_that_alternates_finishes_and_each_dispatcher_takes_only_its_own(kanban, hermes):
    kanban.configure()
    kanban.serve()
    hermes.ask("keep_dispatching")
    # Each link adds its own letter to the longest word that its parent handed over.
    word = "$({} | grep -o 'relay-[a-z][a-z]*' | sort | tail -n 1)"
    in_container = f"""printf '{{"outcome": "complete", "summary": "%sc"}}' {word.format("cat $KANBAN_CONTEXT")} > $KANBAN_RESULT"""
    on_host = FINISH + word.format('hermes kanban context "$HERMES_KANBAN_TASK"') + "h"
    first = hermes.create("--assignee", "sh", "--body", HOLD + in_container, title="relay-x")
    second = kanban.add(on_host, PROFILE, parents=[first])
    third = kanban.add(in_container, parents=[second])
    fourth = hermes.create("--assignee", PROFILE, "--body", on_host, "--parent", third)
    kanban.wait_holding(first)
    wait_for_passes(hermes)
    kanban.release(first)
    kanban.wait_status(fourth, "done")
    wait_for_passes(hermes)

    chain = [first, second, third, fourth]
    assert [[run.summary for run in kanban.runs(card)] for card in chain] == [
        ["relay-xc"],
        ["relay-xch"],
        ["relay-xchc"],
        ["relay-xchch"],
    ]
    assert [bool(kanban.runs(card)[0].container_id) for card in chain] == [True, False, True, False]
    passes = hermes.ask("passes")
    assert [spawned[0] for result in passes for spawned in result["spawned"]] == [second, fourth]
    assert not any(result[key] for result in passes for key in ("reclaimed", "crashed", "stale", "timed_out"))


def test_hermes_passes_over_our_ready_cards(kanban, hermes):
    kanban.configure()
    card = hermes.create("--assignee", "sh", "--body", "true")
    result = hermes.ask("dispatch")
    assert (result["spawned"], result["skipped_nonspawnable"]) == ([], [card])

    kanban.drain()
    assert kanban.outcomes(card) == ["completed"]


def test_we_leave_its_cards_and_claims_alone_and_do_not_wait_for_them(kanban, hermes):
    kanban.configure()
    working = hermes.create("--assignee", PROFILE, "--body", HOLD)
    hermes.ask("dispatch")
    expired = hermes.create("--assignee", "sh")
    hermes.run("claim", expired)
    hermes.ask("sql", "UPDATE tasks SET claim_expires = 1 WHERE id = ?", expired)
    theirs = [working, expired, hermes.create("--assignee", PROFILE), hermes.create("--assignee", "default")]

    def record():
        return [hermes.ask("call", name, card) for card in theirs for name in ("get_task", "list_runs", "list_events")]

    before, mine, stray = record(), kanban.add(), kanban.add(lane="nobody")
    kanban.drain()
    kanban.run("dispatch")
    kanban.run("gc", "--workspace-retention-days", 0, "--event-retention-days", 0)

    assert record() == before
    assert (kanban.workspace(working) / "holding").exists()
    assert kanban.card(mine).status == "done"
    assert kanban.kinds(stray) == ["created", "skipped_nonspawnable"]
    assert [kanban.json("why", card)["code"] for card in theirs[1:3]] == ["claimed_elsewhere", "hermes_profile"]


def test_a_container_is_stopped_when_hermes_takes_its_card_away(kanban, hermes):
    kanban.configure()
    kanban.serve()
    cards = blocked, reassigned, archived, completed, deleted, bystander = [kanban.add(HOLD) for _ in range(6)]
    containers = {card: kanban.wait_holding(card).handle for card in cards}

    for card, take_away in {
        blocked: lambda: hermes.run("block", blocked, "wait"),
        reassigned: lambda: hermes.run("reassign", reassigned, PROFILE, "--reclaim"),
        archived: lambda: hermes.run("archive", archived),
        completed: lambda: hermes.run("complete", completed),
        deleted: lambda: hermes.ask("call", "delete_task", deleted),
    }.items():
        take_away()
        del containers[card]
        wait_for(lambda: {found["Id"] for found in kanban.containers()} == set(containers.values()), kanban.said)
    kanban.release(bystander)
    kanban.wait_status(bystander, "done")

    states = {card["id"]: (card["status"], card["assignee"]) for card in hermes.json("list", "--archived")}
    assert states == {
        blocked: ("blocked", "sh"),
        reassigned: ("ready", PROFILE),
        archived: ("archived", "sh"),
        completed: ("done", "sh"),
        bystander: ("done", "sh"),
    }
    assert [kanban.outcomes(card) for card in cards[:3]] == [["blocked"], ["reclaimed"], ["reclaimed"]]
    assert [kanban.card(card).consecutive_failures for card in cards[:3]] == [0, 0, 0]
    assert hermes.ask("call", "list_events", deleted) == []


@pytest.mark.parametrize("name", [PROFILE, "default"])
def test_a_lane_named_like_a_profile_is_refused(operator, name):
    operator.configure(**{name: SH})
    card = operator.add(lane=name)

    assert f"[lanes.{name}-box]" in operator.refused("serve", "--until-idle")
    assert operator.kinds(card) == ["created"]


def test_a_profile_made_while_we_serve_stops_the_lane_of_that_name(kanban, hermes):
    kanban.configure()
    kanban.serve()
    hermes.add_profile("sh")
    card = hermes.create("--assignee", "sh", "--body", "true")

    wait_for(lambda: "[lanes.sh-box]" in kanban.said(), kanban.said)
    assert kanban.runs(card) == []


def test_the_traces_of_a_hermes_worker_do_not_make_our_own_home_a_hermes_home(tmp_path):
    with Operator(tmp_path / "ours") as operator:
        operator.configure(default={"runtime": "process", "command": ["true"]})
        card = operator.add(lane="default")
        with Hermes(tmp_path / "theirs", HERMES_KANBAN_DB=str(operator.paths.database)) as worker:
            worker.typed("comment", card, "hello")
        assert [found["task_id"] for found in operator.json("dispatch", "--dry-run")["spawned"]] == [card]


def test_a_home_where_hermes_has_only_made_a_board_has_the_default_profile(tmp_path):
    with Hermes(tmp_path / "home") as hermes:
        hermes.typed("init")
        card = hermes.create("--assignee", "default")
        assert hermes.ask("dispatch", dry_run=True)["spawned"][0][0] == card
        with Operator(hermes.home) as operator:
            operator.configure(default=SH)
            assert "[lanes.default-box]" in operator.refused("dispatch", "--dry-run")


@pytest.mark.parametrize("hermes_home", ["root", f"root/profiles/{PROFILE}"])
def test_profiles_are_found_when_hermes_keeps_its_boards_elsewhere(tmp_path, hermes_home):
    (tmp_path / "root" / "profiles" / PROFILE).mkdir(parents=True)
    env = {"HERMES_HOME": str(tmp_path / hermes_home), "HERMES_KANBAN_HOME": str(tmp_path / "boards")}
    with Hermes(tmp_path / "root", **env) as hermes:
        card = hermes.create("--assignee", PROFILE)
        assert hermes.ask("dispatch", dry_run=True)["spawned"][0][0] == card
        with Operator(tmp_path / "boards") as operator:
            operator.env.update(env)
            operator.configure(**{PROFILE: SH})
            assert f"[lanes.{PROFILE}-box]" in operator.refused("dispatch", "--dry-run")
