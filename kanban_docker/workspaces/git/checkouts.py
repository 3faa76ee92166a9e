"""Checkouts of a large project's base that are made once or ahead, so that a clone need only write what differs.

    KEY.shared/N/   lies beneath checks and reviews as a layer, and never changes
    KEY.spare/N/    the next worker takes this one, and `serve` makes another
    KEY.order       asks for a spare, and is renamed KEY.filled when `serve` sees to it

Each checkout holds files/, their index, and record.json. It is made from the base alone, and no run writes to it.
"""

import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kanban_docker import files, locks
from kanban_docker.home import BoardPaths
from kanban_docker.workspaces import copies, layers
from kanban_docker.workspaces.git import index_file, lfs, objects, settings
from kanban_docker.workspaces.git.repository import NO_CONFIG, GitError, init, lines, run_git
from kanban_docker.workspaces.git.store import Store
from kanban_docker.workspaces.untrusted import remove_tree

LARGE = 500  # Files. Fewer are checked out sooner than a checkout is brought up to date.
_MOST_DRIFT = 0.05  # The share of a shared checkout's files that the base may change before it is made again
_KEPT_FOR = 86400
_MOST_KEPT = 8
_TREE = "040000"


class Edit(NamedTuple):
    path: str
    old_mode: str
    new_mode: str
    new_id: str

    @property
    def is_removal(self) -> bool:
        return not int(self.new_mode)


class Checkout(NamedTuple):
    folder: Path
    key: str  # Of all but the commit that decides what its files are
    commit: str
    size: int  # In files
    with_crlf: list[str]  # See `crlf_paths`
    has_submodules: bool

    @property
    def files(self) -> Path:
        return self.folder / "files"


class Start(NamedTuple):
    """A checkout that a clone starts from, and what the clone must change in it."""

    checkout: Checkout
    edits: list[Edit]


def lend(store: Store, base: str, tip: str, tree: str, run: layers.Borrower) -> Start | None:
    """Give a run the shared checkout as a layer, if that is worth it and can lead to `tree`."""
    shelf = _shelf(store, base, "shared")
    layers.hold(run.folder, "checkout", None)  # From a start that was cut short
    if not (_newest(shelf) or _is_large(store, tip)) or _uses_lfs(store) or not run.can_mount("checkout"):
        return None
    shelf.mkdir(parents=True, exist_ok=True)
    with locks.folder(shelf):
        today = _start(store, _usable(store, shelf), tip)
        if today and len(today.edits) <= today.checkout.size * _MOST_DRIFT:
            checkout = today.checkout
        else:
            checkout = _make(store, shelf, tip)
        _remove_unused(store.paths, shelf, but=checkout.folder)
        layers.hold(run.folder, "checkout", checkout.files)
        os.utime(shelf)
    if not (start := _start(store, checkout, tree)):
        layers.hold(run.folder, "checkout", None)
    return start


def take_spare(store: Store, base: str, tree: str, clone: Path, holder: Path) -> Start | None:
    """Move the spare's files to `clone`, and the rest of it to `holder`, if there is one that can lead to `tree`."""
    shelf = _shelf(store, base, "spare")
    if not _newest(shelf) or _uses_lfs(store):  # Before the lock, which is held while a spare is made
        return None
    with locks.folder(shelf):
        if not (start := _start(store, _usable(store, shelf), tree)):
            return None
        taken = start.checkout.folder.rename(holder)
    (taken / "files").rename(clone)
    return start._replace(checkout=start.checkout._replace(folder=taken))


def order_spare(store: Store, base: str, index: Path) -> None:
    """Have `restock` make a spare, if the clone that has this index is large."""
    if index_file.count(index) >= LARGE and not _uses_lfs(store):
        (shelf := _shelf(store, base, "spare")).mkdir(parents=True, exist_ok=True)
        if shelf.stat().st_dev == index.stat().st_dev:  # Or it could not be moved to a workspace.
            files.replace(shelf.with_suffix(".order"), json.dumps([str(store.source.root), base]).encode())


def restock(paths: BoardPaths) -> None:
    """Make the spares that have been ordered."""
    for order in paths.checkouts.glob("*.order"):
        repo, base = json.loads(order.read_bytes())
        order.replace(order.with_suffix(".filled"))
        store, shelf = Store(paths, Path(repo)), order.with_suffix(".spare")
        with store.in_use(), locks.folder(shelf):
            tip = store.fetch(base)
            today = _start(store, _usable(store, shelf), tip)
            _remove_unused(paths, shelf, but=(today.checkout if today else _make(store, shelf, tip)).folder)


