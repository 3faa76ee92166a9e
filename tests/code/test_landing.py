"""`land` and `pr`, and crashes on the way there."""

import subprocess

import pytest

from tests.support.operator import HOLD, SH
from tests.support.repos import Repo, reviewer, steps, thread
from tests.support.waiting import wait_for

RESOLVE = "if ! git merge -q main; then echo merged > app.txt; exit; fi\n"


def test_a_conflict_goes_back_to_the_lane_and_lands_once_it_is_resolved(kanban, repo):
    kanban.configure(coder=repo.lane(check="! grep '<<<' app.txt"))
    first, second = kanban.add("echo A > app.txt", "coder"), kanban.add(RESOLVE + "echo B > app.txt", "coder")
    kanban.drain()

    assert "conflicts with main in app.txt" in kanban.refused("land", first, second)
    assert (repo.show("main", "app.txt"), kanban.card(second).status) == ("A", "ready")
    assert "conflicts with main in app.txt" in thread(kanban, second)
    kanban.drain()
    kanban.run("land", second)
    assert (repo.path / "app.txt").read_text() == "merged\n"
    assert repo.git("status", "--porcelain") == ""


def test_the_branch_moves_only_after_the_merged_result_passes(kanban, repo):
    kanban.configure(coder=repo.lane(check="test ! -e a -o ! -e b || { echo a and b cl''ash; exit 1; }"))
    first, second = kanban.add("touch a", "coder"), kanban.add("touch b", "coder")
    kanban.drain()
    kanban.run("land", first)
    main = repo.tip("main")

    assert "a and b clash" in kanban.refused("land", second)
    assert (repo.tip("main"), kanban.card(second).status) == (main, "ready")
    assert steps(kanban, second)[-1] == "land failed"
    assert "a and b clash" in thread(kanban, second)


@pytest.mark.parametrize("path", ["app.txt", "new.txt", "ignored.tmp"])
def test_uncommitted_files_are_never_overwritten(kanban, repo, path):
    repo.git("config", "merge.autoStash", "true")
    kanban.configure(coder=repo.lane())
    card = kanban.add(f"echo worker > {path}; git add --force {path}", "coder")
    kanban.drain()
    (repo.path / path).write_text("mine\n")
    (repo.path / "unrelated").write_text("also mine\n")
    main = repo.tip("main")

    assert path in kanban.refused("land", card)
    assert ((repo.path / path).read_text(), repo.tip("main"), kanban.card(card).status) == ("mine\n", main, "done")
    (repo.path / path).unlink()
    repo.git("checkout", "--", "app.txt")
    kanban.run("land", card)
    assert [(repo.path / name).read_text() for name in (path, "unrelated")] == ["worker\n", "also mine\n"]


def test_a_base_that_is_not_checked_out_lands_without_touching_the_checkout(kanban, repo):
    kanban.configure(coder=repo.lane())
    card = kanban.add("touch new", "coder")
    kanban.drain()
    repo.commit({"meanwhile": "x\n"})
    repo.git("checkout", "-q", "-b", "elsewhere")
    kanban.run("land", card)

    assert {"new", "meanwhile"} <= set(repo.files("main"))
    assert not (repo.path / "new").exists()
    assert kanban.json("show", card)["work"]["landed"] == repo.tip("main")


def test_a_child_cannot_carry_its_parents_unapproved_commits_in(kanban, repo):
    kanban.configure(strict=repo.lane(reviewer="human"), lax=repo.lane())
    parent = kanban.add("touch risky", "strict")
    child = kanban.add("touch harmless", "lax", parents=[parent])
    kanban.drain()
    kanban.run("complete", parent)
    kanban.drain()

    assert f"builds on commits of {parent}" in kanban.refused("land", child)
    kanban.run("review", "approve", parent)
    kanban.run("land", child)
    assert kanban.json("review", "list") == []


@pytest.mark.parametrize(
    "call", ["create.*helper", "helper/wait", "DELETE.*helper", "-2/json", "create.*-3$", "-3/logs"]
)
def test_a_kill_while_saving_checking_or_reviewing_loses_nothing(kanban, faults, repo, call):
    faults.rule(call, "hang")
    kanban.configure(coder=repo.lane(check="test -e loose", reviewer="critic"), critic=reviewer())
    card = kanban.add("echo two >> app.txt; git commit -qam two; touch loose", "coder")
    server = kanban.serve()
    wait_for(lambda: faults.count(call))
    kanban.kill(server)
    faults.clear()
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check passed", "review approved"]
    assert repo.git("rev-list", "--count", f"main..kanban/{card}") == "2"
    assert (kanban.card(card).status, kanban.containers()) == ("done", [])


