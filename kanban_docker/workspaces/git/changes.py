"""A card's work as a change: a starting tree and an ending tree, which can be put on any commit.

The history of `Work.start` holds every commit beneath the head that is not the card's own.
"""

from collections.abc import Sequence
from contextlib import suppress

from kanban_docker.errors import Invalid
from kanban_docker.workspaces.git import merging, objects
from kanban_docker.workspaces.git.objects import Commit
from kanban_docker.workspaces.git.repository import MergeConflict
from kanban_docker.workspaces.git.store import Change, Store, Work

_PARENT_SUBJECT = "Start from the work of"
_MOST_REPLAYED = 200  # Commits. More are replayed as one.


def apply(store: Store, change: Change, onto: str) -> str:
    """The tree of `onto` with the change merged in from its own start. Raises MergeConflict."""
    return merging.merge_from(store, change.start, onto, change.end).require_clean()


def commit(store: Store, tree: str, parent: str, message: str) -> str:
    """A throwaway commit by the board. The same arguments give the same commit."""
    return commit_on(store, tree, [parent], message)


def commit_on(store: Store, tree: str, parents: Sequence[str], message: str) -> str:
    """A throwaway commit with any number of parents."""
    beneath = objects.read_commits(store, parents)
    board, text = objects.board_identity(beneath), f"{message.rstrip()}\n".encode(errors="replace")
    return objects.write_commit(store, tree, [parent.id for parent in beneath], board, board, text)


def tree_of(store: Store, commit: str) -> str:
    return objects.read_commits(store, [commit])[0].tree


def is_empty(store: Store, change: Change) -> bool:
    return change.start == change.end or len({each.tree for each in objects.read_commits(store, change)}) == 1


def begin(store: Store, base_tip: str, parents: Sequence[tuple[str, Change]]) -> Work:
    """Where a card starts: today's base, plus each parent's change in order. Raises MergeConflict."""
    start = base_tip
    for task_id, change in parents:
        tree = apply(store, change, start)
        if tree != tree_of(store, start):
            start = commit(store, tree, start, f"{_PARENT_SUBJECT} {task_id}")
    return Work(base_tip, start, start)


def settle(store: Store, work: Work, base_tips: Sequence[str]) -> Work:
    """Find what a new head stands on, after any merge, rebase or reset. Put today's tip first in `base_tips`."""
    beneath = _shared(store, work.head, [work.start, work.base_commit, *base_tips])
    if not beneath:
        raise Invalid("the card's commits share no history with its base. Make them on top of the base.")
    if beneath == [work.start]:
        return work
    bases = beneath
    if work.start != work.base_commit:
        bases = _shared(store, work.head, [work.base_commit, *base_tips]) or beneath
    base = bases[0]
    if len(bases) > 1:
        base = next((each for tip in base_tips for each in bases if store.contains(tip, each)), base)
    start = _combine(store, base, beneath)
    if beneath == bases and work.start != work.base_commit:
        start = _with_copied_parents(store, work, start)
    return Work(base, start, work.head)


def _shared(store: Store, head: str, others: Sequence[str]) -> list[str]:
    """The newest commits that `head` has in common with any of the others."""
    return store.git("merge-base", "--all", head, *dict.fromkeys(others), accept=(0, 1)).split()


def _combine(store: Store, base: str, beneath: list[str]) -> str:
    """Merge all that a head stands on. What conflicts with the base is left out, so the diff shows how it ended."""
    if len(beneath) == 1:
        return beneath[0]
    start = base
    for other in sorted(set(beneath) - {base}):
        merged = merging.merge(store, start, other)
        tree = merged.tree if merged.is_clean else tree_of(store, start)
        start = commit_on(store, tree, [start, other], "Combine what the card stands on")
    return start


def _with_copied_parents(store: Store, work: Work, start: str) -> str:
    """Add the parents' change to `start` if the head has it without their commits, as after a rebase or a squash."""
    try:
        tree = apply(store, Change(work.base_commit, work.start), start)
    except MergeConflict:
        return start
    if tree == tree_of(store, start):
        return start
    has_copy = any(map(_is_parents_work, objects.list_commits(store, work.head, f"^{start}")))
    if has_copy or _size(store, tree, work.head) < _size(store, start, work.head):
        return commit(store, tree, start, f"{_PARENT_SUBJECT} the card's parents")
    return start