def shelves(paths: BoardPaths) -> list[Path]:
    """The folders that hold checkouts, the most recently used first."""
    found = (shelf for shelf in paths.checkouts.glob("*.s*") if any(shelf.iterdir()))
    return sorted(found, key=lambda shelf: shelf.stat().st_mtime, reverse=True)


def clear(paths: BoardPaths, shelf: Path) -> None:
    """Remove those of a shelf's checkouts that no run has."""
    with locks.folder(shelf):
        _remove_unused(paths, shelf, but=None)
    if shelf.suffix == ".spare":
        shelf.with_suffix(".filled").unlink(missing_ok=True)


def expire(paths: BoardPaths, most: int = _MOST_KEPT) -> None:
    """Remove the checkouts that have not been used for a day, and the oldest if there are too many."""
    for position, shelf in enumerate(shelves(paths)):
        if position >= most or shelf.stat().st_mtime < time.time() - _KEPT_FOR:
            clear(paths, shelf)


def outdate(paths: BoardPaths) -> None:
    """Use none of today's checkouts again. Build tools would take what a later setup made to be built from them."""
    paths.checkouts.mkdir(parents=True, exist_ok=True)
    files.replace(paths.checkouts / "generation", uuid.uuid4().hex.encode())
    for filled in paths.checkouts.glob("*.filled"):
        with suppress(FileNotFoundError):  # Another setup has just ended too.
            filled.replace(filled.with_suffix(".order"))


def fill(store: Store, clone: Path, tree: str, *, on_all_cores: bool = True) -> None:
    """Write all of a tree's files into an empty clone."""
    _git(store, clone, "-c", f"checkout.workers={0 if on_all_cores else 1}", "read-tree", "--reset", "-u", tree)


def update(store: Store, clone: Path, start: Start, tree: str) -> list[str]:
    """Write what differs between a checkout and a tree into a clone. Return the tree's `crlf_paths`."""
    checkout, git_dir = start.checkout, clone.absolute() / ".git"
    shutil.copy2(checkout.folder / "index", git_dir / "index")
    if not start.edits:
        return checkout.with_crlf
    _git(store, clone, "read-tree", "--reset", "-u", checkout.commit, tree)  # With two trees, it writes only edits.
    # Finding line ends reads files, so it is done on an index of the changed ones alone.
    scratch = git_dir / "changed"
    written = (edit for edit in start.edits if not edit.is_removal and edit.new_mode != _TREE)
    entries = "".join(f"{edit.new_mode} {edit.new_id}\t{edit.path}\0" for edit in written)
    _git(store, clone, "update-index", "-z", "--index-info", stdin=os.fsencode(entries), index=scratch)
    tree_root = checkout.files if checkout.files.is_dir() else clone  # Wherever the .gitattributes files are
    found = crlf_paths(store, tree_root, index=scratch)
    scratch.unlink(missing_ok=True)
    return sorted({*checkout.with_crlf} - {edit.path for edit in start.edits} | {*found})


def hide_removed(clone: Path, edits: Iterable[Edit]) -> None:
    """Hide, in a clone that lies over a checkout, what the edits remove from that."""
    removed = {PurePosixPath(edit.path) for edit in edits if edit.is_removal}
    for path in removed:
        if removed.isdisjoint(path.parents) and not os.path.lexists(clone / path):
            (clone / path).parent.mkdir(parents=True, exist_ok=True)
            layers.hide(clone / path)


def crlf_paths(store: Store, clone: Path, index: Path | None = None) -> list[str]:
    """The files that were committed with CRLF, against their attributes."""
    patterns = (":(attr:text)", ":(attr:!text eol=lf)", ":(attr:!text eol=crlf)")
    listing = _git(store, clone, "ls-files", "--eol", "-z", *patterns, index=index)
    return [entry.partition("\t")[2] for entry in listing.split("\0") if entry.startswith(("i/crlf", "i/mixed"))]


def tolerate_line_ends(clone: Path, paths: Iterable[str]) -> None:
    """Keep the `crlf_paths` from looking changed to the worker's git."""
    patterns = (re.sub(r"[][*?\\\s]", "?", path) for path in paths)
    with open(clone / ".git" / "info" / "attributes", "ab") as attributes:
        attributes.write(lines(f"/{pattern} text=auto" for pattern in patterns))


