"""What a save holds, and what it sends back."""

import json
import os
import shutil

import pytest

from kanban_docker import __version__
from kanban_docker.errors import Invalid
from kanban_docker.masking import Masker
from kanban_docker.workspaces import owner, setup_cache
from kanban_docker.workspaces.git import clone, intake
from kanban_docker.workspaces.git.store import Work
from tests.support.clones import IDENTITY

SECRET = "made-up-token-1234"
COMMIT = "git add -A; git commit -qm work"


def history(card, saved):
    return card.store.git("log", "-p", "--text", saved.work.head)


def test_commits_and_edits_are_saved_and_saving_again_changes_nothing(card):
    saved = card.make().save(f"echo two >> app.txt; {COMMIT}; echo n > 'é x'; chmod +x app.txt; ln -s a b; touch a.tmp")

    assert (saved.problems, saved.is_complete, saved.lent_tip) == ([], True, card.work.head)
    assert card.store.git("log", "--format=%s", saved.work.head).split("\n")[:2] == ["Left over", "work"]
    assert card.run("git status --porcelain; git ls-files -z").split("\0") == [".gitignore", "app.txt", "b", "é x", ""]
    assert card.save() == saved
    assert clone.is_current(card.store, card.folder, "main")


@pytest.mark.parametrize(
    "edit",
    [
        "touch -t 200001010000 app.conf app.conf.new; git config core.checkStat minimal; git config core.trustctime no; git status; mv app.conf.new app.conf",
        "git update-index --assume-unchanged app.conf; mv app.conf.new app.conf",
        "git update-index --skip-worktree app.conf app.conf.new; mv app.conf.new app.conf",
        "git config filter.x.clean 'echo wrong'; echo '* filter=x' > .git/info/attributes; mv app.conf.new app.conf",
    ],
)
def test_no_edit_hides_behind_the_clones_index_or_config(repo, card, edit):
    repo.commit({"app.conf": "old\n", "app.conf.new": "new\n"})
    saved = card.make().save(edit)
    assert (card.changed(saved), card.show(saved, "app.conf")) == (["M app.conf", "D app.conf.new"], b"new\n")


def test_files_that_a_sparse_checkout_leaves_out_are_not_deleted(repo, card):
    repo.commit({"a/f": "a\n", "b/f": "b\n"})
    assert card.changed(card.make().save("git sparse-checkout set a; echo x > a/f")) == ["M a/f"]


def test_files_and_folders_can_trade_places(repo, card):
    repo.commit({"a/f": "a\n"})
    saved = card.make().save(
        "rm -r a app.txt; echo x > a; mkdir app.txt; echo y > app.txt/f; touch f.tmp; git add -f f.tmp"
    )
    assert sorted(card.changed(saved)) == ["A a", "A app.txt/f", "A f.tmp", "D a/f", "D app.txt"]


@pytest.mark.parametrize("ending", ["", COMMIT, "rm -rf .git"])
@pytest.mark.parametrize("place", [".config/git/ignore", "named"])
def test_what_the_users_git_ignores_is_not_saved(repo, card, user_home, place, ending):
    (user_home / place).parent.mkdir(parents=True, exist_ok=True)
    (user_home / place).write_text("__pycache__/")
    if place == "named":
        (user_home / ".gitconfig").write_text("[core]\nexcludesFile = ~/named\n")
    (repo.path / ".git/info/exclude").write_text("notes\n")
    saved = card.make().save(f"mkdir __pycache__; touch __pycache__/a.pyc notes a.py; {ending}")
    assert card.changed(saved) == ["A a.py"]


def test_what_setup_put_there_is_not_saved(repo, card):
    repo.commit({".gitignore": "!deps*\n"})
    card.make()
    setup_cache.record_of(card.store.paths, card.folder).write_text(json.dumps({"key": "k", "paths": ["deps [1]"]}))
    saved = card.save("mkdir 'deps [1]'; touch 'deps [1]/lib' a.py; rm -rf .git")
    assert (card.changed(saved), saved.problems) == (["A a.py"], [])


@pytest.mark.parametrize("ending", ["", COMMIT])
@pytest.mark.parametrize("attribute", ["text=auto", "text", "eol=lf", "text eol=crlf"])
def test_a_file_that_only_looks_changed_is_not_saved(repo, card, attribute, ending):
    repo.commit({"dos file.bat": "a\r\nb\r\n"})
    (repo.path / ".gitattributes").write_text(f"*.bat {attribute}\n")
    repo.git("add", ".gitattributes")
    repo.git("commit", "-qm", "attributes")
    saved = card.make().save(f"touch *.bat; chmod g+w app.txt; printf 'c\\r\\n' > new.bat; {ending}")
    assert (card.changed(saved), card.show(saved, "new.bat"), saved.problems) == (["A new.bat"], b"c\n", [])


