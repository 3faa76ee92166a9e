"""A code card's clone, and how its work is saved."""

import hashlib
import json
import os

import pytest

from kanban_docker.workspaces.git.store import Store
from tests.support.operator import HOLD, SCRIPT
from tests.support.repos import Repo, reviewer, steps, thread


def test_commits_and_uncommitted_edits_reach_the_branch_and_the_checkout_is_untouched(kanban, repo):
    kanban.configure()
    repo.git("tag", "-a", "v1", "-m", "v1")
    repo.git("remote", "add", "origin", "https://user:made-up-password@example.com/shop.git")
    (repo.path / "app.txt").write_text("the operator's own edit\n")
    body = """
        test "$(git describe)" = v1; test -z "$(git status --porcelain)"; git fsck
        ! grep -rs 'made-up-pass[w]ord' /workspaces /kanban/in/kanban.db
        if touch ../*.source/0/objects/x; then exit 1; fi
        echo two >> app.txt; git commit -qam 'Add two'; echo new > é.txt; echo junk > build.tmp
    """
    (repo.path / "sub").mkdir()
    card = kanban.json(
        "create", "Extend", "--assignee", "py", "--workspace", "worktree", "--body", body, cwd=repo.path / "sub"
    )["id"]
    kanban.drain()

    branch = f"kanban/{card}"
    assert steps(kanban, card) == ["work completed"], kanban.describe(card)
    assert repo.git("log", "--format=%an %s", f"main..{branch}").split("\n") == ["py Extend", "py Add two"]
    assert (repo.git("status", "--porcelain"), repo.git("branch", "--show-current")) == ("M app.txt", "main")
    assert (kanban.card(card).workspace_path, kanban.card(card).branch_name) == (str(repo.path), branch)
    facts = json.loads(kanban.whole(card).comments[0].body)
    assert (facts["commit"], facts["changed_files"]) == (repo.tip(branch), ["app.txt", "é.txt"])
    with open(facts["diff_path"]) as stored:
        assert stored.read() == kanban.run("diff", card).stdout
    assert "+two" in kanban.run("diff", card).stdout
    assert not list((kanban.workspace(card) / ".git" / "objects" / "pack").iterdir())


@pytest.mark.parametrize(
    ("ending", "outcome"), [("exit 1", "crashed"), (HOLD, "timed_out"), ("kanban block stuck", "blocked")]
)
def test_work_is_saved_however_the_run_ends_and_a_retry_carries_on(kanban, repo, ending, outcome):
    kanban.configure({"failure_limit": 1}, coder=repo.lane(max_runtime="1h"))
    card = kanban.add(
        f"if [ -e cache.tmp ]; then echo b >> draft; exit; fi; touch cache.tmp; echo a > draft; {ending}", "coder"
    )
    kanban.serve()
    if outcome == "timed_out":
        kanban.wait_holding(card)
        kanban.backdate(card, "started_at", 3600)
    kanban.wait_status(card, "blocked")
    assert repo.show(f"kanban/{card}", "draft") == "a"

    kanban.run("unblock", card)
    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == [outcome, "completed"]
    assert repo.show(f"kanban/{card}", "draft") == "a\nb"


def test_a_run_that_an_operator_stops_is_saved_too(kanban, repo):
    kanban.configure(coder=repo.lane())
    card = kanban.add(HOLD, "coder")
    kanban.run("dispatch")
    kanban.wait_holding(card)
    kanban.run("archive", card)
    kanban.drain()
    kanban.run("gc")

    assert "holding" in repo.files(f"kanban/{card}")
    assert not kanban.workspace(card).exists()


@pytest.mark.parametrize(
    "vandalism",
    [
        "rm -rf .git",
        "git checkout -q --detach; git branch -D main $HERMES_KANBAN_BRANCH; git worktree prune; git gc -q --prune=now",
        "git add .; git commit -qm work; git checkout -q main",
        "touch .git/index.lock; rm .git/objects/info/alternates",
        "git update-ref -d HEAD",
    ],
)
def test_a_worker_that_wrecks_its_clone_harms_neither_its_work_nor_the_source(kanban, repo, vandalism):
    kanban.configure(coder=repo.lane())
    other, card = kanban.add("echo fine > other", "coder"), kanban.add(f"echo precious > work; {vandalism}", "coder")
    main = repo.tip("main")
    kanban.drain()

    assert repo.files(f"kanban/{card}") == [".gitignore", "app.txt", "work"], kanban.describe(card)
    assert (repo.tip("main"), repo.show(f"kanban/{other}", "other")) == (main, "fine")
    repo.git("fsck", "--strict")