def _is_parents_work(commit: Commit) -> bool:
    return commit.is_by_board and commit.message.startswith(_PARENT_SUBJECT.encode())


def _size(store: Store, old: str, new: str) -> int:
    """The files and lines that differ."""
    rows = store.run("diff-tree", "-r", "--numstat", old, new).stdout.splitlines()
    return len(rows) + sum(int(count) for row in rows for count in row.split(b"\t")[:2] if count.isdigit())


def update(store: Store, work: Work, onto: Work) -> Work:
    """Put the card's change on `onto.start`, leaving behind whatever the base has lost. Raises MergeConflict."""
    if work.start == onto.start:
        return work
    if work.head == work.start:
        return Work(onto.base_commit, onto.start, onto.start)
    tree = apply(store, work.change, onto.start)
    if not can_merge(store, work, onto):
        head = replay(store, work.change, onto.start, tree)
    elif work.base_commit == onto.base_commit and is_empty(store, Change(work.start, onto.start)):
        return work
    else:
        head = commit_on(store, tree, [work.head, onto.start], "Merge the base")
    return Work(onto.base_commit, onto.start, head)


def can_merge(store: Store, work: Work, onto: Work) -> bool:
    """Whether merging the base into the head leaves the card on `onto.start`, with nothing that the base has lost."""
    if not set(_shared(store, work.head, [work.start, onto.base_commit])) <= set(
        _shared(store, work.head, [work.start])
    ):
        return False  # The base has had some of the card's commits, and a merge would follow it in reverting them.
    extra = objects.list_commits(store, work.start, f"^{onto.base_commit}")
    if not extra:
        return is_empty(store, Change(onto.base_commit, onto.start))
    if not all(each.is_by_board for each in extra):
        return False
    merged = merging.merge(store, onto.base_commit, work.start)
    return merged.is_clean and merged.tree == tree_of(store, onto.start)


def replay(store: Store, change: Change, onto: str, tree: str, *, skip: Sequence[str] = ()) -> str:
    """Copy a change's own commits to `onto`, ending in `tree`. They become one if they do not lead there singly.

    Whatever the commits in `skip` reach is not copied.
    """
    commits = objects.list_commits(store, "--no-merges", change.end, *(f"^{each}" for each in (change.start, *skip)))
    own = [each for each in commits if not _is_parents_work(each)]
    head, reached = onto, tree_of(store, onto)
    if reached == tree:
        return onto
    if len(own) <= _MOST_REPLAYED and all(each.parents for each in own):
        with suppress(MergeConflict):
            for each in own:
                if (after := apply(store, Change(each.parents[0], each.id), head)) != reached:
                    head = objects.write_commit(store, after, [head], each.author, each.committer, each.message)
                    reached = after
            if reached == tree:
                return head
    if not (written := [each for each in own if not each.is_by_board]):
        return commit(store, tree, onto, "Carry over the card's work")
    message = b"\n".join(each.message.rstrip() + b"\n" for each in written[:_MOST_REPLAYED])
    return objects.write_commit(store, tree, [onto], written[0].author, written[-1].committer, message)


def join(store: Store, head: str, edits: Change) -> str:
    """Add to `head` what a person did on the card's branch, from its old tip to its new. Raises MergeConflict."""
    if head == edits.start or store.contains(edits.end, head):
        return edits.end
    if store.contains(head, edits.end) and store.contains(edits.end, edits.start):
        return head
    tree = apply(store, edits, head)
    if store.contains(head, edits.start):
        return commit_on(store, tree, [head, edits.end], "Merge the commits on the card's branch")
    return replay(store, edits, head, tree, skip=[head])


def is_same(store: Store, approved: Change, new: Change) -> bool:
    """Whether `new` is provably `approved` on another start: applied cleanly, or with both sides kept whole."""
    merged = merging.merge_from(store, approved.start, new.start, approved.end)
    if merged.is_clean:
        return merged.tree == tree_of(store, new.end)
    return merging.keeps_both_sides(store, merged, new.end)


def files(store: Store, change: Change) -> list[str]:
    listing = store.run("diff-tree", "-r", "--no-renames", "--name-only", "-z", *change).stdout
    return listing.decode(errors="replace").split("\0")[:-1]
