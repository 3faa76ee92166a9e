"""Reading and removing what a worker wrote, without following its links or waiting on its pipes."""

import io
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from kanban_docker.errors import Invalid, NotFound, TooLarge
from kanban_docker.units import format_size


@contextmanager
def open_file(root: Path, relative: PurePosixPath, limit: int) -> Iterator[io.BufferedReader]:
    if relative.is_absolute() or ".." in relative.parts:
        raise Invalid(f"'{relative}' is outside the workspace. Copy it in first.")
    not_plain = Invalid(f"'{relative}' is not a plain file, or is behind a link. Put a real copy there.")
    with ExitStack() as stack:
        descriptor = None
        try:
            for part in (str(root), *relative.parts):
                descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
        except FileNotFoundError:
            raise NotFound(f"'{relative}' does not exist. Check the path.") from None
        except PermissionError:
            raise Invalid(f"'{relative}' cannot be read. Check its permissions.") from None
        except (OSError, ValueError):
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
    pending = [str(root)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    yield entry.path, entry.stat(follow_symlinks=False)


def remove_tree(root: Path) -> None:
    try:
        shutil.rmtree(root)
    except (OSError, RecursionError):
        if not os.path.lexists(root):
            return
        import subprocess

        # Read-only folders and very deep trees defeat rmtree. Neither tool follows a link that it meets.
        if not root.is_symlink():
            subprocess.run(["chmod", "-R", "u+rwX", root], capture_output=True)
        removal = subprocess.run(["rm", "-rf", root], capture_output=True, text=True, errors="replace")
        if removal.returncode:
            raise OSError(removal.stderr.partition("\n")[0]) from None
