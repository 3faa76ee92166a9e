"""Checkouts that are made ahead or shared give the same files as a new one."""

import os
import random
import shutil
import stat
import time
from pathlib import PurePosixPath

import pytest

from kanban_docker.workspaces import layers
from kanban_docker.workspaces.git import checkouts, clone
from kanban_docker.workspaces.git.store import Work
from tests.support.clones import Card

NAMES = ("a", "b", "é c")


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(checkouts, "LARGE", 1)


def stock(card):
    checkouts.order_spare(card.store, "main", clone.sources_of(card.make().folder) / "index")
    checkouts.restock(card.store.paths)


def spares(card):
    return list(card.store.paths.checkouts.glob("*.spare/*"))


def run_of(card, number=1):
    return layers.Borrower(card.store.paths.runs / str(number), lambda _: True)


def seen(*stack):
    """What an overlay of these folders would show."""
    names = {PurePosixPath(path.relative_to(folder)) for folder in stack for path in folder.rglob("*")}
    found = {}
    for name in names:
        if name.parts[0] != ".git" and (holder := layers.showing(stack, name)):
            mode = (path := holder / name).lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else stat.S_ISLNK(mode) and os.readlink(path)
            found[name] = stat.filemode(mode), content
    return found


def commit_at_random(repo, chance):
    shutil.rmtree(root := repo.path / "tree", ignore_errors=True)

    def fill(folder, depth):
        folder.mkdir()
        for path in (folder / name for name in NAMES):
            kind = chance.choice(["none", "file", "program", "link", *["folder"] * (3 if depth < 3 else 0)])
            if kind == "folder":
                fill(path, depth + 1)
            elif kind == "link":
                path.symlink_to(chance.choice(NAMES))
            elif kind != "none":
                path.write_text(chance.choice("xy"))
                path.chmod(0o755 if kind == "program" else 0o644)

    fill(root, 1)
    return repo.commit({})


@pytest.mark.parametrize("seed", range(6))
def test_any_two_trees(card, repo, seed):
    chance = random.Random(seed)
    base = commit_at_random(repo, chance)
    stock(card)
    repo.git("checkout", "-qb", "side")
    commit_at_random(repo, chance)
    work = Work(base, base, card.store.fetch("side"))
    expected = seen(card.make(work).folder)
    from_spare = Card(card.store, "t_2").make(work, takes_spare=True)
    layered = Card(card.store, "t_3").make(work, layered_for=(run := run_of(card)))

    assert spares(card) == []
    assert seen(from_spare.folder) == seen(layered.folder, layers.Layers.of(run.folder).checkout) == expected
    assert {path.lstat().st_uid for path in from_spare.folder.rglob("*")} == {card.folder.stat().st_uid}
    assert (from_spare.run("git status -s"), from_spare.changed(from_spare.save())) == ("", card.changed(card.save()))


@pytest.mark.parametrize("file", [".gitattributes", ".git/info/attributes"])
def test_new_attributes_apply_to_files_that_have_not_changed(card, repo, file):
    stock(card)
    card.make(layered_for=run_of(card))
    repo.commit({file: "*.txt text eol=crlf\n"})

    assert (card.make(takes_spare=True).folder / "app.txt").read_bytes() == b"one\r\n"
    stack = [card.make(layered_for=run_of(card)).folder, *layers.Layers.of(run_of(card).folder).of_workspace]
    assert seen(*stack)[PurePosixPath("app.txt")][1] == b"one\r\n"


def test_files_committed_with_crlf_do_not_look_changed(card, repo):
    repo.commit({"old.txt": "a\r\n", "edited.txt": "a\r\n"})
    (repo.path / ".gitattributes").write_text("*.txt text\n")
    repo.git("add", ".gitattributes")
    repo.git("commit", "-qm", "attributes")
    stock(card)
    (repo.path / "edited.txt").write_text("b\r\n")
    blob = repo.git("hash-object", "-w", "--no-filters", "edited.txt")
    repo.git("update-index", "--cacheinfo", f"100644,{blob},edited.txt")
    repo.git("commit", "-qm", "edit")

    assert card.make(takes_spare=True).run("touch *.txt; git status -s") == ""
    assert (spares(card), card.changed(card.save())) == ([], [])


@pytest.mark.parametrize(
    ("script", "changed"),
    [
        ("cp -p a/x /tmp/x.$$; echo 3 > a/x; touch -r /tmp/x.$$ a/x; rm /tmp/x.$$", ["M a/x"]),
        ("mv a c; mv b a; mv c b", ["M a/x", "M b/x"]),
        ("git update-index --assume-unchanged a/x; echo 3 > a/x", ["M a/x"]),
        ("echo 3 > a/x; git commit -qam three; git checkout -q HEAD^ a/x", []),
    ],
)
def test_a_save_skips_only_files_that_nobody_has_touched(card, repo, script, changed):
    repo.commit({"a/x": "1\n", "b/x": "2\n"})
    stock(card)

    assert card.changed(card.make(takes_spare=True).save(script)) == changed


def test_what_is_kept_is_bounded_and_expires_unless_a_run_has_it(card, repo):
    paths = card.store.paths
    stock(card)
    stock(card)
    for number in range(1, 4):  # Each commit changes too much of so small a project.
        repo.commit({"app.txt": str(number)})
        card.make(layered_for=run_of(card, min(number, 2)))
    assert (len(spares(card)), len(list(paths.checkouts.glob("*.shared/*")))) == (1, 2)

    checkouts.expire(paths)
    assert len(list(paths.checkouts.glob("*/*"))) == 3
    shutil.rmtree(run_of(card, 2).folder)
    for shelf in checkouts.shelves(paths):
        os.utime(shelf, (time.time() - 90_000,) * 2)
    checkouts.expire(paths)
    assert list(paths.checkouts.glob("*/*/files")) == [layers.Layers.of(run_of(card, 1).folder).checkout]


def test_a_spare_that_is_older_than_a_setup_is_replaced(card):
    stock(card)
    [old] = spares(card)
    checkouts.outdate(card.store.paths)
    card.make(takes_spare=True)
    assert spares(card) == [old]

    checkouts.restock(card.store.paths)
    card.make(takes_spare=True)
    assert spares(card) == []


@pytest.mark.parametrize("takes_spare", [False, True])
def test_git_need_not_read_a_new_clones_files_and_still_sees_an_edit(card, repo, takes_spare):
    repo.commit({"x" * length: "1\n" for length in range(1, 10)} | {"é/x": "1\n"})
    stock(card)

    assert card.make(takes_spare=takes_spare).run("git diff-files --name-only; git fsck --no-progress") == ""
    assert card.run("echo 2 > x; git status -s") == "M x"
    assert card.changed(card.save()) == ["M x"]
