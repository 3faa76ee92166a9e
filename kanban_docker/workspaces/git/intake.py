"""Takes what guest/save.sh packed into the source repository. All of it is the worker's word until checked."""

import hashlib
import os
import re
import shutil
from pathlib import Path, PurePosixPath

from kanban_docker.errors import Invalid, NotFound
from kanban_docker.workspaces import untrusted
from kanban_docker.workspaces.git import clone
from kanban_docker.workspaces.git.repository import Repository

LARGEST = 2 * 2**30
_MOST_TIPS = 50
_OBJECT_ID = re.compile(rb"[0-9a-f]{40}(?:[0-9a-f]{24})?")


def take(source: Repository, task_id: str, packed: Path) -> str:
    """Store the commits, and return the one that the workspace is at. No branch moves."""
    named = _OBJECT_ID.fullmatch(untrusted.read_file(packed, PurePosixPath("head"), 100).strip())
    tips = _take_bundle(source, packed)
    _take_large_files(source, packed)
    if not named or not (head := source.commit(named[0].decode())):
        raise Invalid("the workspace's commit did not arrive")
    earlier = source.commit(f"refs/kanban/{task_id}/work")
    # Side branches, a stash and history that was rewritten are kept too, out of sight.
    for tip in {*tips[:_MOST_TIPS], earlier or head} - {head}:
        if source.commit(tip) and not source.contains(head, tip):
            source.keep(task_id, tip[:12], tip)
    source.keep(task_id, "work", head)
    return head


def left_behind(source: Repository, packed: Path, since: str, head: str) -> list[str]:
    """Paths whose changes a commit cannot carry: those inside submodules and other nested repositories."""
    unsaved = untrusted.read_file(packed, PurePosixPath("unsaved"), 2**20).decode(errors="replace")
    paths = [line[3:] for line in unsaved.splitlines()]
    fields = source.git("diff-tree", "-r", "-z", "--no-renames", since, head).split("\0")
    for change, path in zip(fields[::2], fields[1::2], strict=False):
        _, mode, _, commit, _ = change.split()
        if mode == "160000" and not ((inner := clone.submodule(source, path)) and inner.commit(commit)):
            paths.append(os.fsencode(path).decode(errors="replace"))
    return list(dict.fromkeys(paths))


def strayed(packed: Path) -> bool:
    return os.path.lexists(packed / "strayed")


def _take_bundle(source: Repository, packed: Path) -> list[str]:
    try:
        with untrusted.open_file(packed, PurePosixPath("bundle"), LARGEST) as bundle:
            header = iter(lambda: bundle.readline(2**16).rstrip(b"\n"), b"")
            tips = [match[0].decode() for line in header if (match := _OBJECT_ID.match(line))]
            os.lseek(bundle.fileno(), bundle.tell(), os.SEEK_SET)
            # Before 2.46, `git fetch` takes a bundle's objects unchecked.
            source.run("index-pack", "--stdin", "--fix-thin", "--strict", stdin=bundle)
            return tips
    except NotFound:
        return []


def _take_large_files(source: Repository, packed: Path) -> None:
    folder = packed / "lfs"
    for name in os.listdir(folder) if folder.is_dir() and not folder.is_symlink() else ():
        with untrusted.open_file(packed, PurePosixPath("lfs", name), LARGEST) as file:
            oid = hashlib.file_digest(file, "sha256").hexdigest()  # Its true name, whatever it was called.
            place = PurePosixPath("lfs", "objects", oid[:2], oid[2:4], oid)
            if (target := source.common_dir / place).exists():
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            file.seek(0)
            with open(partial := target.with_suffix(".partial"), "wb") as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                os.fsync(copy.fileno())
            partial.replace(target)
        for made in (place, *place.parents[:-1]) if source.as_owner else ():
            os.chown(source.common_dir / made, source.as_owner["user"], source.as_owner["group"], follow_symlinks=False)