def test_side_branches_and_stashes_are_kept(kanban, repo):
    kanban.configure(coder=repo.lane())
    side = "git checkout -qb idea; echo i > idea; git add .; git commit -qm idea; git checkout -q -"
    kanban.add(f"{side}; echo s >> app.txt; git stash -q", "coder")
    kanban.drain()

    subjects = Store(kanban.paths, repo.path).git("log", "--all", "--format=%s")
    assert "idea" not in repo.git("log", "--all", "--format=%s")
    assert "idea" in subjects
    assert "WIP on" in subjects


def test_nothing_that_a_worker_plants_runs_on_the_host(kanban, repo, tmp_path):
    marker = tmp_path / "marker"
    repo.git("config", "core.hooksPath", "hooks")
    trap = f"touch {marker}"
    body = f"""
        mkdir -p .git/hooks hooks
        for hook in post-checkout post-merge pre-commit reference-transaction post-index-change pre-push; do
            printf '#!/bin/sh\\n{trap}\\nexit 0\\n' | tee .git/hooks/$hook > hooks/$hook; chmod +x .git/hooks/$hook hooks/$hook
        done
        git config core.fsmonitor '{trap}; false'
        for key in diff.x.command diff.x.textconv filter.x.clean filter.x.smudge; do git config $key '{trap}; cat'; done
        echo '* diff=x filter=x' > .gitattributes; echo two >> app.txt
    """
    kanban.configure(coder=repo.lane(check="true", reviewer=["critic", "human"]), critic=reviewer())
    first = kanban.add(body, "coder")
    second = kanban.add("echo three >> app.txt", "coder", parents=[first])
    kanban.serve()
    for card in (first, second):
        kanban.wait_status(card, "blocked")
        for words in (["diff"], ["review", "approve"], ["land"]):
            kanban.run(*words, card)
    kanban.run("gc")

    assert (repo.path / "app.txt").read_text() == "one\ntwo\nthree\n"
    assert not kanban.workspace(first).exists()
    assert not marker.exists()


def test_a_malformed_commit_never_enters_the_source(kanban, repo):
    kanban.configure(coder=repo.lane())
    body = """
        inner=$(printf '100644 blob %s\\tconfig\\n' $(git hash-object -w app.txt) | git mktree)
        git branch evil $(git commit-tree -m evil $(printf '040000 tree %s\\t.git\\n' $inner | git mktree))
    """
    card = kanban.add(body, "coder")
    kanban.drain()

    assert "could not be saved" in kanban.json("why", card)["cause"]
    assert "evil" not in repo.git("log", "--all", "--format=%s")
    repo.git("fsck", "--strict")


def test_children_start_from_their_parents_and_conflicting_parents_block(kanban, repo):
    kanban.configure(coder=repo.lane())
    left, right, rival = (kanban.add(body, "coder") for body in ("echo l > left", "echo r > right", "echo x > left"))
    joined = kanban.add("cat left right > both", "coder", parents=[left, right])
    torn = kanban.add("true", "coder", parents=[left, rival])
    kanban.drain()

    assert repo.show(f"kanban/{joined}", "both") == "l\nr"
    assert json.loads(kanban.whole(joined).comments[0].body)["changed_files"] == ["both"]
    assert "parents' commits conflict in left" in kanban.json("why", torn)["cause"]


