"""The store: filling it, what a clone may read of it, and what the user's repository gets."""

import hashlib
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kanban_docker.errors import Invalid
from kanban_docker.workspaces.git import clone, repository
from kanban_docker.workspaces.git.store import Store
from tests.support.clones import Card, store_of
from tests.support.repos import Repo

pytestmark = pytest.mark.usefixtures("user_home")


def size(folder):
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024


def packs(folder):
    return len(list(folder.glob("**/pack/*.pack")))


def pointer(content):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(content).hexdigest()}\nsize {len(content)}\n"


def lfs_file(repo, content):
    oid = hashlib.sha256(content).hexdigest()
    return repo.path / ".git" / "lfs" / "objects" / oid[:2] / oid[2:4] / oid


def commit_lfs(repo, name, content):
    lfs_file(repo, content).parent.mkdir(parents=True)
    lfs_file(repo, content).write_bytes(content)
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", name: pointer(content)})


def works_through(repo, tmp_path):
    card = Card(store_of(repo, tmp_path)).make()
    card.run('git fsck --strict; git log -p >/dev/null; test -z "$(git status --porcelain)"')
    assert card.has_only_what_its_refs_reach()
    saved = card.save("echo two >> app.txt")
    assert (saved.problems, card.changed(saved)) == ([], ["M app.txt"])
    assert card.store.publish(card.branch, saved.work.head, None)
    assert repo.show(card.branch, "app.txt").endswith("two")
    card.store.prune()
    card.make(saved.work).run("git fsck --strict; git log -p >/dev/null")
    repo.git("fsck")
    return card


def test_a_clone_reads_its_base_and_nothing_else_of_the_users_or_of_other_cards(repo, card):
    repo.git("tag", "-a", "v1", "-m", "first")
    repo.commit({"key": "HIDDEN amended"})
    other = Card(card.store, "t_2").make()
    other.save("echo HIDDEN card > theirs")
    repo.git("rm", "-q", "key")
    repo.git("commit", "-q", "--amend", "--allow-empty", "-m", "without")
    repo.git("checkout", "-qb", "kanban/t_2")
    repo.commit({"side": "HIDDEN branch"})
    repo.git("tag", "-a", "side", "-m", "HIDDEN tag")
    card.store.fetch("kanban/t_2")
    repo.git("checkout", "-q", "main")
    (repo.path / ".env").write_text("HIDDEN stash")
    repo.git("stash", "-u")
    (repo.path / "staged").write_text("HIDDEN index")
    repo.git("add", "staged")

    saved = card.make().save("echo mine > mine")
    card.make(saved.work)
    assert "HIDDEN" not in card.readable()
    assert card.has_only_what_its_refs_reach()
    assert card.run("git tag; cat mine") == "v1\nmine"


def test_a_clone_holds_just_what_its_refs_reach_however_the_base_moves(repo, card):
    choices = random.Random(1)
    for step in range(25):
        repo.commit({f"f{choices.randrange(4)}": f"{step}\n"})
        move = choices.choice(
            [
                ["status"],
                ["commit", "--amend", "-m", f"again {step}"],
                ["tag", "-fam", f"tag {step}", f"v{step % 2}"],
                ["reset", "--hard", "HEAD~2"],
                ["update-ref", "refs/remotes/origin/main", "HEAD~"],
                ["update-ref", "-d", "refs/remotes/origin/main"],
            ]
        )
        repo.git(*move, check=False)
        card.make()
        assert card.run("git rev-parse main") == repo.tip("main")
        assert card.has_only_what_its_refs_reach(), step


def test_origins_branches_are_there_for_a_check_to_compare_with(repo, tmp_path):
    repo.git("clone", "-q", repo.path, tmp_path / "mine")
    mine = Repo(tmp_path / "mine")
    repo.commit({"theirs": "t\n"})
    mine.git("fetch", "-q")
    card = Card(store_of(mine, tmp_path)).make()
    card.make(card.save("echo b > b").work)

    assert card.run("git diff --name-only origin/main...HEAD; git diff --name-only origin/HEAD...HEAD") == "b\nb"


@pytest.mark.parametrize(
    "options",
    [["--filter=blob:none"], ["--filter=blob:none", "--sparse"], ["--depth=1"], ["--shared"], ["--bare"]],
    ids=" ".join,
)
def test_every_kind_of_clone_can_be_a_source(repo, tmp_path, options, monkeypatch):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    for version in "12":
        repo.commit({"deep/file": version})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", *options, repo.path if "--shared" in options else f"file://{repo.path}", tmp_path / "mine")
    before = packs(tmp_path / "mine")
    card = works_through(Repo(tmp_path / "mine"), tmp_path)

    assert card.run("cat deep/file") == "2"
    assert packs(tmp_path / "mine") == before


