"""Folders as tar archives, for workers that share no disk with the board. Both ends use this."""

from __future__ import annotations

import os
import shutil
import stat
import tarfile
from contextlib import contextmanager
from typing import IO, Collection, Iterable, Iterator, NamedTuple

MOST_BYTES = 4 * 2**30
MOST_ENTRIES = 1_000_000
LARGEST_SESSION = 64 * 2**20
_BLOCK = 2**20


class Unfit(Exception):
    """The folder or the archive cannot be carried as it is."""


class Part(NamedTuple):
    source: str
    name: str  # In the archive
    writable: bool = True


def pack(
    target: IO[bytes], parts: Iterable[Part], leave_out: Collection[str] = (), most_bytes: int | None = None
) -> None:
    """Links stay links. Pipes, sockets and devices are passed over. Nothing may be writing to the folders."""
    entries = ((part, *entry) for part in parts for entry in _walk(part.source, part.name))
    with tarfile.open(fileobj=target, mode="w") as archive:
        for count, (part, path, name, status) in enumerate(entries):
            if name in leave_out:
                continue
            member = tarfile.TarInfo(name)
            member.mode, member.mtime, member.uid = status.st_mode & 0o777, int(status.st_mtime), int(part.writable)
            if stat.S_ISDIR(status.st_mode):
                member.type = tarfile.DIRTYPE
                archive.addfile(member)
            elif stat.S_ISLNK(status.st_mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
                archive.addfile(member)
            elif stat.S_ISREG(status.st_mode):
                member.size = status.st_size
                _require_room(count, target.tell() + member.size, most_bytes)
                with open(path, "rb") as file:
                    archive.addfile(member, file)
            _require_room(count, target.tell(), most_bytes)
            _forget_members(archive)


def pack_session(target: IO[bytes], folder: str) -> None:
    """Pack an agent's conversation, under the name `session`."""
    if not stat.S_ISDIR(os.lstat(folder).st_mode):
        raise Unfit("it is not a folder")
    pack(target, [Part(folder, "session")], most_bytes=LARGEST_SESSION)


def unpack(source: IO[bytes], root: str, owner: tuple[int, int], existing: Collection[str] = ()) -> None:
    """Only ever makes new things, and only in folders that it made or that are `existing`: so no link is followed.

    Writable parts go to `owner`. The others stay ours, and everyone may read them.
    """
    folders = {"", *existing}

    def make_folder(name: str) -> None:
        if name not in folders:
            make_folder(name.rpartition("/")[0])
            os.mkdir(os.path.join(root, name), 0o755)
            folders.add(name)

    with _reading(source) as archive:
        for member in _members(archive):
            make_folder(member.name if member.isdir() else member.name.rpartition("/")[0])
            _create(archive, member, os.path.join(root, member.name), owner)


def unpack_beneath(source: IO[bytes], root: str, owner: tuple[int, int]) -> Iterator[str]:
    """Like `unpack`, but keep what `root` has already, as an overlay would. Yield the path of each file that is made.

    It goes into a folder that was there, but never through a link.
    """
    folders = {""}
    with _reading(source) as archive:
        for member in _members(archive):
            if member.name.rpartition("/")[0] not in folders:
                continue
            if not os.path.lexists(path := os.path.join(root, member.name)):
                if member.isdir():
                    os.mkdir(path)
                _create(archive, member, path, owner)
                if not member.isdir():
                    yield path
            if member.isdir() and stat.S_ISDIR(os.lstat(path).st_mode):
                folders.add(member.name)


@contextmanager
def _reading(source: IO[bytes]) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(fileobj=source, mode="r|", bufsize=_BLOCK) as archive:
            yield archive
    except (tarfile.TarError, FileExistsError, RecursionError, OverflowError, ValueError) as error:
        raise Unfit(f"the archive is malformed: {error}") from error


def _members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    for count, member in enumerate(iter(archive.next, None)):
        _require_room(count, member.offset_data + member.size)
        if {"", ".", ".."} & set(member.name.split("/")):
            raise Unfit(f"{member.name!r} is not a path inside the folder")
        yield member
        _forget_members(archive)


def _create(archive: tarfile.TarFile, member: tarfile.TarInfo, path: str, owner: tuple[int, int]) -> None:
    if member.issym():
        os.symlink(member.linkname, path)
    elif member.type == tarfile.REGTYPE and not member.issparse() and (content := archive.extractfile(member)):
        with open(path, "xb") as file:
            shutil.copyfileobj(content, file, _BLOCK)
        os.utime(path, (member.mtime, member.mtime))
    elif not member.isdir():
        raise Unfit(f"{member.name!r} is not a file, a folder or a symbolic link")
    if not member.issym():
        usable = 0o700 if member.isdir() else 0o600
        os.chmod(
            path, member.mode & 0o777 | usable if member.uid else 0o755 if (member.mode | usable) & 0o100 else 0o644
        )
    if member.uid:
        os.chown(path, *owner, follow_symlinks=False)


def _walk(source: str, name: str) -> Iterator[tuple[str, str, os.stat_result]]:
    pending = [(source, name)]
    while pending:
        path, name = pending.pop()
        status = os.lstat(path)
        yield path, name, status
        if stat.S_ISDIR(status.st_mode):
            pending += [(os.path.join(path, child), f"{name}/{child}") for child in os.listdir(path)]


def _require_room(entries: int, size: int, most_bytes: int | None = None) -> None:
    most_bytes = most_bytes or MOST_BYTES
    if entries >= MOST_ENTRIES or size > most_bytes:
        raise Unfit(f"it is over the limit of {most_bytes / 2**30:g} GiB or {MOST_ENTRIES:,} files")


def _forget_members(archive: tarfile.TarFile) -> None:
    """Or memory would grow with the number of files."""
    archive.members.clear()  # type: ignore[attr-defined]
