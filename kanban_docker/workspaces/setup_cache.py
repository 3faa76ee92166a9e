"""What `setup` left behind, kept by key. Runs get it as a layer or a copy, so none can change it for another.

KEY/large/   the large paths that it made, each where it belongs in a workspace
KEY/small/   the others, which are copied, and stay in a clone
KEY/home/
"""

import base64
import hashlib
import json
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from kanban_docker import files, locks
from kanban_docker.home import BoardPaths
from kanban_docker.masking import Masker
from kanban_docker.workspaces import copies, layers, owner, untrusted
from kanban_docker.workspaces.git import checkouts
from kanban_docker.workspaces.git.clone import sources_of

_LAYOUT = 2
_LARGE_FILES, _LARGE_BYTES = 200, 8 * 2**20
_SHORTEST_ENCODED = 12


class Made(NamedTuple):
    """The paths that a setup made in its workspace."""

    small: list[str]
    large: list[str]
    has_large_home: bool


class Given(NamedTuple):
    """What a workspace has had from setup. It is kept out of workers' reach."""

    key: str | None = None  # None while it is being added
    paths: list[str] = []
    lent: list[str] = []  # Those of a clone's that go again once its work is saved
    is_layered: bool = False  # If so, the clone holds only the worker's changes to those.
    takes_layer: bool = True  # False once a folder of the clone may hide a layer

    @classmethod
    def read(cls, record: Path) -> Given:
        return cls(**json.loads(record.read_bytes())) if record.exists() else cls()

    def write(self, record: Path) -> None:
        record.parent.mkdir(parents=True, exist_ok=True)
        files.replace(record, json.dumps(self._asdict()).encode())


