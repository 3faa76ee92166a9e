"""What lands is what was reviewed, whatever people do to their repository meanwhile."""

import os
import subprocess

import pytest

from tests.support.operator import HOLD
from tests.support.repos import APPROVE, Repo, reviewer, steps, thread

ALL_OBJECTS = "git cat-file --batch-all-objects --batch"


def stage(kanban, card):
    [listed] = [each["stage"] for each in kanban.json("list") if each["id"] == card]
    return listed


@pytest.mark.parametrize("land", ["squash", "merge"])
def test_a_file_that_was_removed_after_a_rebase_does_not_come_back(kanban, repo, land):
    first, unpushed = repo.tip("main"), repo.commit({"creds.env": "made up\n"})
    kanban.configure(coder=repo.lane(land=land))
    card = kanban.add("echo b > b.txt; git add .; git commit -qm 'Add b'", "coder")
    kanban.drain()
    repo.git("reset", "-q", "--hard", first)
    repo.commit({"upstream": "x\n"})
    repo.git("cherry-pick", unpushed)
    repo.git("rm", "-q", "creds.env")
    before = repo.commit({})
    kanban.run("land", card)

    assert repo.git("diff", "--name-status", before, "main") == "A\tb.txt"
    added = repo.git("log", "--format=%s", f"{before}..main").split("\n")
    assert added == {"squash": ["a card"], "merge": ["a card", "Add b"]}[land]


def test_a_key_that_was_amended_out_of_a_landed_card_stays_out(kanban, repo):
    kanban.configure(coder=repo.lane(check=f"! {ALL_OBJECTS} | grep -a 'made-up-ke[y]' || test ! -e child"))
    parent = kanban.add("echo feature > feature; echo made-up-key > key", "coder")
    kanban.drain()
    kanban.run("land", parent)
    repo.git("rm", "-q", "key")
    repo.git("commit", "-q", "--amend", "-m", "Add the feature")
    child = kanban.add(
        f"test ! -e key; if {ALL_OBJECTS} | grep -a 'made-up-ke[y]'; then exit 1; fi; cp feature child",
        "coder",
        parents=[parent],
    )
    kanban.drain()
    kanban.run("land", child)

    assert repo.files("main") == [".gitignore", "app.txt", "child", "feature"]
    assert steps(kanban, child) == ["work completed", "check passed"]
    assert kanban.json("show", parent)["work"]["landed"] == repo.tip("main~")


def test_a_card_lands_on_a_base_that_was_squashed_by_hand(kanban, repo):
    repo.commit({"second": "x\n"})
    kanban.configure(coder=repo.lane())
    card = kanban.add("echo two >> app.txt", "coder")
    kanban.drain()
    repo.git("reset", "-q", "--hard", repo.git("commit-tree", "-m", "all of it", "HEAD^{tree}"))
    kanban.run("land", card)

    assert (repo.git("log", "--format=%s"), repo.show("main", "app.txt")) == ("a card\nall of it", "one\ntwo")


def test_a_change_merged_by_hand_has_landed_and_an_undone_landing_has_not(kanban, repo):
    kanban.configure(coder=repo.lane(), strict=repo.lane(reviewer="human"))
    by_hand, unreviewed = kanban.add("echo a > a", "coder"), kanban.add("echo u > u", "strict")
    undone, reverted = kanban.add("echo b > b", "coder"), kanban.add("echo c > c", "coder")
    kanban.drain()
    for card in (by_hand, unreviewed):
        repo.git("merge", "-q", "--squash", f"kanban/{card}")
        repo.git("commit", "-qm", "mine")
    assert [stage(kanban, card) for card in (by_hand, unreviewed)] == ["landed"] * 2
    kanban.run("land", reverted, undone)
    assert kanban.card(unreviewed).status == "done"
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.git("revert", "--no-edit", "HEAD")

    assert [stage(kanban, card) for card in (by_hand, undone, reverted)] == ["landed", "accepted", "accepted"]
    kanban.run("land", "--all")
    assert repo.files("main") == [".gitignore", "a", "app.txt", "u"]
    kanban.run("land", undone)
    assert (repo.show("main", "b"), stage(kanban, undone)) == ("b", "landed")


