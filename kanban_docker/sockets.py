"""Unix sockets in folders of any depth."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST_SOCKET_PATH = 100


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A name for the path that is short enough to bind or connect to."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        yield str(path)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # Changing folder would affect every thread.
        os.symlink(path.parent, f"{short}/link")
        yield f"{short}/link/{path.name}"
