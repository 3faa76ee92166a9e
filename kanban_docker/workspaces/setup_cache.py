"""What `setup` left behind, kept by key. Runs only ever get copies, so none can change it for another."""

import base64
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from kanban_docker import files, locks
from kanban_docker.home import BoardPaths
from kanban_docker.masking import Masker
from kanban_docker.workspaces import copies, untrusted
from kanban_docker.workspaces.git.clone import sources_of

_SHORTEST_ENCODED = 12


class Entry:
    def __init__(self, paths: BoardPaths, key: str) -> None:
        self.folder = paths.setups / key
        self._manifest = self.folder / "paths.json"

    def locked(self, *, shared: bool) -> AbstractContextManager[None]:
        """Lock the entry: shared to copy from it, exclusive to make or remove it."""
        (lock := self.folder.parent / "locks" / self.folder.name).mkdir(parents=True, exist_ok=True)
        return locks.folder(lock, shared=shared)

    def exists(self) -> bool:
        return self._manifest.exists()

    def last_used(self) -> float:
        return (self._manifest if self.exists() else self.folder).stat().st_mtime

    def remove(self) -> None:
        with self.locked(shared=False):
            self._manifest.unlink(missing_ok=True)
            untrusted.remove_tree(self.folder)

    def store(self, workspace: Path, made: list[str], home: Path, secrets: Iterable[str]) -> None:
        """Move in the home, and the paths that setup made in the workspace."""
        untrusted.remove_tree(self.folder)
        (self.folder / "made").mkdir(parents=True)
        for number, path in enumerate(made):
            (workspace / path).rename(self.folder / "made" / str(number))
        home.rename(self.folder / "home")
        _scrub(self.folder, list(secrets))
        files.replace(self._manifest, json.dumps(made).encode())  # Last, so that an entry cut short does not count.

    def copy_home(self, target: Path) -> None:
        self._manifest.touch()
        copies.copy(self.folder / "home", target)

    def copy_into(self, workspace: Path, record: Path, *, is_clone: bool, may_remove: bool) -> None:
        """Add what setup made, in the place of an earlier setup's. `record` is out of workers' reach."""
        earlier = json.loads(record.read_bytes()) if record.exists() else {"key": None, "paths": []}
        kept = earlier["paths"] if earlier["key"] == self.folder.name else []
        for path in set(earlier["paths"]) - set(kept):
            if may_remove and untrusted.is_real_folder(workspace, PurePosixPath(path)):
                untrusted.remove_tree(workspace / path)
            elif may_remove and untrusted.is_real_folder(workspace, PurePosixPath(path).parent):
                (workspace / path).unlink(missing_ok=True)
        made: list[str] = json.loads(self._manifest.read_bytes())
        missing = {
            path: self.folder / "made" / str(number)
            for number, path in enumerate(made)
            if untrusted.is_real_folder(workspace, PurePosixPath(path).parent) and not os.path.lexists(workspace / path)
        }
        if not missing:
            return
        record.parent.mkdir(parents=True, exist_ok=True)
        files.replace(record, json.dumps({"key": None, "paths": [*kept, *missing]}).encode())
        if is_clone:
            _hide_from_git(workspace, missing)
        for path, source in missing.items():
            copies.copy_as(source, workspace / path)
        files.replace(record, json.dumps({"key": self.folder.name, "paths": [*kept, *missing]}).encode())


def record_of(paths: BoardPaths, workspace: Path) -> Path:
    """The file that lists what was copied into a workspace. For one of ours it is beside it, and goes with it."""
    if workspace.is_relative_to(paths.root):
        return sources_of(workspace) / "setup.json"
    return paths.setups / f"{hashlib.sha256(bytes(workspace)).hexdigest()[:32]}.json"


def copied(record: Path) -> list[str]:
    return list(json.loads(record.read_bytes())["paths"]) if record.exists() else []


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
