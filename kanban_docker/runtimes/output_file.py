"""Reads the file in which a worker's output waits for the dispatcher."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kanban_docker.guest.spool import TAIL_BYTES
from kanban_docker.runtimes.protocol import Output, OutputPart


def read(path: Path, part: OutputPart, may_grow: Callable[[], bool]) -> Output:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if part == "tail" and file.seek(max(0, path.stat().st_size - TAIL_BYTES)):
            file.readline()  # Half a line could hold half a secret, which would not be masked.
        while True:
            is_last = part != "follow" or not may_grow()
            yield from iter(lambda: file.read(TAIL_BYTES), b"")
            if is_last:
                return
            time.sleep(0.1)