def test_a_shallow_source_can_be_deepened(repo, tmp_path):
    for version in "123":
        repo.commit({"file": version})
    repo.git("clone", "-q", "--depth=1", f"file://{repo.path}", tmp_path / "mine")
    mine = Repo(tmp_path / "mine")
    card = Card(store_of(mine, tmp_path))
    assert card.make().run("git rev-list --count HEAD") == "1"
    mine.git("fetch", "-q", "--unshallow")
    assert card.make().run("git fsck; git rev-list --count HEAD") == "4"


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
def test_new_formats_work_with_a_git_whose_default_is_reftable(tmp_path, user_home, new_git, option):
    (user_home / ".gitconfig").write_text("[init]\ndefaultRefFormat = reftable\n[safe]\nbareRepository = explicit\n")
    (tmp_path / "mine").mkdir()
    mine = Repo(tmp_path / "mine")
    mine.git("init", "-q", "-b", "main", option)
    mine.commit({"app.txt": "one\n"})
    assert works_through(mine, tmp_path).run("git rev-parse --show-ref-format") == "files"


def test_a_linked_worktree_comes_with_its_submodules_and_no_more_of_them(repo, tmp_path):
    inner = Repo(tmp_path / "inner", {"deep.txt": "deep\n"})
    library = Repo(tmp_path / "library", {"lib.txt": "lib\n"})
    library.git("submodule", "add", "-q", inner.path, "inner")
    library.commit({})
    repo.git("submodule", "add", "-q", library.path, "vendor/lib")
    repo.git("submodule", "update", "--init", "--recursive")
    repo.commit({})
    (repo.path / "vendor/lib/.env").write_text("HIDDEN")
    Repo(repo.path / "vendor/lib").git("stash", "-u")
    repo.git("checkout", "-q", "--detach")
    repo.git("worktree", "add", "-q", tmp_path / "linked", "main")
    card = works_through(Repo(tmp_path / "linked"), tmp_path)

    assert card.run("cat vendor/lib/lib.txt vendor/lib/inner/deep.txt") == "lib\ndeep"
    assert "HIDDEN" not in card.run("git -C vendor/lib cat-file --batch-all-objects --batch")
    saved = card.save("echo edit >> vendor/lib/lib.txt")
    assert "nested repository: vendor/lib" in saved.problems[0]
    assert not saved.is_complete
    assert not card.save("git -C vendor/lib commit -qam edit").is_complete


def test_a_repository_of_another_user_gains_no_file_of_roots(repo, tmp_path):
    commit_lfs(repo, "model.bin", b"weights" * 50)
    uid = os.geteuid() or 4321
    if os.geteuid() == 0:
        for folder in (tmp_path, *tmp_path.parents[:3]):
            folder.chmod(folder.stat().st_mode | 0o011)
        subprocess.run(["chown", "-R", f"{uid}:{uid}", repo.path], check=True)
    card = Card(store_of(repo, tmp_path)).make()
    assert card.store.publish(card.branch, card.save("cat model.bin model.bin > new.bin").work.head, None)

    assert lfs_file(repo, b"weights" * 100).exists()
    assert {path.lstat().st_uid for path in repo.path.rglob("*")} == {uid}


def test_only_the_bases_and_the_cards_lfs_files_are_lent_and_new_ones_come_back(repo, card):
    repo.git("checkout", "-qb", "side")
    commit_lfs(repo, "private.bin", b"HIDDEN")
    repo.git("checkout", "-q", "main")
    commit_lfs(repo, "model.bin", b"\0weights")
    saved = card.make().save('test -z "$(git status --porcelain)"; cat model.bin model.bin > twice.bin')
    assert (card.changed(saved), card.show(saved, "twice.bin").decode()) == (["A twice.bin"], pointer(b"\0weights" * 2))

    card.make(saved.work)
    lent = [item.source for item in clone.borrowed(card.folder) if "lfs" in item.place.parts]
    assert {path.read_bytes() for path in lent[0].glob("*/*/*")} == {b"\0weights", b"\0weights" * 2}
    card.store.export(saved.work.head, repo.tip("main"))
    assert lfs_file(repo, b"\0weights" * 2).read_bytes() == (card.folder / "twice.bin").read_bytes()


def test_fetching_nothing_new_is_one_git_call_and_packs_do_not_pile_up(repo, card, monkeypatch):
    for number in range(30):
        repo.commit({"file": f"{number}"})
        card.make()
    assert packs(card.store.root / "objects") <= 10
    assert packs(clone.borrowed(card.folder)[0].source) <= 10
    assert len(list(card.store.root.glob("lent/*"))) <= 6
    assert card.has_only_what_its_refs_reach()

    calls, run_git = [], repository.run_git
    monkeypatch.setattr(repository, "run_git", lambda *words, **keys: calls.append(words) or run_git(*words, **keys))
    assert card.store.fetch("main") == repo.tip("main")
    assert len(calls) == 1