class Entry:
    def __init__(self, paths: BoardPaths, key: str) -> None:
        self.folder = paths.setups / key
        self._paths, self._manifest = paths, self.folder / "paths.json"

    def locked(self, *, shared: bool) -> AbstractContextManager[None]:
        """Lock the entry: shared to give it to a run, exclusive to make or remove it."""
        (lock := self.folder.parent / "locks" / self.folder.name).mkdir(parents=True, exist_ok=True)
        return locks.folder(lock, shared=shared)

    def exists(self) -> bool:
        return self._manifest.exists()

    def is_in_use(self) -> bool:
        return layers.is_held(self._paths, self.folder)

    def last_used(self) -> float:
        return (self._manifest if self.exists() else self.folder).stat().st_mtime

    def remove(self) -> None:
        """Remove it, unless a run has it as a layer."""
        with self.locked(shared=False):
            if not self.is_in_use():
                self._manifest.unlink(missing_ok=True)
                untrusted.remove_tree(self.folder)

    def store(self, workspace: Path, paths: list[str], home: Path, secrets: Iterable[str]) -> None:
        """Move in the home, and the paths that setup made in the workspace."""
        untrusted.remove_tree(self.folder)
        made = Made([], [], _is_large(home))
        for path in paths:
            size, listed = ("large", made.large) if _is_large(workspace / path) else ("small", made.small)
            (self.folder / size / path).parent.mkdir(parents=True, exist_ok=True)
            (workspace / path).rename(self.folder / size / path)
            listed.append(path)
        self.folder.mkdir(exist_ok=True)
        home.rename(self.folder / "home")
        _scrub(self.folder, list(secrets))
        checkouts.outdate(self._paths)
        files.replace(self._manifest, json.dumps(made).encode())  # Last, so that an entry cut short does not count.

    def give_home(self, target: Path, run: layers.Borrower) -> None:
        self._manifest.touch()
        if self._made().has_large_home and run.can_mount("home"):
            untrusted.remove_tree(target)
            owner.make_writable_folder(target)
            layers.hold(run.folder, "home", self.folder / "home")
        else:
            layers.hold(run.folder, "home", None)
            copies.copy(self.folder / "home", target)

    def give_paths(self, workspace: Path, run: layers.Borrower, *, is_clone: bool) -> None:
        """Add what setup made to a workspace, in the place of an earlier setup's.

        Only a clone is given a layer. Any other workspace is itself the card's work, so it must hold all its files.
        """
        record, made = record_of(self._paths, workspace), self._made()
        given, checkout = Given.read(record), layers.Layers.of(run.folder).checkout
        can_layer = bool(is_clone and made.large and run.can_mount("dependencies"))
        if given.key != self.folder.name or (given.is_layered and not can_layer):
            is_ours = workspace.is_relative_to(self._paths.root)
            given = _remove(workspace, given, given.paths) if is_ours else Given()
        stack = [workspace, *([checkout] if checkout else [])]
        small, large = self._missing(stack, "small", made.small), self._missing(stack, "large", made.large)
        # A layer is all or nothing, and must not show through where the work has something of its own.
        is_layered = given.is_layered or (can_layer and given.takes_layer and len(large) == len(made.large))
        layers.hold(run.folder, "dependencies", self.folder / "large" if is_layered else None)
        if given.is_layered:  # The clone still holds its last worker's changes to the layer.
            large = {}
        if not (small or large):
            return
        paths, lent = sorted({*given.paths, *small, *large}), sorted({*given.lent, *large}) if is_clone else []
        given = Given(None, paths, lent, is_layered, given.takes_layer)
        given.write(record)
        if is_clone:
            _hide_from_git(workspace, [*small, *large])
        if is_layered and not checkout:
            layers.mark_parents(workspace, map(PurePosixPath, large))
        for path, source in (small if is_layered else small | large).items():
            layers.make_parents(workspace, PurePosixPath(path))
            copies.copy_as(source, workspace / path)
        given._replace(key=self.folder.name).write(record)

    def show_paths(self, clone: Path, run: layers.Borrower) -> None:
        """Give the large paths, as a layer, to a run that only reads a clone, if the clone has room for them."""
        with self.locked(shared=True):
            if not (self.exists() and (large := self._made().large)):
                return
            given = Given.read(record_of(self._paths, clone))
            has_room = given.is_layered or len(self._missing([clone], "large", large)) == len(large)
            if has_room and run.can_mount("dependencies"):
                layers.hold(run.folder, "dependencies", self.folder / "large")

    def _missing(self, stack: list[Path], size: str, paths: list[str]) -> dict[str, Path]:
        """Map each of these paths that a workspace has room for to where it is kept."""
        kept = {path: self.folder / size / path for path in paths}
        return {
            path: source
            for path, source in kept.items()
            if os.path.lexists(source) and layers.has_room_for(stack, PurePosixPath(path))
        }

    def _made(self) -> Made:
        return Made(*json.loads(self._manifest.read_bytes()))


def given_to(paths: BoardPaths, workspace: Path) -> Given:
    return Given.read(record_of(paths, workspace))


def take_back(paths: BoardPaths, clone: Path, run_folder: Path) -> None:
    """Move a clone's large dependencies, and its worker's changes to them, to where they go with the run."""
    if (given := Given.read(record := record_of(paths, clone))).lent:
        given._replace(key=None).write(record)
        _remove(clone, given, given.lent, aside=run_folder)._replace(key=given.key).write(record)


def _remove(workspace: Path, given: Given, paths: list[str], aside: Path | None = None) -> Given:
    """Remove some of what a workspace was given, with all that it was lent, and return the rest.

    To move a folder `aside`, for someone else to remove, is quicker.
    """
    takes_layer = given.takes_layer
    if given.is_layered and not layers.unmark_parents(workspace, map(PurePosixPath, given.lent)):
        takes_layer = False
    for path in map(PurePosixPath, paths):
        layers.remove_whiteouts_above(workspace, path)
        if untrusted.is_real_folder(workspace, path):
            if aside:
                with suppress(OSError):  # It is on another disk, or is read-only.
                    (workspace / path).rename(tempfile.mkdtemp(prefix="spent-", dir=aside))
            untrusted.remove_tree(workspace / path)
        elif untrusted.is_real_folder(workspace, path.parent):
            (workspace / path).unlink(missing_ok=True)
    return Given(None, sorted({*given.paths} - {*paths}), takes_layer=takes_layer)