def _git(store: Store, clone: Path, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> str:
    """Run git in a folder that no worker has had, on the store's objects: a clone may lack a checkout's commit.

    With `index`, the repository is the .git folder that holds that file.
    """
    environment = {**NO_CONFIG, "GIT_DIR": ".git", "GIT_OBJECT_DIRECTORY": str(store.root.absolute() / "objects")}
    if index:
        environment |= {"GIT_DIR": str(index.parent), "GIT_INDEX_FILE": str(index)}
    return os.fsdecode(run_git(clone, *arguments, stdin=stdin, env=environment).stdout)


def _shelf(store: Store, base: str, kind: str) -> Path:
    key = hashlib.sha256(os.fsencode(f"{store.source.root}\0{base}")).hexdigest()[:16]
    return store.paths.checkouts / f"{key}.{kind}"


def _newest(shelf: Path) -> Checkout | None:
    for record in sorted(shelf.glob("*/record.json"), reverse=True):
        with suppress(FileNotFoundError, ValueError):  # It has just been taken, or the power was cut.
            return Checkout(record.parent, *json.loads(record.read_bytes()))
    return None


def _usable(store: Store, shelf: Path) -> Checkout | None:
    checkout = _newest(shelf)
    return checkout if checkout and checkout.key == _key(store) else None


def _key(store: Store) -> str:
    chosen, generation = settings.read(store.source), store.paths.checkouts / "generation"
    place = (_boot(), os.geteuid(), store.paths.checkouts.stat().st_ino)  # A copy of the home may have other owners.
    facts = (chosen.attributes, chosen.global_attributes, chosen.normalizes_line_ends, place)
    return hashlib.sha256(repr((facts, generation.exists() and generation.read_text())).encode()).hexdigest()


@cache
def _boot() -> str:
    """Checkouts are not synced to disk, so none is trusted after the machine has been down."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return uuid.uuid4().hex


def _uses_lfs(store: Store) -> bool:
    """Then the files of a commit depend on which of them the user has downloaded so far."""
    return lfs.folder_of(store).is_dir() or lfs.folder_of(store.source).is_dir()


def _is_large(store: Store, commit: str) -> bool:
    return store.run("ls-tree", "-r", "-z", "--name-only", commit).stdout.count(b"\0") >= LARGE


def _start(store: Store, checkout: Checkout | None, tree: str) -> Start | None:
    """How to get from a checkout to a tree. None if that would not give the same files as a new checkout."""
    if not checkout:
        return None
    if checkout.commit == tree:
        return Start(checkout, [])
    try:
        fields = store.git("diff-tree", "-r", "-t", "-z", "--no-renames", checkout.commit, tree).split("\0")
    except GitError:  # The base was rewritten, and the store has let the commit go.
        return None
    edits = []
    for header, path in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, _, new_id, _ = header[1:].split()
        edits.append(Edit(path, old_mode, new_mode, new_id))
    return None if any(map(_affects_other_files, edits)) else Start(checkout, edits)


def _affects_other_files(edit: Edit) -> bool:
    if PurePosixPath(edit.path).name.lower() in (".gitattributes", ".gitmodules"):
        return True
    return (edit.old_mode == objects.SUBMODULE) != (edit.new_mode == objects.SUBMODULE)


def _make(store: Store, shelf: Path, commit: str) -> Checkout:
    key, folder = _key(store), shelf / str(time.time_ns())
    root = folder / "files"
    init(root, store.object_format)
    settings.read(store.source).write(root / ".git")
    fill(store, root, commit, on_all_cores=shelf.suffix != ".spare")  # No run is waiting for a spare.
    with_crlf = crlf_paths(store, root)
    tolerate_line_ends(root, with_crlf)
    if copies.give_to_worker(root):  # The index must know the new owner, or each run's git would read every file.
        index_file.note_new_owner(root / ".git" / "index", root, store.object_format)
    index = (root / ".git" / "index").rename(folder / "index")
    remove_tree(root / ".git")
    checkout = Checkout(folder, key, commit, index_file.count(index), with_crlf, (root / ".gitmodules").exists())
    files.replace(folder / "record.json", json.dumps(checkout[1:]).encode())  # Last: one cut short does not count.
    return checkout


def _remove_unused(paths: BoardPaths, shelf: Path, *, but: Path | None) -> None:
    for folder in shelf.iterdir():
        if folder != but and not layers.is_held(paths, folder):
            (folder / "record.json").unlink(missing_ok=True)
            remove_tree(folder)
