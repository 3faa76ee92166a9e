"""A card's stage is stored in one place, and every command tells the same story of it."""

import signal
import subprocess
from contextlib import nullcontext

import pytest

from kanban_docker.board import claims, events
from kanban_docker.errors import Conflict
from kanban_docker.lanes import loader
from kanban_docker.operations import landing as landing_operations
from kanban_docker.pipeline import flow, recheck, results
from kanban_docker.workspaces.git import landing as git_landing
from tests.support.repos import steps
from tests.support.waiting import wait_for

HOST = {"runtime": "process"}


def gated_lane(repo, gate, **keys):
    """Its check waits for as long as the gate's file exists."""
    return repo.lane(check=f"while [ -e {gate} ]; do sleep 0.05; done", **HOST, **keys)


def start_landing(operator, repo, gate, card):
    gate.touch()
    repo.commit({"meanwhile": "x\n"})
    landing = operator.start("land", card, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(
        lambda: (claim := claims.active_on(operator.board, card)) and claim.handle, lambda: operator.describe(card)
    )
    return landing


def test_reclaim_during_a_landing_loses_no_approval_and_serve_takes_over_from_land(operator, repo, tmp_path):
    operator.configure(coder=gated_lane(repo, tmp_path / "gate", reviewer="human"))
    card = operator.add("touch new", "coder")
    operator.drain()
    operator.run("review", "approve", card)
    landing = start_landing(operator, repo, tmp_path / "gate", card)

    operator.refused("reclaim", card)
    assert (operator.card(card).status, operator.json("show", card)["stage"]) == ("done", "landing")
    server = operator.serve()
    (tmp_path / "gate").unlink()
    assert (landing.wait(60), server.poll()) == (0, None)
    assert steps(operator, card) == ["work completed", "check passed", "land passed"]


def test_a_paused_lane_still_lands_and_a_paused_dispatcher_says_so(operator, repo):
    operator.configure(coder=repo.lane(check="true", **HOST))
    first, second = operator.add("touch a", "coder"), operator.add("touch b", "coder")
    operator.drain()
    repo.commit({"meanwhile": "x\n"})
    operator.configure(coder=repo.lane(check="true", max_running=0, **HOST))
    server = operator.serve()
    operator.run("land", first)
    operator.kill(server)

    operator.configure({"max_running": 0}, coder=repo.lane(check="true", **HOST))
    operator.serve()
    operator.refused("land", second)
    assert operator.json("why", second)["code"] == "paused"
    operator.configure(coder=repo.lane(check="true", **HOST))
    wait_for(lambda: "b" in repo.files("main"))


def test_a_card_that_fails_only_when_it_lands_goes_back_a_bounded_number_of_times(operator, repo):
    check = "! git log -1 --format=%s | grep '^Land on'"  # Passes on every branch, and on the base
    operator.configure({"max_failed_checks": 2}, coder=repo.lane(check=check, **HOST))
    # Each run also moves the base, so that each landing has a new tree to check.
    meanwhile = "touch $HERMES_KANBAN_RUN_ID; git add .; git commit -qm meanwhile"
    card = operator.add(f"touch new; cd {repo.path}; {meanwhile}", "coder")
    operator.drain()
    assert "Land on main" in operator.refused("land", card)
    for _ in range(2):
        operator.drain()
        operator.refused("land", card)

    assert (operator.outcomes(card).count("completed"), operator.json("why", card)["code"]) == (2, "gave_up")


def test_several_cards_are_approved_at_once_and_a_note_is_still_a_note(operator):
    first, second, third = made = [operator.add(lane=None) for _ in range(3)]
    for card in made:
        operator.run("block", card, "review-required: look")
    assert "could be a card or a note" in operator.refused("review", "approve", first, third[2:6])
    operator.run("review", "approve", first, second, "looks", "fine")

    assert [operator.card(card).status for card in made] == ["done", "done", "blocked"]
    assert [each.note for card in made for each in operator.whole(card).judgements] == ["looks fine"] * 2


def test_two_humans_are_two_people(operator, repo):
    operator.configure(coder=repo.lane(reviewer=["human", "human"], **HOST))
    card = operator.add("touch new", "coder")
    operator.drain()
    operator.run("review", "approve", card, "--author", "maintainer")
    operator.refused("review", "approve", card, "--author", "Maintainer")
    operator.run("complete", card)
    operator.refused("review", "approve", card, "--author", "maintainer")
    operator.refused("land", card)

    operator.run("review", "approve", card, "--author", "owner")
    operator.run("land", card)
    assert repo.git("log", "-1", "--format=%(trailers:key=Reviewed-by,valueonly)").split() == ["maintainer", "owner"]


def test_a_commit_by_hand_shows_at_once_and_reading_writes_nothing(operator, repo):
    operator.configure(coder=repo.lane(**HOST))
    card = operator.add("touch new", "coder")
    operator.drain()
    repo.git("switch", "-q", f"kanban/{card}")
    mine = repo.commit({"mine": "x\n"})
    version = operator.board.outside_version(), events.last_id(operator.board)

    assert "awaiting review" in operator.run("list").stdout
    assert [each["id"] for each in operator.json("list", "--stage", "awaiting_review")] == [card]
    assert operator.json("list", "--stage", "accepted") == []
    assert (operator.json("why", card)["code"], operator.json("stats")["by_stage"]) == (
        "unapproved",
        {"awaiting_review": 1},
    )
    assert operator.json("show", card)["work"]["commit"] == operator.json("review", "list")[0]["work"]["commit"] == mine
    assert "+++ b/mine" in operator.run("diff", card).stdout
    assert (operator.board.outside_version(), events.last_id(operator.board)) == version


def test_cards_that_await_review_are_not_called_blocked(operator, repo):
    operator.configure(coder=repo.lane(reviewer="human", **HOST))
    made = [operator.add(f"touch {name}", "coder") for name in "ab"]
    operator.add(lane="coder", blocked=True)
    operator.drain()

    header, row = (line.split() for line in operator.run("stats").stdout.splitlines()[:2])
    assert {key: value for key, value in zip(header, row, strict=True) if value != "0"} == {
        "LANE": "coder",
        "BLOCKED": "1",
        "REVIEW": "2",
    }
    assert "it is awaiting review" in operator.refused("pr", made[0])


def test_a_stored_spec_with_a_key_that_is_no_longer_known_is_still_read(operator, repo):
    operator.configure(coder=repo.lane(reviewer="human", check="true", **HOST))
    card = operator.add("touch new", "coder")
    operator.drain()
    with operator.board.write():
        for table in ("kd_runs", "kd_submissions"):
            operator.board.execute(f"UPDATE {table} SET spec = json_set(spec, '$.retired_key', 1)")
    operator.configure(other={"runtime": "pull"})
    operator.run("review", "approve", card)
    repo.commit({"meanwhile": "x\n"})
    operator.run("land", card)

    assert steps(operator, card)[-1] == "land passed"


def test_a_recheck_keeps_a_request_for_review_and_refuses_work_that_was_not_saved(operator, repo):
    operator.configure({"max_failed_checks": 1}, coder=repo.lane(auto_land=True, **HOST))
    unsure = operator.add("touch new; kanban block 'review-required: unsure'", "coder")
    unsaved = operator.add("touch fine; git init -q inner; git -C inner commit -q --allow-empty -m x", "coder")
    operator.drain()
    repo.git("switch", "-q", f"kanban/{unsure}")
    repo.commit({"typo": "x\n"})
    repo.git("switch", "-q", "main")
    operator.run("recheck", unsure)
    operator.refused("recheck", unsaved)
    operator.drain()

    assert (operator.json("why", unsure)["code"], operator.card(unsaved).status) == ("awaiting_review", "blocked")
    assert repo.files("main") == [".gitignore", "app.txt"]


@pytest.mark.parametrize("meanwhile", ["a look at git", "a worker"])
def test_a_recheck_that_races_loses_no_approval_and_no_work(operator, repo, monkeypatch, meanwhile):
    operator.configure(coder=repo.lane(reviewer="human", **HOST))
    card = operator.add("echo x >> new", "coder")
    operator.drain()
    operator.run("review", "approve", card)
    repo.commit({"meanwhile": "x\n"})
    examine = results.examine

    def slowly(*arguments):
        if meanwhile == "a worker":
            operator.run("rerun", card)
        operator.drain()
        return examine(*arguments)

    monkeypatch.setattr(results, "examine", slowly)
    with pytest.raises(Conflict) if meanwhile == "a worker" else nullcontext():
        recheck.recheck(operator.board, loader.load(operator.home), card)

    expected = ("awaiting_review", "x\nx") if meanwhile == "a worker" else ("accepted", "x")
    assert (operator.json("show", card)["stage"], repo.show(f"kanban/{card}", "new")) == expected


def test_a_card_that_hermes_moves_while_the_base_does_has_landed(operator, repo, monkeypatch):
    operator.configure(coder=repo.lane(**HOST))
    card = operator.add("touch new", "coder")
    operator.drain()
    operator.run("land", card, "--no-wait")
    move_base = git_landing.move_base

    def slowly(*arguments):
        with operator.board.write():
            operator.board.update("tasks", {"id": card}, status="ready")
        flow.catch_up(operator.board)
        move_base(*arguments)

    monkeypatch.setattr(git_landing, "move_base", slowly)
    landing_operations.advance(operator.board, loader.load(operator.home), [card])
    assert (operator.json("show", card)["stage"], operator.card(card).status) == ("landed", "done")


def test_a_check_that_was_corrected_is_not_held_against_a_card(operator, repo):
    operator.configure({"max_failed_checks": 1}, coder=repo.lane(check="test ! -e new", auto_land=True, **HOST))
    card = operator.add("touch new", "coder")
    operator.drain()
    operator.configure({"max_failed_checks": 1}, coder=repo.lane(check="true", auto_land=True, **HOST))
    operator.run("unblock", card)
    operator.drain()

    assert (operator.outcomes(card).count("completed"), "new" in repo.files("main")) == (2, True)


def test_work_that_was_taken_off_the_base_reaches_no_child(operator, repo):
    operator.configure(coder=repo.lane(**HOST))
    parent, reopened = operator.add("touch creds.env", "coder"), operator.add("touch other", "coder")
    operator.drain()
    operator.run("land", parent, reopened)
    child = operator.add("touch child", "coder", parents=[parent])
    operator.drain()
    with operator.board.write():
        operator.board.update("tasks", {"id": reopened}, status="scheduled")
    repo.git("reset", "-q", "--hard", "HEAD~2")
    operator.run("land", child)
    later = operator.add("test ! -e creds.env", "coder", parents=[parent])
    operator.drain()

    assert repo.files("main") == [".gitignore", "app.txt", "child"]
    assert (operator.card(later).status, operator.json("show", reopened)["stage"]) == ("blocked", "superseded")


@pytest.mark.parametrize("verb", [["rerun", "--fresh"], ["archive"]])
def test_a_stacked_card_does_not_land_past_a_parent_that_was_dropped(operator, repo, verb):
    operator.configure(coder=repo.lane(reviewer="human", **HOST))
    parent = operator.add("touch parent", "coder")
    options = ["--assignee", "coder", "--body", "touch child", "--parent", parent, "--stack"]
    child = operator.json("create", "x", *options)["id"]
    operator.drain()
    operator.run("review", "approve", child, *([parent] if verb == ["archive"] else []))
    operator.run(*verb, parent)

    operator.refused("land", "--all")
    assert repo.files("main") == [".gitignore", "app.txt"]


def test_an_edited_summary_is_the_text_of_the_commit(operator, repo):
    operator.configure(coder=repo.lane(**HOST))
    card = operator.add("touch new; echo first", "coder")
    operator.drain()
    operator.run("edit", card, "--summary", "second")
    operator.run("land", card)

    assert repo.git("log", "-1", "--format=%b").startswith("second\n")


def test_ctrl_c_takes_a_card_out_of_the_queue_and_land_names_all_that_landed(operator, repo, tmp_path):
    operator.configure(coder=gated_lane(repo, tmp_path / "gate"))
    stopped, queued, named = (operator.add(f"touch {name}", "coder") for name in "abc")
    operator.drain()
    landing = start_landing(operator, repo, tmp_path / "gate", stopped)
    landing.send_signal(signal.SIGINT)
    assert landing.wait(60) == 130
    (tmp_path / "gate").unlink()
    operator.run("land", queued, "--no-wait")

    assert {line.split()[0] for line in operator.run("land", named).stdout.splitlines()} == {queued, named}
    assert (operator.json("show", stopped)["stage"], "a" in repo.files("main")) == ("accepted", False)


def test_an_uncommitted_file_holds_up_only_the_card_that_touches_it(operator, repo):
    operator.configure(coder=repo.lane(**HOST))
    made = [operator.add(body, "coder") for body in ("touch a", "echo two >> app.txt", "touch b")]
    operator.drain()
    (repo.path / "app.txt").write_text("mine\n")
    operator.refused("land", "--all")

    assert [operator.json("show", card)["stage"] for card in made] == ["landed", "accepted", "landed"]
    assert (repo.path / "app.txt").read_text() == "mine\n"


def test_merging_the_top_of_a_stack_by_hand_lands_its_parent_too(operator, repo):
    operator.configure(coder=repo.lane(reviewer="human", **HOST))
    parent = operator.add("echo first > notes", "coder")
    options = ["--assignee", "coder", "--body", "echo second > notes", "--parent", parent, "--stack"]
    child = operator.json("create", "x", *options)["id"]
    operator.drain()
    operator.run("review", "approve", child, "--commit", "", status=1)
    operator.run("review", "approve", child)
    assert operator.json("why", child)["code"] == "awaiting_parent"
    repo.git("merge", "-q", "--squash", f"kanban/{child}")
    repo.git("commit", "-qm", "mine")

    assert [card["stage"] for card in operator.json("list")] == ["landed"] * 2