def test_many_can_fill_lend_save_and_prune_at_once(repo, tmp_path):
    def work(number):
        card = Card(store_of(repo, tmp_path), f"t_{number}").make()
        saved = card.save(f"echo {number} > made")
        card.store.prune()
        return card.show(saved, "made")

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [b"%d\n" % number for number in range(6)]


def test_a_missing_branch_is_named_and_one_may_take_the_place_of_another(repo, card):
    with pytest.raises(Invalid, match="no branch 'fix'"):
        card.store.fetch("fix")
    repo.git("branch", "fix")
    card.store.fetch("fix")
    repo.git("branch", "-m", "fix", "fix/login")
    assert card.store.fetch("fix/login") == repo.tip("main")
    assert card.store.source.tips(["main", "fix", "fix/login"]) == dict.fromkeys(
        ["main", "fix/login"], repo.tip("main")
    )


def test_a_branch_moves_only_from_where_it_was_expected_and_never_under_a_person(repo, card):
    store, first = card.store, card.make().save("echo 1 > app.txt").work.head
    second = card.save("echo 2 > app.txt").work.head
    repo.git("branch", "kanban")
    with pytest.raises(Invalid, match="'kanban' is in its way"):
        store.publish(card.branch, first, None)
    repo.git("branch", "-D", "kanban")
    assert store.publish(card.branch, first, None)
    assert not store.publish(card.branch, second, None)
    assert not store.remove_branch(card.branch, second)

    repo.commit({"app.txt": "theirs\n"})
    for command in (["checkout", card.branch], ["rebase", "main"]):
        repo.git(*command, check=False)
        assert not store.publish(card.branch, second, first)
        assert not store.remove_branch(card.branch, first)
    repo.git("rebase", "--abort")
    repo.git("checkout", "-q", "main")
    assert store.publish(card.branch, second, first)
    assert store.remove_branch(card.branch, second)
    assert (repo.git("for-each-ref", "--format=%(refname)"), packs(repo.path)) == ("refs/heads/main", 0)


def test_a_rejected_cards_large_files_and_a_rewritten_history_are_freed(repo, card):
    repo.commit({".gitattributes": "*.bin filter=lfs\n"})
    repo.commit({"mistake": random.Random(1).randbytes(2**20).hex()})
    saved = card.make().save("head -c 1000000 /dev/urandom | tee large > large.bin")
    card.store.publish(card.branch, saved.work.head, None)
    repo.git("reset", "-q", "--hard", "HEAD~")
    card.store.prune()
    assert len(card.show(saved, "large")) == 10**6
    card.run("git fsck")

    card.store.remove_branch(card.branch, saved.work.head)
    card.store.forget(card.name)
    shutil.rmtree(card.store.paths.workspaces)
    card.store.prune()
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    assert size(card.store.root) < 500_000
    assert size(repo.path / ".git" / "objects") < 500_000
    card.make().run("git fsck")


def test_a_clone_outlives_a_rewritten_base_but_is_not_current(repo, card):
    repo.commit({"key": "k"})
    card.make().run("echo edit > draft")
    assert clone.is_current(card.store, card.folder, "main")
    repo.git("reset", "-q", "--hard", "HEAD~")
    assert not clone.is_current(card.store, card.folder, "main")
    card.store.prune()

    saved = card.save("git log -p >/dev/null")
    assert (card.changed(saved), saved.lent_tip) == (["A draft"], card.work.head)


def test_a_copy_of_the_home_stands_on_its_own(repo, card, tmp_path):
    card.make().run("echo edit > draft")
    (tmp_path / "home").rename(tmp_path / "moved")
    moved = Card(Store(card.store.paths._replace(home=tmp_path / "moved"), repo.path))
    repo.commit({"later": "l"})
    moved.store.prune()
    assert moved.changed(moved.save()) == ["A draft"]


def test_work_kept_in_the_users_repository_is_taken_over(repo, card):
    main, work = repo.tip("main"), repo.commit({"work": "w\n"})
    other = repo.commit({"other": "o\n"})
    repo.git("reset", "-q", "--hard", main)
    repo.git("update-ref", "refs/kanban/t_1/work", work)
    repo.git("update-ref", "refs/kanban/t_1/since", f"{main}^{{tree}}")
    repo.git("update-ref", "refs/kanban/t_10/work", main)
    for _ in range(2):
        card.store.take_over("t_1", [other, "1" * 40])
    card.store.prune()

    assert card.store.existing([work, other]) == [work, other]
    assert repo.git("for-each-ref", "--format=%(refname)", "refs/kanban") == "refs/kanban/t_10/work"


def test_importing_the_store_is_cheap():
    program = "import sys, kanban_docker.workspaces.git.store; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
