"""The files of a checkout whose branch is moving: which are in the way, and how to put the old ones back."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from kanban_docker.workspaces.git import object_files
from kanban_docker.workspaces.git.objects import SUBMODULE, Edit
from kanban_docker.workspaces.git.repository import GitError, Repository

_BLOCK = 4096  # A write that is killed stops at a multiple of this.


@dataclass
class MovingFiles:
    """The files that differ between the commits `old` and `new`."""

    checkout: Repository
    old: str
    new: str
    edits: dict[str, Edit]
    folder: Path  # Holds the backups
    turn: int  # The descriptor of the move's lock, which git inherits

    def git(self, *arguments: str, index: Path | None = None, **options: Any) -> bytes:
        """Run git in its own session, out of reach of the terminal's Ctrl-C."""
        env = {"GIT_INDEX_FILE": str(index)} if index else {}
        options |= {"start_new_session": True, "pass_fds": [self.turn]}
        return self.checkout.run(*arguments, env=env, **options).stdout

    def _paths(self, *arguments: str, **options: Any) -> list[str]:
        return os.fsdecode(self.git(*arguments, **options)).split("\0")[:-1]

    def back_up(self) -> None:
        """Link to each file. Git replaces a file, so the link keeps the old one."""
        for number, path in enumerate(self.edits):
            if _is_file(self.checkout.root, path):
                object_files.link(self.checkout.root / path, self.folder / str(number))

    def in_the_way(self, index: Path) -> set[str]:
        """The files whose uncommitted content the move would lose. Refreshes `index`, a copy of the checkout's."""
        return {*self._uncommitted(index), *self._untracked()}

    def _uncommitted(self, index: Path) -> Iterator[str]:
        """The edited files that the move would touch, and any with an unresolved conflict."""
        self.git("update-index", "-q", "--unmerged", "--refresh", index=index, accept=(0, 1))
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
        for row in self._paths("status", *options, index=index):
            if row[3:] in self.edits or "U" in row[:2] or row[:2] in ("AA", "DD"):
                yield row[3:]

    def _untracked(self) -> Iterator[str]:
        """The files, ignored or not, that are where the move would put its own."""
        root = self.checkout.root
        tracked = {path for path, edit in self.edits.items() if edit.old}
        for path, (_, new) in self.edits.items():
            if not new:
                continue
            yield from (name for name in (*_folders(path), path) if name not in tracked and _is_file(root, name))
            if new.mode != SUBMODULE and _is_inside(root, path) and not _is_file(root, path):
                inside = (str(found.relative_to(root)) for found in (root / path).rglob("*"))
                yield from (name for name in inside if name not in tracked and _is_file(root, name))

    def restore(self, *, was_killed: bool) -> None:
        """Put the old files back, except where the operator has edited, staged or committed since."""
        root = self.checkout.root
        staged = set(self._paths("diff-index", "--cached", "--name-only", "-z", self.old, "--"))
        backups = {path: self.folder / str(number) for number, path in enumerate(self.edits) if path not in staged}
        written = [path for path in backups if _is_file(root, path) and not _is_link(root / path, backups[path])]
        try:
            edited = self._edited(written)
        except GitError:
            if was_killed:
                raise
            # A broken filter, which may be why the move failed. Only moments have passed since nothing was edited.
            edited = {path for path in written if not self.edits[path].new}
        for path in set(written) - edited:
            (root / path).unlink()
        for path in backups:
            if not self.edits[path].old:
                _remove_empty_folders(root, path)
        for path, backup in backups.items():
            is_free = not any(_is_file(root, folder) for folder in _folders(path)) and not os.path.lexists(root / path)
            if is_free and os.path.lexists(backup):
                for folder in _folders(path):
                    with suppress(FileExistsError):
                        (root / folder).mkdir()
                        self.checkout.give_to_owner(root / folder)
                shutil.move(backup, root / path)

    def _edited(self, paths: list[str]) -> set[str]:
        """Those of the files that hold something other than what the move wrote there."""
        wanted = {path: new for path in paths if (new := self.edits[path].new)}
        scratch = self.folder / "compared"
        for leftover in (scratch, scratch.with_suffix(".lock")):
            leftover.unlink(missing_ok=True)
        listing = os.fsencode("".join(f"{entry.mode} {entry.id}\t{path}\0" for path, entry in wanted.items()))
        whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.ignoreStat=false")
        self.git(*whole, "update-index", "-z", "--index-info", index=scratch, stdin=listing)
        self.git(*whole, "update-index", "-q", "--refresh", index=scratch, accept=(0, 1))
        differing = self._paths(*whole, "diff-files", "--name-only", "-z", index=scratch)
        return {*(set(paths) - wanted.keys()), *(path for path in differing if not self._is_half_written(path))}

    def _is_half_written(self, path: str) -> bool:
        file = self.checkout.root / path
        if file.is_symlink() or not file.is_file() or file.stat().st_size % _BLOCK:
            return False
        return self.git("cat-file", "--filters", f"{self.new}:{path}").startswith(file.read_bytes())


def _folders(path: str) -> list[str]:
    """The folders that lead to a path, outermost first."""
    return [str(folder) for folder in reversed(PurePosixPath(path).parents[:-1])]


def _is_inside(root: Path, path: str) -> bool:
    """Whether a path is reached without following a symlink."""
    return not any(os.path.islink(root / folder) for folder in _folders(path))


def _is_file(root: Path, path: str) -> bool:
    """Whether anything but a folder is there."""
    file = root / path
    return os.path.lexists(file) and (file.is_symlink() or not file.is_dir()) and _is_inside(root, path)


def _is_link(first: Path, second: Path) -> bool:
    return os.path.lexists(second) and os.path.samestat(first.lstat(), second.lstat())


def _remove_empty_folders(root: Path, path: str) -> None:
    if _is_inside(root, path):
        for folder in (path, *reversed(_folders(path))):
            with suppress(OSError):
                (root / folder).rmdir()
