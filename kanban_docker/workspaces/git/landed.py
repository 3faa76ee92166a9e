"""Whether a card has landed, judged by what its base holds. A commit's message only says where to look."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kanban_docker.workspaces.git import changes, merging, objects
from kanban_docker.workspaces.git.objects import SUBMODULE, Edit
from kanban_docker.workspaces.git.store import Change, Store, Work

_CARD = re.compile(r"^Kanban-Card: (\S+)$", re.MULTILINE)
_REVERT = re.compile(r"^This reverts commit ([0-9a-f]{7,64})\b", re.MULTILINE)
_WORD = re.compile(rb"[\w\x80-\xff]")


class _Logged(NamedTuple):
    id: str
    parents: list[str]
    author: str  # With the date
    message: str
    edits: dict[str, Edit]  # Against the first parent

    @property
    def cards(self) -> list[str]:
        return _CARD.findall(self.message)

    @property
    def signature(self) -> tuple[str, str, frozenset[str]]:
        """What a rebase keeps."""
        return self.author, self.message, frozenset(self.edits)


class _History:
    """The commits that `tip` has and `since` lacks, parents first."""

    def __init__(self, store: Store, tip: str, since: str | None, *, edits: bool = True) -> None:
        options = ["--topo-order", "--reverse", "-z", "--format=%H %P%x00%an %ae %at%x00%B"]
        if edits:
            options += [*objects.RAW_DIFF, "--root", "--diff-merges=first-parent"]
        output = store.run("log", *options, f"{since}..{tip}" if since else tip, "--").stdout
        self.tip = tip
        self.all: dict[str, _Logged] = {}
        for (ids, author, message), edited in objects.parse_diffs(output, header_fields=3):
            commit, *parents = ids.split()
            self.all[commit] = _Logged(commit, parents, author, message, edited)
        # What a landing merged in was written by a worker, whose messages prove nothing.
        trusted = self.reach(tip, into_landings=False)
        self.commits = [commit for commit in self.all.values() if commit.id in trusted]
        self.reverted = [name for commit in self.commits for name in _REVERT.findall(commit.message)]

    def reach(self, start: str, *, into_landings: bool = True) -> set[str]:
        reached, pending = set(), [start]
        while pending:
            if (commit := self.all.get(pending.pop())) and commit.id not in reached:
                reached.add(commit.id)
                pending += commit.parents if into_landings or not commit.cards else commit.parents[:1]
        return reached

    def is_reverted(self, commit: str) -> bool:
        return commit.startswith(tuple(self.reverted))

    def arrival(self, commit: str) -> _Logged:
        """The commit on the base's own line that first had this one."""
        descendants = {commit}
        for each in self.all.values():
            if not descendants.isdisjoint(each.parents):
                descendants.add(each.id)
        found = self.all[self.tip]
        while found.parents and found.parents[0] in descendants:
            found = self.all[found.parents[0]]
        return found


def find_landed(store: Store, old_tip: str | None, tip: str, waiting: Mapping[str, Work]) -> dict[str, str]:
    """The cards whose whole change has reached the base since `old_tip`, each with the commit that brought it.

    A card that changes nothing is never among them.
    """
    if old_tip == tip or not waiting:
        return {}
    names = list({name for work in waiting.values() for name in work})
    present = {name for name, found in zip(names, objects.resolve(store, names), strict=True) if found}
    waiting = {task_id: work for task_id, work in waiting.items() if present.issuperset(work)}
    bases = {work.base_commit for work in waiting.values()}
    since = old_tip or store.git("merge-base", "--octopus", tip, *bases, accept=(0, 1)) or None
    history = _History(store, tip, since)
    edits = objects.diff_many(store, {task_id: work.change for task_id, work in waiting.items()})
    # A rebased copy of an old commit brings nothing, though it may pass through the state that a card restores.
    old = {commit.signature for commit in _History(store, old_tip, tip).commits} if old_tip else set()
    new = [commit for commit in history.commits if commit.signature not in old and not history.is_reverted(commit.id)]
    touched = {path for commit in history.commits for path in commit.edits}
    named = {task_id for commit in new for task_id in commit.cards}
    candidates = {}
    for task_id, work in waiting.items():
        if edits[task_id] and (task_id in named or work.head in history.all or not touched.isdisjoint(edits[task_id])):
            beneath = history.reach(work.base_commit)
            related = [
                each for each in new if task_id in each.cards or not each.edits.keys().isdisjoint(edits[task_id])
            ]
            candidates[task_id] = list(dict.fromkeys([*(each.id for each in related if each.id not in beneath), tip]))
    landed = {}
    for task_id, commits in _without_untouched(store, candidates, edits).items():
        if commit := _brought_by(store, history, waiting[task_id], edits[task_id], commits):
            landed[task_id] = commit
    return landed


def _without_untouched(
    store: Store, candidates: dict[str, list[str]], edits: dict[str, dict[str, Edit]]
) -> dict[str, list[str]]:
    """Drop, in one call, each commit in which one of the card's files is still as the card found it."""
    before = {
        task_id: {path: old.id if old else None for path, (old, new) in edits[task_id].items() if _is_content(old, new)}
        for task_id in candidates
    }
    names = list({f"{commit}:{path}" for key in candidates for commit in candidates[key] for path in before[key]})
    now = dict(zip(names, objects.resolve(store, names), strict=True))
    return {
        key: [commit for commit in commits if all(now[f"{commit}:{path}"] != old for path, old in before[key].items())]
        for key, commits in candidates.items()
    }


