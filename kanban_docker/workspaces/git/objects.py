"""Reads trees and blobs in bulk, and keeps a repository's packs few."""

import mmap
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from kanban_docker.workspaces.git.repository import NO_CONFIG, Repository, lines, run_git

GITLINK = "160000"
_MOST_PACKS = 10


def tree_files(repository: Repository, tree: str) -> dict[str, str]:
    """Map every path in a tree to its object."""
    entries = (entry.partition("\t") for entry in repository.git("ls-tree", "-r", "-z", tree).split("\0")[:-1])
    return {path: facts.split()[2] for facts, _, path in entries}


def contents(repository: Repository, objects: Iterable[str]) -> Iterator[tuple[str, memoryview]]:
    """Yield each object that exists with its content, which is mapped from disk and valid only until the next."""
    with tempfile.TemporaryFile(dir=repository.root) as file:
        repository.run("cat-file", "--batch", "--buffer", stdin=lines(objects), stdout=file)
        if not (size := os.fstat(file.fileno()).st_size):
            return
        with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as data:
            while header := data.readline().split():
                if header[-1] == b"missing":
                    continue
                end = data.tell() + int(header[2])
                with memoryview(data)[data.tell() : end] as content:
                    yield header[0].decode(), content
                data.seek(end + 1)


def merge_packs(git_dir: Path) -> None:
    """Merge the smaller packs of a bare repository, if it has many. No object is dropped."""
    if len(list(git_dir.glob("objects/pack/*.idx"))) > _MOST_PACKS:
        run_git(git_dir, "--git-dir=.", "repack", "-d", "-n", "-q", "--geometric=2", env=NO_CONFIG)


def link(existing: Path, target: Path) -> None:
    """Give a file that never changes a second name, or copy it where the disk cannot."""
    try:
        os.link(existing, target)
    except FileExistsError:
        return
    except OSError:
        shutil.copy(existing, target)


def make_readable(folder: Path) -> None:
    """Let any user read a folder of ours and all in it, whatever our umask."""
    for parent, _, names in os.walk(folder):
        os.chmod(parent, 0o755)
        for path in (Path(parent, name) for name in names):
            if (mode := path.stat().st_mode) & 0o444 != 0o444:
                path.chmod(mode | 0o444)
