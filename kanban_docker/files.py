"""Writing a file so that no reader finds half of it."""

import os
import threading
from pathlib import Path


def replace(path: Path, content: bytes, mode: int = 0o644, *, synced: bool = False) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        os.fchmod(file.fileno(), mode)  # Whatever the umask
        file.write(content)
        if synced:
            file.flush()
            os.fsync(file.fileno())
    partial.replace(path)
