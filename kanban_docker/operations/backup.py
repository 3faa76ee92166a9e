"""`backup`: a copy of one board's file, or of a whole home, made while they are in use."""

import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from kanban_docker.board import catalog, snapshot
from kanban_docker.board.store import Board
from kanban_docker.dispatch import cleanup
from kanban_docker.errors import Invalid, KanbanError
from kanban_docker.home import BoardPaths, boards_folder, lanes_file
from kanban_docker.lanes import hermes
from kanban_docker.workspaces.untrusted import TreeCopier, remove_tree


class HomeBackup(NamedTuple):
    folder: Path
    missed: list[str]  # Each file that could not be read, with the cause


def of_board(board: Board, target: Path) -> Path:
    """Copy the board's file to `target`, or into it if it is a folder. Return the copy."""
    target = _new_path(target, f"kanban-{board.paths.slug}-{_timestamp()}.db")
    snapshot.backup(board, target)
    return target


def of_home(home: Path, target: Path) -> HomeBackup:
    """Copy the home to `target`, or into it if it is a folder. The copy is a home, and appears only once whole."""
    target = _new_path(target, f"kanban-home-{_timestamp()}")
    if target.resolve().is_relative_to(home):
        raise Invalid(f"cannot back up to {target}: it is inside the home. Choose a place outside {home}.")
    partial = Path(tempfile.mkdtemp(prefix=f"{target.name}.", suffix=".partial", dir=target.parent)).resolve()
    copier = TreeCopier()
    try:
        for paths in catalog.every_board(home):
            _copy_board(paths, BoardPaths(partial, paths.slug), copier)
        _copy_the_rest(home, partial, copier)
        os.sync()
        partial.rename(target)
    except OSError as error:
        raise KanbanError(f"cannot back up to {target}: {error}. Check that disk, and its free space.") from error
    finally:
        remove_tree(partial)
    return HomeBackup(target, copier.missed)


def _copy_board(paths: BoardPaths, copy: BoardPaths, copier: TreeCopier) -> None:
    """Copy one board: its file first, with nothing cleared away meanwhile, so every file that it names is there."""
    copy.root.mkdir(parents=True, exist_ok=True)
    with cleanup.files_lock(paths, shared=True):
        if paths.database.exists():
            with Board(paths) as board:
                snapshot.backup(board, copy.database)
        for entry in paths.root.iterdir():
            if entry not in (paths.state, boards_folder(paths.home)) and not _is_part_of(paths.database, entry):
                copier.copy(entry.resolve(), copy.root / entry.name)  # The operator may have linked it to another disk.


def _copy_the_rest(home: Path, copy: Path, copier: TreeCopier) -> None:
    """Copy lanes.toml, removed boards, and unless the home is Hermes's, whatever else the operator keeps in it."""
    default = BoardPaths(home)
    if lanes_file(home).exists():
        copier.copy(lanes_file(home).resolve(), lanes_file(copy))
    for entry in boards_folder(home).glob("_archived/*/*"):
        if entry.name != default.state.name:
            (copy / entry.parent.relative_to(home)).mkdir(parents=True, exist_ok=True)
            copier.copy(entry, copy / entry.relative_to(home))
    if hermes.installation(home) != home:
        for entry in home.iterdir():
            if entry not in (default.root, lanes_file(home)) and not _is_part_of(default.database, entry):
                copier.copy(entry, copy / entry.name)


def _is_part_of(database: Path, file: Path) -> bool:
    return file.name.startswith(database.name)


def _timestamp() -> str:
    return time.strftime("%Y%m%d-%H%M%S")


def _new_path(target: Path, name_in_folder: str) -> Path:
    if target.is_dir():
        target /= name_in_folder
    if os.path.lexists(target):
        raise Invalid(f"cannot back up to {target}: it exists. Choose a new name.")
    if not target.parent.is_dir():
        raise Invalid(f"cannot back up to {target}: there is no folder {target.parent}. Make it first.")
    return target
