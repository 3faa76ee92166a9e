"""Git LFS files: finding their pointers, and moving their content between repositories."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from kanban_docker.errors import Invalid
from kanban_docker.workspaces.git import object_files, objects
from kanban_docker.workspaces.git.repository import Repository, lines

_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_POINTER_SIZES = range(120, 1024)
_WRITE = 'mkdir -p "${1%/*}" && cat >"$1.$$" && mv "$1.$$" "$1"'


def folder_of(repository: Repository) -> Path:
    return repository.common_dir / "lfs" / "objects"


def place(folder: Path, oid: str) -> Path:
    return folder / oid[:2] / oid[2:4] / oid


def named_by(content: bytes | memoryview) -> str | None:
    """The id of the LFS file that a blob points to, if it is a pointer."""
    if len(content) in _POINTER_SIZES and (match := _POINTER.match(bytes(content))):
        return match[1].decode()
    return None


def named_in(store: Repository, candidates: Iterable[str] | None) -> set[str]:
    """The LFS files that some of a store's objects point to, or with None, that any does."""
    check = ("cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype) %(objectsize)")
    if candidates is None:
        listing = store.git(*check, "--batch-all-objects", "--unordered")
    else:
        listing = store.git(*check, stdin=lines(candidates))
    rows = (line.split() for line in listing.splitlines())
    small = [row[0] for row in rows if row[1] == "blob" and int(row[2]) in _POINTER_SIZES]
    return {oid for _, content in objects.contents(store, small) if (oid := named_by(content))}


def add(store: Repository, file: IO[bytes]) -> None:
    """Put a file in a store under its true id, whatever it was called."""
    folder, digest = folder_of(store), hashlib.sha256()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder) as copy:
        while block := file.read(2**20):
            digest.update(block)
            copy.write(block)
        if (target := place(folder, digest.hexdigest())).exists():
            return
        copy.flush()
        os.fsync(copy.fileno())
        os.fchmod(copy.fileno(), 0o444)
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):  # Another save has just added it.
            object_files.link(Path(copy.name), target)


def lend(store: Repository, source: Repository, trees: Iterable[str], target: Path) -> None:
    """Fill a folder with the LFS files of these trees, as far as the store or its source has them."""
    if not folder_of(store).is_dir() and not folder_of(source).is_dir():
        return
    blobs = {blob for tree in set(trees) for blob in objects.tree_files(store, tree).values()}
    for oid in named_in(store, blobs):
        stored, original = place(folder_of(store), oid), place(folder_of(source), oid)
        if not stored.exists() and original.is_file():
            with open(original, "rb") as file:
                add(store, file)
        if stored.exists():
            place(target, oid).parent.mkdir(parents=True, exist_ok=True)
            object_files.link(stored, place(target, oid))


def export(store: Repository, source: Repository, revisions: bytes) -> None:
    """Give the source the LFS files of the objects that `git rev-list` finds for these revisions."""
    if not folder_of(store).is_dir():
        return
    exported = store.git("rev-list", "--objects", "--no-object-names", "--stdin", stdin=revisions).split()
    for oid in named_in(store, exported):
        stored, target = place(folder_of(store), oid), place(folder_of(source), oid)
        if stored.exists() and not target.exists():
            with open(stored, "rb") as file:
                done = source.run_program("sh", "-c", _WRITE, "sh", target, stdin=file)
            if done.returncode:
                raise Invalid(f"cannot write {target}: {done.stderr.decode(errors='replace').strip()}")


def prune(store: Repository) -> None:
    """Remove the LFS files that no object in the store points to."""
    if folder_of(store).is_dir():
        wanted = named_in(store, None)
        for path in folder_of(store).rglob("*"):
            if path.is_file() and path.name not in wanted:
                path.unlink()
