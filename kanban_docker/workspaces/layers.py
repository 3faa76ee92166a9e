"""Folders that runs share instead of copying. The engine mounts them beneath a run's own folder, as an overlay.

The run sees their files as its own, and all that it writes goes to its own folder.
"""

import os
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from kanban_docker.home import BoardPaths
from kanban_docker.workspaces import owner, untrusted

Kind = Literal["checkout", "dependencies", "home"]
_MARK = ".kanban-docker-mark"


class Layers(NamedTuple):
    """The layers of one run."""

    checkout: Path | None = None  # Beneath the workspace of a check or a review, which then holds only the change
    dependencies: Path | None = None  # Beneath a clone, and beneath its checkout
    home: Path | None = None

    @classmethod
    def of(cls, run_folder: Path) -> Layers:
        return cls(**{link.name: link.readlink() for link in run_folder.glob("layers/*")})

    @property
    def of_workspace(self) -> list[Path]:
        """Those beneath the workspace, from the top down."""
        return [layer for layer in (self.checkout, self.dependencies) if layer]


class Borrower(NamedTuple):
    """A run that may be given layers."""

    folder: Path
    can_mount: Callable[[Kind], bool]


def hold(run_folder: Path, kind: Kind, layer: Path | None) -> None:
    """Give a run a layer, or none. It is kept for as long as the run's folder is."""
    (link := run_folder / "layers" / kind).unlink(missing_ok=True)
    if layer:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(layer)


def stack_of(workspace: Path, run_folder: Path) -> list[Path]:
    """The folders that make up what a run sees as its workspace, from the top down."""
    return [workspace, *Layers.of(run_folder).of_workspace]


def is_held(paths: BoardPaths, folder: Path) -> bool:
    """Whether some run has a layer in this folder."""
    for run_folder in paths.runs.glob("*"):
        with suppress(FileNotFoundError):  # The run has just ended.
            if any(layer and layer.is_relative_to(folder) for layer in Layers.of(run_folder)):
                return True
    return False


def hide(path: Path) -> None:
    """Make a whiteout, which hides what the layers have at its path and is not seen itself."""
    os.mknod(path, stat.S_IFCHR, 0)


def showing(stack: Sequence[Path], path: PurePosixPath) -> Path | None:
    """Which folder of a stack, listed from the top down, shows something at a path with no link on the way.

    No run may be writing to them.
    """
    for parent in _folders_above(path):
        stack = _merged(stack, parent)
    top = next((folder for folder in stack if _mode(folder / path)), None)
    return None if not top or stat.S_ISCHR(_mode(top / path)) else top


def shows_folder(stack: Sequence[Path], path: PurePosixPath) -> bool:
    return (holder := showing(stack, path)) is not None and stat.S_ISDIR(_mode(holder / path))


def has_room_for(stack: Sequence[Path], path: PurePosixPath) -> bool:
    """Whether a path's parent is a real folder in a stack, and nothing there would hide that path of a lower layer."""
    above = (_mode(folder / parent) for folder in stack for parent in _folders_above(path))
    if not shows_folder(stack, path.parent) or any(mode and not stat.S_ISDIR(mode) for mode in above):
        return False
    return not any(_mode(folder / path) for folder in stack)


def make_parents(top: Path, path: PurePosixPath) -> None:
    """Make the folders above a path that so far only a layer has."""
    for parent in _folders_above(path):
        owner.make_writable_folder(top / parent)


def mark_parents(top: Path, paths: Iterable[PurePosixPath]) -> None:
    """Mark the folders that hold a layer's paths, so that `unmark_parents` can tell what became of them."""
    for folder in _with_root(paths):
        if not os.path.lexists(top / folder / _MARK):
            hide(top / folder / _MARK)


def unmark_parents(top: Path, paths: Iterable[PurePosixPath]) -> bool:
    """Remove the marks, and return whether a layer would still show at those paths.

    The kernel makes a folder opaque if a run deletes it and makes it again. Only root can see that, or undo it.
    """
    folders = _with_root(paths)
    marks = [top / folder / _MARK for folder in folders if untrusted.is_real_folder(top, folder)]
    marks = [mark for mark in marks if stat.S_ISCHR(_mode(mark))]
    for mark in marks:
        with suppress(PermissionError):  # Its folder is read-only.
            mark.unlink()
    # With no mark at all, the folder is a copy, as from a Swarm node or a backup, and no copy is opaque.
    return len(marks) in (0, len(folders))


def remove_whiteouts_above(top: Path, path: PurePosixPath) -> None:
    """Remove what an overlay left in the place of a deleted folder that held a layer's path."""
    for parent in _folders_above(path):
        if stat.S_ISCHR(mode := _mode(top / parent)):
            (top / parent).unlink()
        if not stat.S_ISDIR(mode):
            return


def _with_root(paths: Iterable[PurePosixPath]) -> set[PurePosixPath]:
    return {PurePosixPath(), *(path.parent for path in paths)}


def _folders_above(path: PurePosixPath) -> list[PurePosixPath]:
    return list(reversed(path.parents[:-1]))


def _merged(stack: Sequence[Path], path: PurePosixPath) -> list[Path]:
    """Those of a stack whose folder at this path is seen. Anything else at that path hides all beneath it."""
    seen = []
    for folder in stack:
        if stat.S_ISDIR(mode := _mode(folder / path)):
            seen.append(folder)
        elif mode:
            break
    return seen


def _mode(path: Path) -> int:
    try:
        return path.lstat().st_mode
    except OSError, ValueError:  # The path may be a worker's.
        return 0