def _is_large(path: Path) -> bool:
    size = path.lstat().st_size
    for count, (_, status) in enumerate(() if path.is_symlink() else untrusted.walk(path), 1):
        size += status.st_size
        if count >= _LARGE_FILES:
            return True
    return size >= _LARGE_BYTES


def key_of(facts: object) -> str:
    return hashlib.sha256(repr((_LAYOUT, facts)).encode()).hexdigest()[:32]


def record_of(paths: BoardPaths, workspace: Path) -> Path:
    """The file that lists what was copied into a workspace. For one of ours it is beside it, and goes with it."""
    if workspace.is_relative_to(paths.root):
        return sources_of(workspace) / "setup.json"
    return paths.setups / f"{hashlib.sha256(bytes(workspace)).hexdigest()[:32]}.json"


def copied(record: Path) -> list[str]:
    return Given.read(record).paths


def ignore_patterns(paths: Iterable[str]) -> bytes:
    """Lines of a gitignore file that match these paths."""
    escaped = (re.sub(rb"([][*?\\ ])", rb"\\\1", os.fsencode(path)) for path in paths)
    return b"".join(b"/" + pattern.replace(b"\n", b"?") + b"\n" for pattern in escaped)


def entries(paths: BoardPaths) -> list[Entry]:
    """The cache's entries, the most recently used first."""
    found = (Entry(paths, folder.name) for folder in paths.setups.glob("[0-9a-f]*") if folder.is_dir())
    return sorted(found, key=Entry.last_used, reverse=True)


def listing(root: Path, descend: set[str] | None = None) -> set[str]:
    """Every path in a workspace but .git; with `descend`, going only into those folders."""
    found, pending = set[str](), [""]
    while pending:
        with os.scandir(root / (parent := pending.pop())) as children:
            for child in (child for child in children if child.name != ".git"):
                found.add(path := os.path.join(parent, child.name))
                if child.is_dir(follow_symlinks=False) and (descend is None or path in descend):
                    pending.append(path)
    return found


def _scrub(folder: Path, secrets: list[str]) -> None:
    """Remove secrets from a folder. Package managers write tokens into config files and caches, plainly or encoded."""
    masker = Masker(form for secret in secrets for form in (secret, quote(secret, safe=""), *_base64_forms(secret)))
    for name, status in untrusted.walk(folder) if secrets else ():
        path = Path(name)
        if masker.text(name) != name or (path.is_symlink() and masker.text(link := os.readlink(path)) != link):
            path.unlink()
        elif stat.S_ISREG(status.st_mode) and (masked := masker.data(content := path.read_bytes())) != content:
            if b"\0" in content:
                path.unlink()
            else:
                path.write_bytes(masked)


def _base64_forms(secret: str) -> Iterator[str]:
    """The part of the encoding that does not depend on what comes before or after, at each alignment."""
    raw = os.fsencode(secret)
    for skipped in range(3):
        whole_groups = raw[skipped:][: (len(raw) - skipped) // 3 * 3]
        if len(encoded := base64.b64encode(whole_groups).decode()) >= _SHORTEST_ENCODED:
            yield encoded


def _hide_from_git(workspace: Path, paths: Iterable[str]) -> None:
    """Have the clone's git ignore these paths, so that a worker does not commit its dependencies."""
    if untrusted.is_real_folder(workspace, PurePosixPath(".git/info")):
        exclude = workspace / ".git" / "info" / "exclude"
        if exclude.is_symlink() or (exclude.exists() and not exclude.is_file()):
            untrusted.remove_tree(exclude)
        with open(exclude, "ab") as file:
            file.write(b"\n" + ignore_patterns(paths))
        exclude.chmod(0o644)
