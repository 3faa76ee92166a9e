"""Reading, measuring, copying and removing what a worker wrote, without following its links or waiting on its pipes."""

import errno
import io
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
lazy import subprocess

from kanban_docker.errors import Invalid, NotFound, TooLarge
from kanban_docker.units import format_size

_BLOCK = 512  # The unit of st_blocks
_CHUNK = 2**20
_DEEPEST = 200
_NO_FOLLOW = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# Git moves things from loose files into these, and writes objects before the refs that name them.
_COPIED_LAST = {"packed-refs": 1, "pack": 2, "objects": 3}


@contextmanager
def open_file(root: Path, relative: PurePosixPath, limit: int) -> Iterator[io.BufferedReader]:
    """Open a plain file below `root` that is behind no link and has at most `limit` bytes."""
    if relative.is_absolute() or ".." in relative.parts:
        raise Invalid(f"'{relative}' is outside the workspace. Copy it in first.")
    not_plain = Invalid(f"'{relative}' is not a plain file, or is behind a link. Put a real copy there.")
    with ExitStack() as stack:
        descriptor = None
        try:
            for part in (str(root), *relative.parts):
                descriptor = os.open(part, _NO_FOLLOW, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
        except FileNotFoundError:
            raise NotFound(f"'{relative}' does not exist. Check the path.") from None
        except PermissionError:
            raise Invalid(f"'{relative}' cannot be read. Check its permissions.") from None
        except OSError, ValueError:
            raise not_plain from None
        if descriptor is None or not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            raise not_plain
        if status.st_size > limit:
            raise TooLarge(f"'{relative}' is over the limit of {format_size(limit)}. Make it smaller.")
        yield stack.enter_context(open(descriptor, "rb", closefd=False))


def read_file(root: Path, relative: PurePosixPath, limit: int) -> bytes:
    with open_file(root, relative, limit) as file:
        return file.read(limit)


def is_real_folder(root: Path, relative: PurePosixPath) -> bool:
    """Whether a path leads to a folder with no link on the way. It holds only while no worker is running there."""
    return (root / relative).is_dir() and not any((root / part).is_symlink() for part in (relative, *relative.parents))


def walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Everything but the folders, at any depth. What cannot be read is passed over."""
    return ((path, status) for path, status in _entries(root) if not stat.S_ISDIR(status.st_mode))


def disk_usage(root: Path, seen: set[tuple[int, int]], changed_since: float = 0) -> int:
    """The bytes of disk that a folder takes: whole blocks, its folders included.

    A file with several names counts once, also across calls that share `seen`.
    """
    total = 0
    for _, status in itertools.chain([(str(root), root.lstat())], _entries(root)):
        inode = status.st_dev, status.st_ino
        if status.st_ctime >= changed_since and inode not in seen:
            total += allocated(status)
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                seen.add(inode)
    return total


def allocated(status: os.stat_result) -> int:
    return status.st_blocks * _BLOCK


def _entries(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    pending = [str(root)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(entry.path)
                    yield entry.path, status


class TreeCopier:
    """Copies folders that a worker may be changing. Links stay links, holes stay holes, and pipes are left out.

    `cp` will not do: it opens by path, so a folder that is swapped for a link leads it out of the workspace.
    """

    def __init__(self) -> None:
        self.missed: list[str] = []  # What could not be copied, each with the cause
        self._first_copies: dict[tuple[int, int], Path] = {}  # Of files with several names

    def copy(self, source: Path, target: Path) -> None:
        self._copy(None, source, target, depth=0)

    def _copy(self, parent: int | None, source: Path, target: Path, depth: int) -> bool:
        """Copy one entry, and return False if it has gone. `parent` is the open folder that holds it."""
        name = source if parent is None else source.name
        try:
            status = os.lstat(name, dir_fd=parent)
            if stat.S_ISLNK(status.st_mode):
                target.symlink_to(os.readlink(name, dir_fd=parent))
                _copy_owner(status, target)
            elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
                descriptor = os.open(name, _NO_FOLLOW, dir_fd=parent)
                try:
                    self._copy_open(descriptor, source, target, depth)
                finally:
                    os.close(descriptor)
        except FileNotFoundError:
            return False
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL, errno.ENXIO):
                raise
            self.missed.append(f"{source}: {error.strerror}")
        return True

    def _copy_open(self, descriptor: int, source: Path, target: Path, depth: int) -> None:
        status = os.fstat(descriptor)
        inode = status.st_dev, status.st_ino
        if stat.S_ISDIR(status.st_mode):
            self._copy_folder(descriptor, source, target, depth)
        elif not stat.S_ISREG(status.st_mode):
            return
        elif status.st_nlink > 1 and inode in self._first_copies:
            target.hardlink_to(self._first_copies[inode])
        else:
            _copy_content(descriptor, status.st_size, target)
            if status.st_nlink > 1:
                self._first_copies[inode] = target
        _copy_owner(status, target)
        target.chmod(status.st_mode & 0o777)  # Without a setuid bit that a worker left
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _copy_folder(self, descriptor: int, source: Path, target: Path, depth: int) -> None:
        target.mkdir(mode=0o700)
        if depth >= _DEEPEST:
            self.missed.append(f"{source}: it is over {_DEEPEST} folders deep")
            return
        copied: set[str] = set()
        for _ in range(3):  # What vanishes may have been renamed, so look again.
            names = sorted(set(os.listdir(descriptor)) - copied, key=lambda name: _COPIED_LAST.get(name, 0))
            copied.update(name for name in names if self._copy(descriptor, source / name, target / name, depth + 1))
            if copied.issuperset(names):
                return


def _copy_content(source: int, size: int, target: Path) -> None:
    with open(target, "xb") as copy:
        offset = 0
        while offset < size:
            try:
                offset = os.lseek(source, offset, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:  # Which means that the rest is a hole
                    raise
                break
            if not (chunk := os.pread(source, _CHUNK, offset)):
                break
            copy.seek(offset)
            offset += copy.write(chunk)
        copy.truncate(size)


def _copy_owner(status: os.stat_result, target: Path) -> None:
    if os.geteuid() == 0:
        os.lchown(target, status.st_uid, status.st_gid)


def remove_tree(root: Path) -> None:
    try:
        shutil.rmtree(root)
    except OSError, RecursionError:
        if not os.path.lexists(root):
            return
        # Read-only folders and very deep trees defeat rmtree. Neither tool follows a link that it meets.
        if not root.is_symlink():
            subprocess.run(["chmod", "-R", "u+rwX", root], capture_output=True)
        removal = subprocess.run(["rm", "-rf", root], capture_output=True, text=True, errors="replace")
        if removal.returncode:
            raise OSError(removal.stderr.partition("\n")[0]) from None