def test_a_save_holds_all_that_was_changed_and_nothing_that_the_user_ignores(kanban, repo, tmp_path):
    repo.commit({"app.conf": "old\n", "app.conf.new": "new\n"})
    (tmp_path / "ignore").write_text("__pycache__/\n")
    repo.git("config", "core.excludesFile", tmp_path / "ignore")
    kanban.configure(coder=repo.lane())
    card = kanban.add(
        "sleep 2; git status; mv app.conf.new app.conf; mkdir __pycache__; touch __pycache__/a.pyc", "coder"
    )
    kanban.drain()
    kanban.run("land", card)

    assert (repo.files("main"), repo.show("main", "app.conf")) == ([".gitignore", "app.conf", "app.txt"], "new")


@pytest.mark.parametrize("base", ["moved", "rewritten"])
def test_a_conflict_that_is_not_resolved_goes_back_and_never_lands(kanban, repo, base):
    kanban.configure(coder=repo.lane())
    body = """
        if grep -q 'are unresolve[d]' $KANBAN_CONTEXT; then echo both > app.txt
        elif grep -q 'conflicts wit[h]' $KANBAN_CONTEXT; then git merge main || true
        else echo worker > app.txt; echo kept > other; fi
    """
    card = kanban.add(body, "coder")
    kanban.drain()
    repo.commit({"app.txt": "mine\n"})
    if base == "rewritten":
        repo.git("reset", "-q", "--hard", repo.git("commit-tree", "-m", "all of it", "HEAD^{tree}"))
    kanban.refused("land", card)
    kanban.drain()

    assert steps(kanban, card) == ["work completed"] * 3, kanban.describe(card)
    assert repo.show("main", "app.txt") == "mine"  # Nobody has asked for this resolution to land.
    kanban.run("land", card)
    assert [repo.show("main", name) for name in ("app.txt", "other")] == ["both", "kept"]
    assert "<<<<<<<" not in repo.git("log", "-p", "--all")


@pytest.mark.parametrize("leak", ["private/new", "settings"])
def test_plain_text_under_a_filter_and_secrets_stay_out_of_the_repository(kanban, repo, leak):
    repo.commit({".gitattributes": "private/** filter=vault\n"})
    for key, value in {"clean": "rev", "smudge": "rev", "required": "true"}.items():
        repo.git("config", f"filter.vault.{key}", value)
    kanban.env["KEY"] = "hunter2-made-up"
    kanban.configure(coder=repo.lane(secrets=["KEY"]))
    value = "$KEY" if leak == "settings" else "plain-$((1 + 1))"
    body = f"if [ -e {leak} ]; then rm {leak}; exit; fi; mkdir -p private; echo {value} > {leak}; touch fine; git add .; git commit -qm x"
    card = kanban.add(body, "coder")
    kanban.drain()
    assert (steps(kanban, card), leak in thread(kanban, card)) == (["work completed"] * 2, True)
    kanban.run("land", card)

    assert "fine" in repo.files("main")
    stored = subprocess.run(f"{ALL_OBJECTS}", shell=True, cwd=repo.path, capture_output=True, check=True).stdout
    assert b"hunter2" not in stored
    assert b"plain-2" not in stored


