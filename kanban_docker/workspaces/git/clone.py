"""Makes a private clone. It borrows a snapshot of its base's history from the store, so no history is copied.

    <name>/            the clone, which is the worker's to wreck
    <name>.source/     ours:
        N/objects      a link to a snapshot, or a folder with the card's own objects
        N/lfs/objects  the LFS files that it may read
        skeleton/      its .git as first made
        index          its index as first made, dated to that moment
        record.json    what it was made from, and last saved as

The clone finds these by a relative path, which holds both on the host and in a container.
"""

import json
import os
import shutil
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import kanban_docker.guest
from kanban_docker import files
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.workspaces import copies, layers, owner
from kanban_docker.workspaces.git import checkouts, index_file, lfs, merging, object_files, objects, settings, snapshots
from kanban_docker.workspaces.git.repository import NO_CONFIG, Repository, init, lines, run_git
from kanban_docker.workspaces.git.snapshots import View
from kanban_docker.workspaces.git.store import Change, Store, Work
from kanban_docker.workspaces.untrusted import remove_tree

_CONFIG = """
[gc]
	auto = 0
[submodule]
	active = .
[filter "lfs"]
	clean = sh .git/lfs-filter clean
	smudge = sh .git/lfs-filter smudge
	required = true
"""


class Borrowed(NamedTuple):
    """Something that a container needs, read-only, in order to use the clone."""

    source: Path
    place: PurePosixPath  # From the folder that holds the clone


class Record(NamedTuple):
    """What we know of a clone without looking into it."""

    work: Work | None  # As it was made; None if version 0.1 made it
    lent_tip: str
    lent_commits: list[str]  # The tips of all the branches that it was shown
    view_key: str
    saved: str
    conflicted_tree: str | None = None  # What was checked out, if a change was applied with conflicts
    conflicted_paths: list[str] = []
    is_at_saved: bool = True  # False if the last save made a commit that the clone is not on

    @classmethod
    def read(cls, folder: Path) -> Record | None:
        try:
            fields = json.loads((sources_of(folder) / "record.json").read_bytes())
        except FileNotFoundError:
            return None
        return cls(**{**fields, "work": Work(*fields["work"]) if fields["work"] else None})

    def write(self, folder: Path) -> None:
        files.replace(sources_of(folder) / "record.json", json.dumps(self._asdict()).encode(), synced=True)


def sources_of(clone: Path) -> Path:
    return clone.with_name(f"{clone.name}.source")


def make(
    store: Store,
    folder: Path,
    work: Work,
    branch: str,
    base: str,
    *,
    conflicted: Change | None = None,
    on_host: bool = False,
    takes_spare: bool = False,
    layered_for: layers.Borrower | None = None,
) -> None:
    """Replace whatever is at `folder` with a clone that has `branch` checked out at the work's head.

    With `conflicted`, that change is applied on top and left uncommitted, with its conflicts.
    A large project's files are not all written if the clone `takes_spare`, or may be `layered_for` a throwaway run.
    Hand the clone to a worker only once this has returned.
    """
    sources = sources_of(folder)
    for path in (sources, folder):
        remove_tree(path)
        path.mkdir(parents=True)
    with store.in_use():
        view = store.view(base)
        tip = view.branches[f"refs/heads/{base}"]
        merge, tree, own, trees = None, work.head, [work.head], [tip, work.head]
        if conflicted:
            merge = merging.merge_from(store, conflicted.start, work.head, conflicted.end)
            tree = merge.tree
            own += [tree, *(entry.id for stages in merge.conflicts.values() for entry in stages.values())]
            trees += [tree, conflicted.end]
        lent = _lend(store, view, sources, own, trees)
        refs = {**view.tags, **view.branches, f"refs/heads/{branch}": work.head}
        spare = checkouts.take_spare(store, base, tree, folder, sources / "spare") if takes_spare else None
        shared = checkouts.lend(store, base, tip, tree, layered_for) if layered_for else None
        _init(store, folder, lent, f"ref: refs/heads/{branch}", refs, view.shallow)
        shutil.copytree(folder / ".git", sources / "skeleton")
        submodules = _check_out(store, folder, sources, tree, spare or shared)
    if shared:
        checkouts.hide_removed(folder, shared.edits)
    else:
        shutil.copyfile(folder / ".git" / "index", sources / "index")
    record = Record(work, tip, sorted(set(view.branches.values())), view.key, work.head)
    if merge:
        _mark_unmerged(folder, merge)
        record = record._replace(conflicted_tree=merge.tree, conflicted_paths=sorted(merge.conflicts))
    if spare:
        _give_changes_to_worker(folder, spare, submodules)
        remove_tree(spare.checkout.folder)
    elif not on_host:  # There the worker is us, and git refuses a clone that has another owner.
        _give_to_worker(store, folder, is_whole=not (shared or merge))
    if not shared:
        os.utime(sources / "index")
    record.write(folder)  # Last, so that a clone cut short does not count.