def test_line_ends_are_stored_as_the_users_autocrlf_would(repo, card):
    repo.commit({"dos": "a\r\n"})
    repo.git("config", "core.autocrlf", "true")
    saved = card.make().save("test $(wc -c < app.txt) = 4; printf 'c\\r\\n' > new")
    assert (card.changed(saved), card.show(saved, "new")) == (["A new"], b"c\n")


@pytest.mark.parametrize(
    "vandalism",
    [
        "rm -rf .git",
        "rm -rf .git; echo junk > .git",
        "echo junk > .git/index",
        "git checkout -q --detach; git branch -D main kanban/t_1; git gc -q --prune=now",
        f"{COMMIT}; git checkout -q main",
        "touch .git/index.lock; rm .git/objects/info/alternates",
        "git update-ref -d HEAD",
    ],
)
def test_a_wrecked_clone_is_saved(card, vandalism):
    card.make(card.make().save("echo e > earlier").work)
    saved = card.save(f"echo precious > work; {vandalism}")
    assert (card.changed(saved), saved.problems) == (["A earlier", "A work"], [])
    assert card.store.contains(saved.work.head, card.work.head)


def test_side_branches_and_stashes_are_kept_in_the_store_only(repo, card):
    stashes = "for n in 1 2; do echo $n > app.txt; git stash push -qm stash$n; done"
    saved = card.make().save(
        f"git checkout -qb idea; touch idea; git add .; git commit -qm idea; git checkout -q -; {stashes}"
    )
    card.store.publish(card.branch, saved.work.head, None)
    card.store.prune()

    assert all(word in card.store.git("log", "--all", "--format=%s") for word in ("idea", "stash1", "stash2"))
    assert "idea" not in card.store.source.git("cat-file", "--batch-all-objects", "--batch")


def test_a_malformed_commit_is_refused(card):
    script = """
        inner=$(printf '100644 blob %s\\tconfig\\n' $(git hash-object -w app.txt) | git mktree)
        git branch evil $(git commit-tree -m evil $(printf '040000 tree %s\\t.git\\n' $inner | git mktree))
    """
    with pytest.raises(Invalid, match="hasDotgit"):
        card.make().save(script)
    assert "evil" not in card.store.git("log", "--all")


@pytest.mark.parametrize(
    ("mistake", "problem", "is_complete"),
    [
        ("git checkout -q main; touch stray", "not on it", False),
        ("git reset -q --hard $(git commit-tree -m fresh HEAD^{tree})", "shares no history", True),
        ("git init -q inner; touch inner/file", "nested repository: inner", False),
    ],
)
def test_work_that_a_branch_cannot_carry_is_sent_back(card, mistake, problem, is_complete):
    saved = card.make().save(f"touch work; {COMMIT}; {mistake}")
    assert problem in saved.problems[0]
    assert (card.changed(saved), saved.is_complete) == (["A work"], is_complete)


@pytest.fixture
def torn(repo, card):
    """A card whose change to app.txt conflicts with its base's."""
    work = card.make().save("echo card > app.txt; echo x > extra").work
    repo.commit({"first": "f\n"})
    repo.commit({"app.txt": "base\n"})
    return card.make(work)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("git merge main", "unresolved in app.txt"),
        ("git merge main; git add -A", "unresolved in app.txt"),
        ("git merge main; echo more >> app.txt", "unresolved in app.txt"),
        ("git merge main; git commit -qam x", "unresolved in app.txt"),
        ("git merge main; git commit -qam x; git reset -q --hard; rm .git/index", "unresolved in app.txt"),
        ("git merge --squash main; git commit -qam x", "unresolved in app.txt"),
        ("git merge --squash main", "unmerged"),
        ("git rebase main", "git rebase"),
        ("git rebase --apply main", "git rebase"),
        ("git cherry-pick main", "git cherry-pick"),
        ("git cherry-pick main~ main", "git cherry-pick"),
        ("git revert main", "git revert"),
        ("git format-patch --stdout -2 main | git am", "git am"),
    ],
)
def test_an_unfinished_operation_goes_back_with_the_head_as_it_was(torn, script, problem):
    saved = torn.save(f"set +e; {script}; true")
    assert problem in saved.problems[0]
    assert (saved.work, saved.is_complete) == (torn.work, False)
    assert torn.save() == saved