def test_runs_see_only_their_base_and_their_own_work_also_after_a_rewrite(kanban, repo, tmp_path):
    repo.commit({"rewritten": "private 1\n"})
    repo.git("clone", "-q", "--bare", ".", tmp_path / "origin.git")
    repo.git("branch", "other", repo.git("commit-tree", "-m", "private 2", "HEAD^{tree}"))
    (repo.path / ".env").write_text("private 3\n")
    repo.git("stash", "-qu")
    (repo.path / "staged").write_text("private 4\n")
    repo.git("add", "staged")
    repo.git("rm", "-qf", "staged")
    look = f"{ALL_OBJECTS} | grep -a '^private [0-9]' || true"
    kanban.configure(
        coder=repo.lane(check=look, reviewer="critic"),
        critic=reviewer(f"{look}; {APPROVE}", python=True),
        other=repo.lane(),
    )
    kanban.add("echo private $((2 + 3)) > theirs", "other")
    kanban.serve()
    card = kanban.add(f"{look}; echo mine > mine; {HOLD} rm go holding", "coder")
    kanban.wait_holding(card)
    repo.git("reset", "-q", "--hard", "HEAD~")
    kanban.release(card)
    kanban.wait_status(card, "done")

    assert steps(kanban, card) == ["work completed", "check passed", "review approved"]
    # Only the worker, which started before the rewrite, saw even the first.
    assert [line for line in kanban.log(card).splitlines() if line.startswith("private")] == ["private 1"]


def test_a_partial_sparse_source_works_and_a_check_can_compare_with_origin(kanban, repo, tmp_path):
    repo.commit({"app.txt": "two\n", "deep/file": "x\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", "--filter=blob:none", "--sparse", f"file://{repo.path}", tmp_path / "partial")
    partial = Repo(tmp_path / "partial")
    kanban.env.pop("GIT_NO_LAZY_FETCH", None)
    kanban.configure(coder=partial.lane(check="git diff --name-only origin/main...HEAD | grep -x deep/file"))
    card = kanban.add("git log -p | grep -x -- -one; echo y >> deep/file", "coder")
    kanban.drain()
    kanban.run("land", card)

    assert steps(kanban, card) == ["work completed", "check passed"]
    assert (partial.show("main", "deep/file"), partial.git("status", "--porcelain")) == ("x\ny", "")


def test_each_card_lands_as_one_signed_commit_by_the_operator_and_gc_leaves_nothing(kanban, repo, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    settings = {"user.name": "Operator", "user.email": "operator@example.com", "gpg.format": "ssh"}
    for key, value in {**settings, "user.signingKey": tmp_path / "key", "commit.gpgSign": "true"}.items():
        repo.git("config", key, value)
    kanban.configure(coder=repo.lane(reviewer="human"))
    body = "echo x > wip; git add .; git commit -qm wip; rm wip; echo x > {0}; echo Made {0}."
    made = [kanban.add(body.format(name), "coder", title=f"Add {name}") for name in "abc"]
    rejected = kanban.add("head -c 3000000 /dev/urandom > huge", "coder")
    kanban.drain()
    kanban.run("review", "approve", *made, "--author", "maintainer")
    before = repo.tip("main")
    kanban.run("land", made[0], made[1])
    kanban.run("land", made[2], "--message", "Add the third\n\nIn my words.")

    assert repo.git("log", "--format=%s|%an|%cn", f"{before}..main").split("\n") == [
        f"Add {name}|Operator|Operator" for name in ("the third", "b", "a")
    ]
    assert (
        repo.git("log", "-1", "--format=%b", "main~") == f"Made b.\n\nKanban-Card: {made[1]}\nReviewed-by: maintainer"
    )
    assert all("gpgsig" in repo.git("cat-file", "commit", f"main~{back}") for back in range(3))

    kanban.run("archive", rejected)
    repo.git("branch", "-D", f"kanban/{rejected}")
    repo.git("switch", "-q", f"kanban/{made[0]}")
    repo.commit({"mine": "x\n"})
    repo.git("switch", "-q", "main")
    kanban.run("gc")
    assert repo.git("for-each-ref", "--format=%(refname:short)").split() == [f"kanban/{made[0]}", "main"]
    assert not os.listdir(repo.path / ".git" / "objects" / "pack")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    assert sum(file.stat().st_size for file in (repo.path / ".git").rglob("*")) < 1_000_000
