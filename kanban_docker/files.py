"""Files that no reader finds half of, and sockets in deep folders."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST_SOCKET_PATH = 100


def replace(path: Path, content: bytes, mode: int = 0o644, *, synced: bool = False) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        os.fchmod(file.fileno(), mode)  # Whatever the umask
        file.write(content)
        if synced:
            file.flush()
            os.fsync(file.fileno())
    partial.replace(path)


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A name for the path that is short enough to bind or connect to."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        yield str(path)
        return
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # Changing folder would affect every thread.
        os.symlink(path.parent, f"{short}/link")
        yield f"{short}/link/{path.name}"
