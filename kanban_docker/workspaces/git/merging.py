"""Three-way merges in a store, and the proof that a conflict was resolved by keeping both sides."""

import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from kanban_docker.workspaces.git import attributes, objects
from kanban_docker.workspaces.git.objects import Commit, Entry
from kanban_docker.workspaces.git.repository import GitError, MergeConflict, Repository

_MARKER_SIZE = 61
_MARKER = re.compile(rb"^(?:<{%d}|\|{%d}|={%d}|>{%d}).*\n" % ((_MARKER_SIZE,) * 4), re.MULTILINE)
_PLAIN_NOTES = {"Auto-merging", "CONFLICT (contents)"}
_REGULAR = {"100644", "100755"}


class Merge(NamedTuple):
    tree: str  # With conflict markers, unless it is clean
    is_clean: bool
    conflicts: dict[str, dict[int, Entry]]  # By path, then by git's stage: 1 is the start, 2 ours and 3 theirs
    notes: list[tuple[str, list[str]]]  # Git's name for each thing that it did, and the paths

    def require_clean(self) -> str:
        if self.is_clean:
            return self.tree
        noted = [path for kind, paths in self.notes if kind.startswith("CONFLICT") for path in paths]
        raise MergeConflict(list(self.conflicts or noted))


def merge_from(store: Repository, start: str, ours: str, theirs: str) -> Merge:
    """Merge the trees of two commits as if both had been made from `start`."""
    base, *sides = objects.read_commits(store, [start, ours, theirs])
    if sides[0].tree in (base.tree, sides[1].tree):
        return Merge(sides[1].tree, True, {}, [])
    if sides[1].tree == base.tree:
        return Merge(sides[0].tree, True, {}, [])
    return merge(store, *(_as_child(store, side, base) for side in sides))


def _as_child(store: Repository, side: Commit, base: Commit) -> str:
    """A commit with the side's tree whose only parent is `base`. Git 2.38 cannot be told the merge base."""
    if side.parents == [base.id]:
        return side.id
    board = objects.board_identity([base])
    return objects.write_commit(store, side.tree, [base.id], board, board, b"")


def merge(store: Repository, ours: str, theirs: str) -> Merge:
    """Merge two commits as `git merge` would in a checkout of `ours`, with git's built-in drivers only."""
    result = _merge_tree(store, ours, theirs)
    merged = {path for kind, paths in result.notes if kind == "Auto-merging" for path in paths}
    files = attributes.files_for(store, ours, merged)
    if not any(b"merge" in text or b"binary" in text for text in files.values()):
        return result
    with attributes.in_force(files) as options:
        return _merge_tree(store, ours, theirs, *options)


def _merge_tree(store: Repository, ours: str, theirs: str, *where: str) -> Merge:
    options = ("--write-tree", "--messages", "-z", "--allow-unrelated-histories")
    done = store.run(*where, "merge-tree", *options, ours, theirs, accept=(0, 1))
    if not done.stdout:
        raise GitError(f"git failed in {store.root}: {done.stderr.decode(errors='replace').strip()[-1000:]}")
    fields = iter(os.fsdecode(done.stdout).split("\0"))
    result = Merge(next(fields), done.returncode == 0, {}, [])
    while field := next(fields, ""):
        facts, _, path = field.partition("\t")
        mode, name, stage = facts.split()
        result.conflicts.setdefault(path, {})[int(stage)] = Entry(mode, name)
    while (count := next(fields, "")).isdigit():
        paths = [next(fields) for _ in range(int(count))]
        kind, _sentence = next(fields), next(fields)
        result.notes.append((kind, paths))
    return result


def keeps_both_sides(store: Repository, conflicted: Merge, resolved: str) -> bool:
    """Whether the commit `resolved` is that merge with both sides of each conflict whole, and nothing else."""
    edits = objects.diff(store, conflicted.tree, resolved)
    if edits.keys() != conflicted.conflicts.keys() or any(kind not in _PLAIN_NOTES for kind, _ in conflicted.notes):
        return False
    for path, (marked, result) in edits.items():
        stages = conflicted.conflicts[path]
        if not (marked and result and marked.mode == result.mode and {2, 3} <= stages.keys()):
            return False
        if any(entry.mode not in _REGULAR for entry in stages.values()):
            return False
        if 1 not in stages and stages[2].mode != stages[3].mode:
            return False
        names = [result.id, *(entry.id for entry in stages.values())]
        text, *versions = (content or b"" for content in objects.read(store, names))
        if not _is_resolution(store, dict(zip(stages, versions, strict=True)), text):
            return False
    return True


def _is_resolution(store: Repository, stages: dict[int, bytes], text: bytes) -> bool:
    if any(_MARKER.search(version + b"\n") for version in stages.values()):
        return False
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        paths = [Path(folder, str(stage)) for stage in (2, 1, 3)]
        for path in paths:
            path.write_bytes(stages.get(int(path.name), b""))
        options = ("-p", "--diff3", f"--marker-size={_MARKER_SIZE}")
        done = store.run("merge-file", *options, *map(str, paths), accept=range(256))
    if not 0 < done.returncode < 128:  # The number of conflicts. A binary file gives more.
        return False
    common, *parts = _MARKER.split(done.stdout)
    ends = {len(common)} if text.startswith(common) else set()
    for ours, start, theirs, common in zip(*[iter(parts)] * 4, strict=True):
        choices = [choice + common for choice in _both_sides(ours, start, theirs)]
        ends = {end + len(choice) for end in ends for choice in choices if text.startswith(choice, end)}
    return len(text) in ends


def _both_sides(ours: bytes, start: bytes, theirs: bytes) -> set[bytes]:
    """The ways to keep both sides of one conflict. There are none unless one side only put lines next to `start`."""
    choices = set()
    for side, other in ((ours, theirs), (theirs, ours)):
        if side.startswith(start):
            choices.add(other + side.removeprefix(start))
        if side.endswith(b"\n" + start):
            choices.add(side.removesuffix(start) + other)
    return choices
