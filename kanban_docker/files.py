"""Writing a file so that no reader, and no crash, finds half of it."""

import os
import threading
from pathlib import Path


def replace(path: Path, content: bytes, mode: int = 0o644) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    partial.write_bytes(content)
    partial.chmod(mode)
    partial.replace(path)