@pytest.mark.parametrize("victim", ["serve", "land"])
def test_a_kill_while_landing_lands_once(kanban, faults, repo, victim):
    kanban.configure(coder=repo.lane(check="true"))
    card = kanban.add("touch new", "coder")
    kanban.drain()
    repo.commit({"meanwhile": "x\n"})
    collecting = "-3/logs.*follow=0"  # A slow run is also followed, and holding that call would not stop it.
    faults.rule(collecting, "hang", times=1)
    server = kanban.serve() if victim == "serve" else None
    landing = kanban.start("land", card, stdout=subprocess.DEVNULL)
    wait_for(lambda: faults.count(collecting))
    assert "new" not in repo.files("main")
    (server or landing).kill()

    assert landing.wait(60) == (0 if server else -9)
    kanban.run("land", card)
    assert repo.git("log", "--format=%s").split("\n") == ["a card", "by the operator", "by the operator"]
    assert (steps(kanban, card)[2:], kanban.kinds(card).count("landed")) == (["land passed"], 1)


@pytest.mark.parametrize("route", ["through a card that changed nothing", "after unlink"])
def test_unapproved_commits_cannot_ride_in_by_a_longer_way(kanban, repo, route):
    kanban.configure(strict=repo.lane(reviewer="human"), lax=repo.lane())
    parent = kanban.add("touch risky", "strict")
    middle = parent if route == "after unlink" else kanban.add("true", "lax", parents=[parent])
    child = kanban.add("touch harmless", "lax", parents=[middle])
    kanban.drain()
    kanban.run("complete", parent)
    kanban.drain()
    kanban.run("unlink", middle, child)

    assert f"builds on commits of {parent}" in kanban.refused("land", child)


def test_a_check_that_has_changed_is_run_again(kanban, repo):
    kanban.configure(coder=repo.lane(check="true"))
    card = kanban.add("touch new", "coder")
    kanban.drain()
    kanban.configure(coder=repo.lane(check="false"))

    assert "its check failed" in kanban.refused("land", card)


def test_the_base_is_the_branch_that_the_card_was_made_on(kanban, repo):
    kanban.configure()
    card = kanban.json(
        "create", "x", "--assignee", "py", "--workspace", f"worktree:{repo.path}", "--body", "touch new"
    )["id"]
    repo.git("checkout", "-q", "-b", "elsewhere")
    kanban.drain()

    assert "has landed on main" in kanban.run("land", card).stdout


def test_a_base_that_was_only_rebased_still_takes_a_card(kanban, repo):
    first, second = repo.tip("main"), repo.commit({"second": "x\n"})
    kanban.configure(coder=repo.lane())
    card = kanban.add("touch new", "coder")
    kanban.drain()
    repo.git("reset", "-q", "--hard", first)
    repo.commit({"upstream": "x\n"})
    repo.git("cherry-pick", second)
    kanban.run("land", card)

    assert {"new", "second", "upstream"} < set(repo.files("main"))


def test_a_parent_that_changed_nothing_does_not_pass_on_its_own_base(kanban, repo):
    repo.git("switch", "-qc", "wip")
    repo.commit({"wip": "x\n"})
    kanban.configure(coder=repo.lane())
    parent = kanban.add("true", "coder")
    kanban.drain()
    repo.git("switch", "-q", "main")
    child = kanban.add("touch new", "coder", parents=[parent])
    kanban.drain()
    kanban.run("land", child)

    assert repo.files("main") == [".gitignore", "app.txt", "new"]


def test_a_parent_whose_repository_is_gone_holds_up_no_child_elsewhere(kanban, repo, tmp_path):
    other = Repo(tmp_path / "other", {"file": "x\n"})
    kanban.configure(coder=repo.lane(), other=other.lane())
    parent = kanban.add("touch new", "other")
    kanban.drain()
    other.path.rename(tmp_path / "moved")
    child = kanban.add("touch new", "coder", parents=[parent])
    kanban.drain()

    assert kanban.outcomes(child) == ["completed"]


def test_a_secret_that_only_workers_need_does_not_stop_a_landing(kanban, repo):
    kanban.env["KEY"] = "hunter2-made-up"
    lanes = {"coder": repo.lane(check="true", secrets=["KEY"]), "sh": SH}
    kanban.configure({"max_running": 1}, **lanes)
    card = kanban.add("touch new", "coder")
    kanban.drain()
    repo.commit({"meanwhile": "x\n"})
    del kanban.env["KEY"]
    kanban.serve()
    kanban.wait_why(kanban.add(lane="coder"), "lane_problem")
    kanban.wait_holding(slot := kanban.add(HOLD))
    landing = kanban.start("land", card, stdout=subprocess.DEVNULL)
    kanban.wait_why(card, "queued")
    kanban.release(slot)

    assert landing.wait(60) == 0


def test_a_card_follows_its_lanes_base_once_its_own_is_renamed(kanban, repo):
    kanban.configure(coder=repo.lane())
    card = kanban.add("touch new", "coder")
    kanban.drain()
    repo.git("branch", "-m", "main", "trunk")
    assert "set the lane's base" in kanban.refused("land", card)

    kanban.configure(coder=repo.lane(base="trunk"))
    kanban.run("land", card)
    assert "new" in repo.files("trunk")