def _is_content(old: objects.Entry | None, new: objects.Entry | None) -> bool:
    """Whether an edit is to a file's bytes, and not to a mode or a submodule."""
    if any(side.mode == SUBMODULE for side in (old, new) if side):
        return False
    return not (old and new and old.id == new.id)


def _brought_by(store: Store, history: _History, work: Work, edits: dict[str, Edit], commits: list[str]) -> str | None:
    if work.head in history.all:  # Merged, perhaps with conflicts that a person resolved
        arrival = history.arrival(work.head).id
        if not history.is_reverted(arrival) and not _is_undone(store, history, work.change, edits, arrival):
            return arrival
    for commit in commits:
        is_there = _holds(store, work.change, commit) or _is_landing(store, work.change, history.all.get(commit))
        if is_there and (commit == history.tip or not _is_undone(store, history, work.change, edits, commit)):
            return commit
    return None


def _holds(store: Store, change: Change, commit: str) -> bool:
    """Whether applying the change to the commit would do nothing."""
    merged = merging.merge_from(store, change.start, commit, change.end)
    return merged.is_clean and merged.tree == changes.tree_of(store, commit)


def _is_landing(store: Store, change: Change, commit: _Logged | None) -> bool:
    """Whether the commit is the change applied to its parent. A union merge may add lines each time it is applied."""
    if not commit or not commit.parents:
        return False
    merged = merging.merge_from(store, change.start, commit.parents[0], change.end)
    return merged.is_clean and merged.tree == changes.tree_of(store, commit.id)


def _is_undone(store: Store, history: _History, change: Change, edits: dict[str, Edit], commit: str) -> bool:
    """Whether a merge discarded what the commit brought, or a later commit did nothing but take it out."""
    if _with_traces(store, change, edits, [history.tip]):
        return False
    arrival = history.arrival(commit)
    if not arrival.edits:
        return True
    earlier = history.reach(arrival.id)
    later = [each for each in history.commits if each.id not in earlier]
    if not any(each.edits and each.edits.keys() <= edits.keys() for each in later):
        return False
    return merging.merge_from(store, change.start, history.tip, change.end).is_clean


def lost_commits(store: Store, old_tip: str, tip: str) -> list[str]:
    """The commits that the base has dropped since `old_tip`, and those that it says it has reverted."""
    if old_tip == tip:
        return []
    dropped = store.git("rev-list", f"{tip}..{old_tip}", "--").split()
    reverted = objects.resolve(store, _History(store, tip, old_tip, edits=False).reverted)
    return list(dict.fromkeys([*dropped, *filter(None, reverted)]))


def still_landed(store: Store, tip: str, task_id: str, change: Change, commit: str) -> str | None:
    """The commit that stands for a landing that the base dropped or reverted, or None if nothing of it is left."""
    edits = objects.diff(store, *change)
    if not edits:
        return tip
    history = _History(store, tip, commit)
    # What the base had before the landing is no sign of it.
    earlier = _with_traces(store, change, edits, [f"{commit}^"]).get(f"{commit}^", set())
    edits = {path: edit for path, edit in edits.items() if path not in earlier} or edits
    is_left = bool(_with_traces(store, change, edits, [tip])) or _holds(store, change, tip)
    if store.contains(tip, commit):
        stand_in: str | None = commit
    else:
        stand_in = _stand_in(store, history, task_id, change, edits)
    if is_left:
        return stand_in or tip
    if not stand_in or history.is_reverted(commit) or history.is_reverted(stand_in):
        return None
    return stand_in  # Later commits have changed all that it did.


def _stand_in(store: Store, history: _History, task_id: str, change: Change, edits: dict[str, Edit]) -> str | None:
    for commit in reversed(history.commits):
        if task_id in commit.cards and commit.edits:
            return commit.id
    related = [commit.id for commit in history.commits if not commit.edits.keys().isdisjoint(edits)]
    traces = _with_traces(store, change, edits, related)
    return next((commit for commit in related if commit in traces), None)


def _with_traces(store: Store, change: Change, edits: dict[str, Edit], commits: Sequence[str]) -> dict[str, set[str]]:
    """The commits that have some of the change, each with the files that show it."""
    traces: dict[str, set[str]] = {}
    for commit, present in zip(commits, objects.resolve(store, commits), strict=True):
        if not present:
            continue
        differing = {path: now for path, (_, now) in objects.diff(store, change.start, commit).items() if path in edits}
        found = {path for path, now in differing.items() if now == edits[path].new}
        versions = {
            path: [side.id if side else "" for side in (*edits[path], now)]
            for path, now in differing.items()
            if now and path not in found
        }
        names = list({name for sides in versions.values() for name in sides if name})
        texts = dict(zip(names, objects.read(store, names), strict=True))
        found |= {path for path, sides in versions.items() if _shows(*(texts.get(name) or b"" for name in sides))}
        if found:
            traces[commit] = found
    return traces


def _shows(start: bytes, end: bytes, now: bytes) -> bool:
    """Whether a file has part of an edit, and not just a common line that another edit has too.

    The lines that both added must be half of what either added. An edit that only removes is judged by removals.
    """
    before, after, today = (Counter(filter(_WORD.search, text.splitlines())) for text in (start, end, now))
    ours, theirs = after - before, today - before
    if not ours:
        ours, theirs = before - after, before - today
    shared = _length((ours & theirs).elements())
    return shared > 0 and 2 * shared >= min(_length(ours.elements()), _length(theirs.elements()))


def _length(lines: Iterable[bytes]) -> int:
    return sum(len(line.strip()) for line in lines)
