"""Preparing a code card's workspace, against `git worktree add`."""

import itertools
import subprocess

from kanban_docker.home import BoardPaths
from kanban_docker.workspaces.git import clone
from kanban_docker.workspaces.git.repository import Repository
from kanban_docker.workspaces.git.store import Store, Work
from tests.bench.measuring import folder, scaled, side_by_side, timed

FILES = COMMITS = scaled(20_000, quick=200)


def history():
    for number in range(COMMITS):
        yield f"commit refs/heads/main\ncommitter Operator <operator@example.com> {10**9 + number} +0000\ndata 1\nx\n"
        for index in range(FILES) if number == 0 else [number * 7919 % FILES]:
            text = f"module {index}, edit {number}\n" * 80
            yield f"M 100644 inline p{index % 20}/q{index % 400}/f{index}.py\ndata {len(text)}\n{text}\n"


def megabytes(*paths):
    return int(subprocess.check_output(["du", "-skc", *paths]).split()[-2]) / 1000


def run():
    with folder() as root:
        subprocess.check_call(["git", "init", "-q", "-b", "main", root / "source"])
        source, numbers = Repository(root / "source"), itertools.count()
        source.git("fast-import", "--quiet", stdin="".join(history()).encode())
        source.git("repack", "-adfq")
        store = Store(BoardPaths(root / "home"), source.root)

        def prepare(target):
            tip = store.fetch("main")
            clone.make(store, target, Work(tip, tip, tip), "work", "main")
            clone.borrowed(target)

        prepare(root / "first")  # Fills the store, which happens once for each repository.

        def ours():
            target = root / f"clone{next(numbers)}"
            subprocess.call("sync")
            return timed(lambda: prepare(target))

        def theirs():
            target = root / f"tree{next(numbers)}"
            subprocess.call("sync")
            return timed(lambda: subprocess.check_call(["git", "-C", source.root, "worktree", "add", "-q", target]))

        what = f"Workspace of {FILES:,} files and {COMMITS:,} commits"
        yield what, *side_by_side(ours, theirs, rounds=7), "`git worktree add`"
        on_disk = (
            megabytes(root / "clone0", root / "clone0.source"),
            megabytes(root / "tree1", source.common_dir / "worktrees/tree1"),
        )
        yield "Its size on disk, MB", *on_disk, "`git worktree add`"
