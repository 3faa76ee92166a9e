"""The histories that a store lends to clones. Each is an object folder that holds one view and nothing else.

    lent/KEY/objects/    never changes once made, so it can be mounted or sent while the base moves on
    lent/KEY/view.json
    lent/KEY/users/      where each link to it was made

A snapshot shares its packs, by hard links, with an earlier one that holds nothing outside its view.
The caller holds the store's lock.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from kanban_docker.workspaces.git import object_files
from kanban_docker.workspaces.git.repository import Repository, init, lines
from kanban_docker.workspaces.untrusted import remove_tree

_SPARES = 5  # Kept though unused, to build on after the base's last few commits are rewritten


class View(NamedTuple):
    """What a clone may read of its base."""

    branches: dict[str, str]  # By full name: the base, and those of `origin`
    tags: dict[str, str]
    shallow: list[str]

    @property
    def roots(self) -> list[str]:
        return sorted({*self.branches.values(), *self.tags.values()})

    @property
    def key(self) -> str:
        return hashlib.sha256(repr((self.roots, self.shallow)).encode()).hexdigest()[:24]


def exists(store: Repository, view: View) -> bool:
    return (store.root / "lent" / view.key).is_dir()


def lend(store: Repository, view: View, link: Path) -> None:
    """Make `link` lead to the objects of a view. They are kept for as long as it does."""
    snapshot = store.root / "lent" / view.key
    if not snapshot.is_dir():
        _build(store, view, snapshot)
        for old in _newest_first(store)[_SPARES:]:
            if old != snapshot and not _is_used(old):
                _remove(old)
    # Both paths are relative, so that a copy of the home stands on its own.
    snapshot, link = snapshot.resolve(), link.parent.resolve() / link.name
    user = os.fsencode(os.path.relpath(link, snapshot))
    (snapshot / "users" / hashlib.sha256(user).hexdigest()[:24]).write_bytes(user)
    link.symlink_to(os.path.relpath(snapshot / "objects", link.parent))


def prune(store: Repository, current: list[View]) -> list[View]:
    """Remove the snapshots that no clone uses, but for those of the current views. Return the views that are left."""
    remove_tree(store.root / "lent.partial")
    keys = {view.key for view in current}
    for snapshot in _newest_first(store):
        if not _is_used(snapshot) and snapshot.name not in keys:
            _remove(snapshot)
    return [_view_of(snapshot) for snapshot in _newest_first(store)]


def _build(store: Repository, view: View, snapshot: Path) -> None:
    remove_tree(partial := store.root / "lent.partial")
    init(partial, store.object_format, "--bare")
    revisions = view.roots
    for earlier in _newest_first(store)[:_SPARES]:
        if _is_within(store, held := _view_of(earlier), view):
            for file in earlier.glob("objects/pack/pack-*"):
                object_files.link(file, partial / "objects" / "pack" / file.name)
            revisions += [f"^{root}" for root in held.roots]
            break
    options = ("-q", "--revs", "--non-empty", "--delta-base-offset")
    store.run("pack-objects", *options, str(partial.absolute() / "objects" / "pack" / "pack"), stdin=lines(revisions))
    object_files.merge_packs(partial)
    object_files.make_readable(partial / "objects")
    (partial / "users").mkdir()
    (partial / "view.json").write_text(json.dumps(view))
    snapshot.parent.mkdir(exist_ok=True)
    partial.rename(snapshot)


def _is_within(store: Repository, inner: View, outer: View) -> bool:
    if inner.shallow != outer.shallow or not set(inner.tags.values()) <= set(outer.tags.values()):
        return False
    revisions = [*inner.branches.values(), *(f"^{commit}" for commit in outer.branches.values())]
    return not store.git("rev-list", "--max-count=1", "--stdin", stdin=lines(revisions))


def _view_of(snapshot: Path) -> View:
    return View(*json.loads((snapshot / "view.json").read_bytes()))


def _newest_first(store: Repository) -> list[Path]:
    found = store.root.glob("lent/*/view.json")
    return [file.parent for file in sorted(found, key=lambda file: file.stat().st_mtime_ns, reverse=True)]


def _is_used(snapshot: Path) -> bool:
    for user in snapshot.glob("users/*"):
        if (snapshot / os.fsdecode(user.read_bytes())).resolve() == (snapshot / "objects").resolve():
            return True
        user.unlink()
    return False


def _remove(snapshot: Path) -> None:
    """Rename it first, so that half a snapshot is never lent."""
    remove_tree(partial := snapshot.parent.with_name("lent.partial"))
    remove_tree(snapshot.rename(partial))