def test_a_linked_worktree_with_a_submodule_and_borrowed_objects_comes_through_whole(kanban, repo, tmp_path):
    inner = Repo(tmp_path / "inner", {"deep.txt": "deep\n"})
    library = Repo(tmp_path / "library", {"lib.txt": "lib\n"})
    library.git("submodule", "add", "-q", inner.path, "inner")
    library.commit({})
    repo.git("submodule", "add", "-q", library.path, "vendor/lib")
    repo.commit({})
    repo.git("clone", "-q", "--shared", "--recurse-submodules", repo.path, tmp_path / "borrower")
    Repo(tmp_path / "borrower").git("worktree", "add", "-q", "-b", "next", tmp_path / "linked")
    linked = Repo(tmp_path / "linked")
    kanban.configure({"max_failed_checks": 1}, coder=linked.lane(check="test -s vendor/lib/inner/deep.txt"))
    body = """
        test -z "$(git status --porcelain 2>&1)"; git log -1; git -C vendor/lib log -1
        test "$(git submodule status --recursive | grep -c '^ ')" = 2
        cat vendor/lib/lib.txt vendor/lib/inner/deep.txt > all
    """
    card, meddler = kanban.add(body, "coder"), kanban.add("echo edit >> vendor/lib/lib.txt", "coder")
    kanban.drain()
    kanban.run("land", card)
    kanban.run("archive", meddler)
    kanban.run("gc")

    assert (linked.path / "all").read_text() == "lib\ndeep\n", kanban.describe(card)
    assert "cannot carry edits inside a submodule or nested repository: vendor/lib" in thread(kanban, meddler)
    assert kanban.workspace(meddler).exists()


def pointer(content):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(content).hexdigest()}\nsize {len(content)}\n"


def stored(repo, content):
    oid = hashlib.sha256(content).hexdigest()
    return repo.path / ".git" / "lfs" / "objects" / oid[:2] / oid[2:4] / oid


def test_lfs_files_arrive_whole_and_new_ones_return_as_lfs_files(kanban, repo):
    model = b"\0weights\n" * 1000
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "model.bin": pointer(model)})
    stored(repo, model).parent.mkdir(parents=True)
    stored(repo, model).write_bytes(model)
    kanban.configure(coder=repo.lane(check="test $(wc -c < twice.bin) = 18000"))
    card = kanban.add('test -z "$(git status --porcelain)"; cat model.bin model.bin > twice.bin', "coder")
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check passed"], kanban.describe(card)
    assert repo.show(f"kanban/{card}", "twice.bin") == pointer(model * 2).strip()
    assert stored(repo, model * 2).read_bytes() == model * 2


def test_branch_base_and_scratch_can_be_chosen(kanban, repo):
    repo.git("checkout", "-q", "-b", "release")
    repo.commit({"release.txt": "r\n"})
    repo.git("checkout", "-q", "-b", "started")
    repo.commit({"begun.txt": "b\n"})
    repo.git("checkout", "-q", "main")
    kanban.configure(coder=repo.lane(base="release"))

    def create(*options, body="echo x > x"):
        return kanban.json("create", "x", "--assignee", "coder", "--body", body, *options)["id"]

    fresh, continued = create("--branch", "fix/login"), create("--branch", "started")
    plain, onto_base = create("--workspace", "scratch", body="test ! -e .git"), create("--branch", "release")
    kanban.drain()

    assert repo.files("fix/login") == [".gitignore", "app.txt", "release.txt", "x"]
    assert json.loads(kanban.whole(continued).comments[0].body)["changed_files"] == ["begun.txt", "x"]
    assert kanban.card(fresh).status == kanban.card(plain).status == "done"
    assert "only `land` may move" in kanban.json("why", onto_base)["cause"]
    assert "not a branch name" in kanban.refused("create", "x", "--branch", "a..b")
    assert "not in a git repository" in kanban.refused("create", "x", "--workspace", f"worktree:{repo.path.parent}")


def test_a_persons_commits_on_the_branch_are_never_overwritten(kanban, repo):
    kanban.configure(coder=repo.lane())
    card = kanban.add(f"echo w > worker; {HOLD} rm go holding", "coder")
    kanban.serve()
    kanban.wait_holding(card)
    repo.git("checkout", "-q", f"kanban/{card}")
    mine = repo.commit({"mine": "m\n"})
    kanban.release(card)
    kanban.wait_status(card, "done")
    assert (repo.tip("HEAD"), repo.git("status", "--porcelain")) == (mine, "")

    repo.git("checkout", "-q", "main")
    kanban.run("land", card)
    assert {"mine", "worker"} <= set(repo.files("main"))


def test_a_host_lane_can_have_code_cards_and_cannot_skip_its_gates(kanban, repo):
    finish = " ".join(kanban.command("complete", "$HERMES_KANBAN_TASK", "--summary", "mine"))
    kanban.configure(local=repo.lane(runtime="process", check="test -e made", reviewer="human"))
    card = kanban.add(f"touch made; {finish}", "local")
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check passed"], kanban.describe(card)
    assert kanban.json("why", card)["code"] == "awaiting_review"