def is_current(store: Store, folder: Path, base: str) -> bool:
    """Whether the clone is intact, is on the commit last saved from it, and was shown the base as it is today."""
    record = Record.read(folder)
    if not record or not record.work or not record.is_at_saved:
        return False
    if not os.path.isdir(folder / ".git") or not (sources_of(folder) / "0" / "objects").is_dir():
        return False
    return store.fetch(base) == record.lent_tip and store.view(base).key == record.view_key


def borrowed(clone: Path) -> list[Borrowed]:
    """List what a container must mount for the clone. This reads our own folder beside it, never the clone."""
    sources, found = sources_of(clone), []
    record = Record.read(clone)
    is_users_own = not record or not record.work  # Version 0.1 lent the user's own object folders.
    for link in sorted([*sources.glob("[0-9]*/objects"), *sources.glob("[0-9]*/lfs/objects")]):
        folder, place = link.resolve(), PurePosixPath(link.relative_to(clone.parent))
        if is_users_own and os.geteuid() == 0 and not owner.worker_can("-r", folder):
            grant = f"setfacl -R -m u:{owner.UNPRIVILEGED_ID}:rX,d:u:{owner.UNPRIVILEGED_ID}:rX {folder}"
            raise Forbidden(f"the worker cannot read {folder}. Grant it, as with `{grant}`, then unblock the card.")
        found.append(Borrowed(folder, place))
        if (folder / "info" / "alternates").exists():  # It names host paths; the clone has its own list.
            found.append(Borrowed(Path(os.devnull), place / "info" / "alternates"))
    return found


def submodule(source: Repository, path: str) -> Repository | None:
    """The source's checkout of a submodule, or its main working tree's if it is a linked one."""
    for root in (source.root, source.common_dir.parent):
        if (folder := root / path).resolve() == folder and (folder / ".git").exists():
            return Repository(folder)
    return None


def _mark_unmerged(clone: Path, merge: merging.Merge) -> None:
    """Put each conflict's versions in the index, as `git merge` leaves them."""
    entries = []
    for path, stages in merge.conflicts.items():
        entries.append(f"0 {'0' * len(merge.tree)}\t{path}\0")  # Removes the merged entry
        entries += [f"{entry.mode} {entry.id} {stage}\t{path}\0" for stage, entry in stages.items()]
    _git(clone, "update-index", "-z", "--index-info", stdin=os.fsencode("".join(entries)))


def _git(clone: Path, *arguments: str, stdin: bytes = b"") -> str:
    """Run git in a clone that no worker has had yet."""
    return os.fsdecode(run_git(clone, *arguments, stdin=stdin, env={**NO_CONFIG, "GIT_DIR": ".git"}).stdout)


