"""Git's folders as plain files: linking them, opening them to a worker, and keeping their packs few."""

import os
import shutil
from pathlib import Path

from kanban_docker.workspaces.git.repository import NO_CONFIG, run_git

_MOST_PACKS = 10


def merge_packs(git_dir: Path) -> None:
    """Merge the smaller packs of a bare repository, if it has many. No object is dropped."""
    if len(list(git_dir.glob("objects/pack/*.idx"))) > _MOST_PACKS:
        run_git(git_dir, "--git-dir=.", "repack", "-d", "-n", "-q", "--geometric=2", env=NO_CONFIG)


def link(file: Path, target: Path) -> None:
    """Make a hard link, or a copy where the file system has none. Raises FileExistsError."""
    try:
        os.link(file, target, follow_symlinks=False)
    except FileExistsError:
        raise
    except OSError:
        if not file.is_symlink():
            target.touch(exist_ok=False)
        shutil.copy2(file, target, follow_symlinks=False)


def make_readable(folder: Path) -> None:
    """Let any user read a folder of ours and all in it, whatever our umask."""
    for parent, _, names in os.walk(folder):
        os.chmod(parent, 0o755)
        for path in (Path(parent, name) for name in names):
            if (mode := path.stat().st_mode) & 0o444 != 0o444:
                path.chmod(mode | 0o444)