def test_a_merge_whose_conflicts_were_edited_away_is_finished(repo, torn):
    assert torn.save("git merge main || true").problems
    saved = torn.save("echo both > app.txt")

    assert (saved.problems, saved.is_complete, torn.show(saved, "app.txt")) == ([], True, b"both\n")
    assert torn.store.git("log", "-1", "--format=%P", saved.work.head).split() == [torn.work.head, repo.tip("main")]
    assert not clone.is_current(torn.store, torn.folder, "main")


@pytest.mark.parametrize("attributes", ["", "data filter=lfs\n"])
def test_a_conflict_that_shows_no_markers_needs_an_edit_too(repo, card, attributes):
    repo.commit({".gitattributes": attributes})
    first = card.make().save("printf '\\0base' > data").work.head
    work = card.make().save("printf '\\0card' > data").work
    card.store.export(first, repo.tip("main"))
    repo.git("reset", "--hard", first)

    assert "unresolved in data" in card.make(work).save("git merge main || true").problems[0]
    assert card.save("printf '\\0both' > data").problems == []


@pytest.mark.parametrize(
    "script",
    [
        "git rebase main || git add -A; GIT_EDITOR=true git rebase --continue",
        "old=$(git rev-parse HEAD); git reset --hard main; git cherry-pick $old~1 $old || git add -A\n"
        "GIT_EDITOR=true git cherry-pick --continue",
    ],
)
def test_markers_that_a_rebase_committed_are_not_saved(repo, card, script):
    work = card.make().save(f"echo card > app.txt; {COMMIT}; touch extra; {COMMIT}").work
    repo.commit({"app.txt": "base\n"})
    saved = card.make(work).save(script)

    assert (len(saved.problems), saved.work.head, saved.is_complete) == (1, work.head, False)
    assert card.save("echo both > app.txt").problems == []


def test_markers_in_a_file_that_did_not_conflict_are_just_text(card):
    assert card.make().save("printf '<<<<<<< a\\n=======\\n>>>>>>> b\\n' > fixture").problems == []


def test_a_conflicted_change_is_applied_without_its_history(repo, card):
    old = card.make().save(f"echo HIDDEN > scrap; {COMMIT}; rm scrap; echo card > app.txt; echo x > extra").work
    repo.commit({"app.txt": "base\n"})
    card.make(conflicted=old.change)
    assert card.run("git status --porcelain").split("\n") == ["UU app.txt", "A  extra"]
    assert card.run("git show :1:app.txt :2:app.txt :3:app.txt; grep -c '^<<<<<<<' app.txt") == "one\nbase\ncard\n1"
    assert "HIDDEN" not in card.readable()

    for script in ("", "git commit -qam x"):
        saved = card.save(script)
        assert (len(saved.problems), saved.work, saved.is_complete) == (1, card.work, False)
    saved = card.make(conflicted=old.change).save("echo both > app.txt")
    assert (saved.problems, card.changed(saved)) == ([], ["M app.txt", "A extra"])


@pytest.mark.parametrize("place", ["shop/.gitattributes", "shop/.git/info/attributes", "user/.config/git/attributes"])
def test_a_file_under_the_users_filter_is_refused(repo, card, tmp_path, place):
    (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / place).write_text("private/** filter=vault\nother filter=unset\n")
    repo.commit({"private/old": "ciphertext\n"})
    repo.git("config", "filter.vault.clean", "tr a-z n-za-m")
    repo.git("config", "filter.vault.required", "true")
    first = card.make().save("echo o > other")
    assert first.problems == []

    saved = card.save("echo PLAIN > private/new; rm -f .gitattributes")
    assert "private/new (filter=vault)" in saved.problems[0]
    assert (saved.work, saved.is_complete) == (first.work, False)
    saved = card.save("rm private/new; echo b > b")
    assert (saved.problems, "PLAIN" in history(card, saved), card.show(saved, "b")) == ([], False, b"b\n")