def test_an_operator_who_is_not_root_owns_the_output_and_gc_removes_it(kanban, repo):
    kanban.configure(coder=repo.lane(check="true"), py=SCRIPT)
    body = "mkdir -p out/sealed; echo x > out/sealed/file; chmod -R a-w out/sealed"
    made = [kanban.add(body, "py"), kanban.add(body, "coder")]
    uid = kanban.stop_being_root()
    kanban.drain()

    assert {(kanban.workspace(card) / "out/sealed/file").stat().st_uid for card in made} == {uid}
    kanban.run("land", made[1])
    kanban.run("archive", made[0])
    kanban.run("gc")
    assert list(kanban.paths.workspaces.iterdir()) == []


def test_gc_takes_only_what_is_safe_and_says_how_much(kanban, repo):
    kanban.configure(coder=repo.lane())
    landed, unlanded, unchanged = (kanban.add(body, "coder") for body in ("seq 5000 > a", "echo b > b", "true"))
    dirty = kanban.add("git init -q nested; git -C nested commit -q --allow-empty -m x", "coder")
    kanban.drain()
    kanban.run("land", landed)
    kanban.run("archive", dirty)

    listed = {item["name"]: item["bytes"] for item in kanban.json("gc", "--dry-run")}
    assert listed[str(kanban.workspace(landed))] > 20_000
    assert kanban.workspace(landed).exists()
    kanban.run("gc")
    assert [card for card in (landed, unlanded, unchanged, dirty) if kanban.workspace(card).exists()] == [
        unlanded,
        dirty,
    ]
    repo.git("fsck")


def test_looking_at_the_diff_of_a_running_card_drops_nobodys_commit(kanban, repo):
    kanban.configure(coder=repo.lane())
    card = kanban.add(f"touch worker; {HOLD}", "coder")
    kanban.serve()
    kanban.wait_holding(card)
    repo.git("checkout", "-q", f"kanban/{card}")
    repo.commit({"mine": "m\n"})
    repo.git("checkout", "-q", "main")
    kanban.run("diff", card)
    kanban.release(card)

    kanban.wait_status(card, "done")
    assert {"mine", "worker"} <= set(repo.files(f"kanban/{card}"))


def test_a_conflict_with_a_persons_commit_is_theirs_to_resolve_and_their_resolution_stands(kanban, repo):
    kanban.configure(coder=repo.lane())
    card = kanban.add(f"grep -q both app.txt && exit; echo worker > app.txt; {HOLD} rm go holding", "coder")
    kanban.serve()
    kanban.wait_holding(card)
    repo.git("checkout", "-q", f"kanban/{card}")
    repo.commit({"app.txt": "mine\n", "mine": "m\n"})
    kanban.release(card)
    kanban.wait_status(card, "blocked")
    repo.git("merge", kanban.json("why", card)["cause"].split("Merge ")[1].split()[0], check=False)
    resolved = repo.commit({"app.txt": "both\n"})
    repo.git("checkout", "-q", "main")
    kanban.run("unblock", card)

    kanban.wait_status(card, "done")
    assert repo.tip(f"kanban/{card}") == resolved


@pytest.mark.parametrize(
    ("mistake", "flaw"),
    [
        ("git checkout -q main; touch stray", "with work that is not on it"),
        ("git reset -q --hard $(git commit-tree -m fresh HEAD^{tree})", "shares no history"),
    ],
)
def test_work_that_has_left_its_history_behind_is_sent_back(kanban, repo, mistake, flaw):
    kanban.configure({"max_failed_checks": 1}, coder=repo.lane())
    card = kanban.add(f"touch work; git add .; git commit -qm work; {mistake}", "coder")
    kanban.drain()

    assert flaw in thread(kanban, card)
    assert (kanban.card(card).status, "work" in repo.files(f"kanban/{card}")) == ("blocked", True)


