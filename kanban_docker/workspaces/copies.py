"""Plain folders under review: telling whether one has changed, and making a throwaway copy of it."""

import hashlib
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from kanban_docker.workspaces import owner
from kanban_docker.workspaces.untrusted import remove_tree, walk


def fingerprint(folder: Path, not_work: Iterable[str], if_empty: object) -> str:
    """A revision that changes when the folder's files do. It uses ctime, which a worker cannot set back."""
    facts = sorted((path, status.st_size, status.st_ctime_ns) for path, status in walk(folder))
    prefixes = tuple(f"{folder / path}/" for path in not_work)
    is_empty = all(f"{path}/".startswith(prefixes) for path, _, _ in facts)
    return "files-" + hashlib.sha256(repr([*facts, if_empty] if is_empty else facts).encode()).hexdigest()[:12]


def copy(folder: Path, target: Path) -> None:
    """Replace `target` with a copy for a worker. Links and pipes are copied as what they are."""
    remove_tree(target)
    target.mkdir(parents=True)
    if folder.is_dir():
        _run("cp", "-RPp", f"{folder}/.", target)
    give_to_worker(target)


def copy_as(source: Path, target: Path) -> None:
    _run("cp", "-RPp", source, target)


def give_to_worker(folder: Path) -> bool:
    """Make a folder and all in it the worker's. Return whether that was needed."""
    if os.geteuid() != 0:
        return False
    _run("chown", "-hR", "{}:{}".format(*owner.worker_ids()), folder)
    return True


def make_movable(*folders: Path) -> None:
    _run("chmod", "-R", "u+rwX", *folders)


def _run(*command: str | Path) -> None:
    if (done := subprocess.run(command, capture_output=True, text=True, errors="replace")).returncode:
        raise OSError(done.stderr.partition("\n")[0])