@pytest.mark.parametrize(
    ("script", "name"),
    [(f"echo key={SECRET} > conf", "conf"), (f"touch {SECRET}.txt", "***.txt"), (f"echo {SECRET} > a.bin", "a.bin")],
)
def test_work_that_holds_a_secret_goes_back_until_it_is_out(repo, card, script, name):
    repo.commit({".gitattributes": "*.bin filter=lfs\n"})
    saved = card.make().save(f"echo good > good; {script}", [SECRET])
    assert (name in saved.problems[0], SECRET in saved.problems[0]) == (True, False)
    assert (saved.work, saved.is_complete) == (card.work, False)

    saved = card.save("rm -f conf made-up* a.bin", [SECRET])
    assert (saved.problems, saved.is_complete, card.changed(saved)) == ([], True, ["A good"])
    assert card.save("", [SECRET]) == saved
    card.store.publish(card.branch, saved.work.head, None)
    assert SECRET.encode() not in card.store.source.run("cat-file", "--batch-all-objects", "--batch").stdout
    assert not (repo.path / ".git" / "lfs").exists()


def test_a_secret_in_a_message_is_squashed_away_and_a_merge_of_the_base_stays(repo, torn):
    script = f"git merge main || echo both > app.txt; git commit -qam {SECRET}; git commit -q --allow-empty -m 'use {SECRET}'"
    saved = torn.save(script, [SECRET])

    assert (saved.problems, SECRET in history(torn, saved)) == ([], False)
    assert torn.store.git("log", "-1", "--format=%P", saved.work.head).split() == [torn.work.head, repo.tip("main")]


def test_the_label_of_a_key_is_no_secret_but_its_body_is(card):
    key = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----"

    assert card.make().save("echo '-----BEGIN PRIVATE KEY-----' > parser", secrets=[key]).problems == []
    assert len(card.save(f"echo {SECRET} > parser", secrets=[key]).problems) == 1


def test_short_secrets_and_those_already_in_the_file_are_let_through(repo, card):
    repo.commit({"conf": f"{SECRET}\n"})
    secrets = [SECRET, "true", "another-made-up-key"]
    assert card.make().save("echo true >> conf", secrets).problems == []
    assert card.save("echo another-made-up-key >> conf", secrets).problems


def test_a_clone_that_borrows_the_users_objects_as_version_0_1_made_them_is_saved(repo, card):
    tip, sources = repo.tip("main"), clone.sources_of(card.folder)
    (sources / "0").mkdir(parents=True)
    (sources / "0" / "objects").symlink_to(repo.path / ".git" / "objects")
    repo.git("init", "-q", "--template=", "-b", card.branch, card.folder)
    (card.folder / ".git/objects/info/alternates").write_text("../../../t_1.source/0/objects\n")
    (card.folder / ".git/packed-refs").write_text(f"{tip} refs/heads/main\n{tip} refs/heads/{card.branch}\n")
    shutil.copytree(card.folder / ".git", sources / "skeleton")
    assert not clone.is_current(card.store, card.folder, "main")

    saved = card.save(f"git reset -q --hard; touch a; {COMMIT}; touch b", fallback=Work(tip, tip, tip))
    assert (card.changed(saved), saved.problems, saved.lent_tip) == (["A a", "A b"], [], tip)


def test_a_worker_in_a_container_can_use_its_clone_and_be_saved(repo, card, engine, request):
    umask = os.umask(0o077)
    request.addfinalizer(lambda: os.umask(umask))
    repo.commit({".gitattributes": "*.bin filter=lfs\n"})
    card.make(card.make().save("echo weights > model.bin").work)
    root, variables = card.prepare()
    os.chown(root / "out", *owner.worker_ids())
    mounts = [f"{item.source}:/w/{item.place}:ro" for item in clone.borrowed(card.folder)]
    mounts += [f"{card.folder}:/w/t_1", f"{root}/in:/in:ro", f"{root}/out:/out"]
    script = 'git fsck; git log -p >/dev/null; cat model.bin >> app.txt; exec "$@"'
    engine.containers.run(
        f"kanban-docker-worker:{__version__}",
        ["sh", "-ec", script, "sh", *intake.COMMAND],
        environment={**IDENTITY, **variables, "KANBAN_CONTEXT": "/in/context.md", "KANBAN_RESULT": "/out/result.json"},
        user="{}:{}".format(*owner.worker_ids()),
        volumes=mounts,
        working_dir="/w/t_1",
        network_disabled=True,
        remove=True,
    )
    saved = intake.take(card.store, card.name, card.folder, root / "out", Masker([]))

    assert (saved.problems, card.show(saved, "app.txt")) == ([], b"one\nweights\n")