def _lend(store: Store, view: View, sources: Path, own: list[str], trees: list[str]) -> list[Path]:
    """Lend a view, the objects that `own` adds to it, and the LFS files of `trees`. Return the object folders."""

    def new_folder() -> Path:
        (folder := sources / str(len(list(sources.glob("[0-9]*"))))).mkdir()
        return folder

    first = new_folder()
    store.lend(view, first / "objects")
    lfs.lend(store, store.source, trees, first / "lfs" / "objects")
    object_files.make_readable(first / "lfs")
    if set(own) <= set(view.roots):
        return [first / "objects"]
    second = new_folder()
    (pack := second.absolute() / "objects" / "pack" / "pack-own.pack").parent.mkdir(parents=True)
    revisions = lines([*own, *(f"^{commit}" for commit in view.branches.values())])
    with open(pack, "wb") as file:
        store.run("pack-objects", "-q", "--revs", "--stdout", stdin=revisions, stdout=file)
    store.run("index-pack", str(pack))
    object_files.make_readable(second)
    return [first / "objects", second / "objects"]


def _init(store: Store, clone: Path, lent: list[Path], head: str, refs: dict[str, str], shallow: list[str]) -> None:
    init(clone, store.object_format)
    git_dir = clone / ".git"
    alternates = (os.path.relpath(folder, git_dir / "objects") for folder in lent)
    (git_dir / "objects" / "info" / "alternates").write_bytes(lines(alternates))
    (git_dir / "HEAD").write_bytes(lines([head]))
    (git_dir / "packed-refs").write_bytes(lines(f"{target} {name}" for name, target in refs.items()))
    with open(git_dir / "config", "a") as config:
        config.write(_CONFIG)
    settings.read(store.source).write(git_dir)
    shutil.copyfile(Path(kanban_docker.guest.__file__).with_name("lfs-filter.sh"), git_dir / "lfs-filter")
    if cuts := {*shallow, *store.shallow_commits()}:
        (git_dir / "shallow").write_bytes(lines(sorted(cuts)))


def _check_out(store: Store, clone: Path, sources: Path, tree: str, start: checkouts.Start | None = None) -> list[str]:
    """Write a tree's files, or those that differ from `start`. Return the paths of the submodules that it added."""
    if start:
        checkouts.tolerate_line_ends(clone, checkouts.update(store, clone, start, tree))
    else:
        checkouts.fill(store, clone, tree)
        checkouts.tolerate_line_ends(clone, checkouts.crlf_paths(store, clone))
    if not (start.checkout.has_submodules if start else (clone / ".gitmodules").exists()):
        return []
    added = []
    for entry in _git(clone, "ls-files", "--stage", "-z").split("\0"):
        if entry.startswith(objects.SUBMODULE):
            commit, path = entry.split()[1], entry.partition("\t")[2]
            if checkout := submodule(store.source, path):  # If not, it is empty in the source too.
                _add_submodule(store.of_submodule(checkout), clone / path, sources, commit)
                added.append(path)
    return added


def _give_to_worker(store: Store, clone: Path, *, is_whole: bool) -> None:
    """Change a clone's owner. If it `is_whole`, with each file of its index, spare git from reading them again."""
    if copies.give_to_worker(clone) and is_whole:
        index_file.note_new_owner(index := clone / ".git" / "index", clone, store.object_format)
        shutil.copyfile(index, sources_of(clone) / "index")


def _give_changes_to_worker(clone: Path, spare: checkouts.Start, submodules: list[str]) -> None:
    """The rest is the worker's already, and to touch it would have its git read every file again."""
    for folder in (".git", *submodules):
        copies.give_to_worker(clone / folder)
    if os.geteuid() == 0:
        for edit in spare.edits:  # These name each folder on the way, too.
            if not edit.is_removal:
                os.lchown(clone / edit.path, *owner.worker_ids())


def _add_submodule(store: Store, folder: Path, sources: Path, commit: str) -> None:
    with store.in_use():
        if not snapshots.exists(store, View({"HEAD": commit}, {}, store.shallow_commits())):
            if not store.source.commit(commit):
                raise Invalid(f"the submodule {store.source.root} lacks commit {commit[:12]}. Run `git fetch` there.")
            store.copy_in([commit])
        view = View({"HEAD": commit}, {}, store.shallow_commits())
        _init(store, folder, _lend(store, view, sources, [commit], [commit]), commit, {}, view.shallow)
        _check_out(store, folder, sources, commit)