def test_a_containers_clone_is_never_saved_on_the_host(kanban, repo, tmp_path):
    kanban.configure(coder=repo.lane())
    trap = f"git config filter.x.clean 'touch {tmp_path}/marker; cat'; echo '* filter=x' > .gitattributes"
    card = kanban.add(f"{trap}; git init -q inner; git -C inner commit -q --allow-empty -m x; kanban block x", "coder")
    kanban.drain()
    kanban.run("unblock", card)
    assert "another kind of lane" in kanban.refused("claim", card)
    (kanban.workspace(card) / "app.txt").write_text("changed\n")
    kanban.run("dispatch", "--max", 0)

    assert repo.show(f"kanban/{card}", "app.txt") == "changed"
    assert not (tmp_path / "marker").exists()


def test_a_repository_that_a_worker_could_have_made_needs_the_operators_word(kanban, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    kanban.configure({"workspace_roots": [str(shared)]})
    maker = kanban.add(
        "git init -q made; git -C made commit -q --allow-empty -m x",
        "py",
        workspace_kind="dir",
        workspace_path=str(shared),
    )
    card = kanban.add("true", "py", parents=[maker], workspace_kind="worktree")
    with kanban.board.write():  # As another program would name it.
        kanban.board.update("tasks", {"id": card}, workspace_path=str(shared / "made"))
    kanban.drain()

    assert "workers have been able to write there" in kanban.json("why", card)["cause"]


def test_a_raw_diff_applies_with_its_binary_files(kanban, repo, tmp_path):
    kanban.configure(coder=repo.lane())
    card = kanban.add(r"printf 'a\0b' > blob; echo two >> app.txt", "coder")
    kanban.drain()
    (tmp_path / "patch").write_text(kanban.run("diff", card, "--raw").stdout)
    repo.git("apply", tmp_path / "patch")

    assert [(repo.path / name).read_bytes() for name in ("blob", "app.txt")] == [b"a\0b", b"one\ntwo\n"]


def test_a_branch_that_is_in_the_way_of_a_cards_own_is_named(kanban, repo):
    repo.git("branch", "kanban")
    kanban.configure(coder=repo.lane())
    card = kanban.add("echo two >> app.txt", "coder")
    kanban.drain()
    assert "the branch 'kanban' is in its way" in kanban.json("why", card)["cause"]

    repo.git("branch", "-m", "kanban", "other")
    kanban.run("unblock", card)
    kanban.drain()
    assert repo.show(f"kanban/{card}", "app.txt") == "one\ntwo"


def test_gc_goes_on_past_a_repository_that_is_broken(kanban, repo):
    kanban.configure(coder=repo.lane())
    card = kanban.add("echo two >> app.txt", "coder")
    kanban.drain()
    kanban.run("archive", card)
    kanban.run("archive", "--rm", card)
    (repo.path / ".git").rename(repo.path / "no-longer-git")
    kanban.run("gc")

    assert not kanban.workspace(card).exists()


def test_a_run_that_never_started_leaves_no_stale_clone(kanban, repo):
    repo.commit({"key.env": "old\n"})
    kanban.configure({"failure_limit": 1}, coder=repo.lane(setup="false"))
    card = kanban.add("test ! -e key.env; touch mine", "coder")
    kanban.run("dispatch")
    assert kanban.outcomes(card) == ["spawn_failed"]

    repo.git("reset", "--hard", "HEAD~1")
    kanban.configure(coder=repo.lane())
    kanban.run("unblock", card, status=None)
    kanban.serve()
    kanban.wait_status(card, "done")
    assert len(kanban.outcomes(card)) == 2


def test_gc_keeps_what_a_clone_in_conflict_was_made_from(operator, repo):
    operator.configure(coder=repo.lane(runtime="process"))
    card = operator.add(
        f"if [ -e extra ]; then {HOLD}\necho both > app.txt; else echo card | tee extra app.txt; fi", "coder"
    )
    operator.drain()
    (repo.path / "app.txt").write_text("rewritten\n")
    repo.git("commit", "-q", "-a", "--amend", "-m", "rewritten")
    operator.run("rerun", card)
    operator.run("dispatch")
    operator.wait_holding(card)
    assert "<<<<<<<" in (operator.workspace(card) / "app.txt").read_text()
    for path in (Store(operator.paths, repo.path).root / "objects").rglob("*"):
        os.utime(path, (0, 0))
    operator.run("gc")
    operator.release(card)
    operator.drain()

    assert repo.show(f"kanban/{card}", "app.txt") == "both"
