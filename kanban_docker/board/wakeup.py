"""Wakes `serve` as soon as the board changes, through a named pipe that only it reads."""

import os
import select
from contextlib import suppress
from pathlib import Path

from kanban_docker.home import BoardPaths


def _pipe(paths: BoardPaths) -> Path:
    return paths.state / "doorbell"


def ring(paths: BoardPaths, message: bytes = b".") -> bool:
    """Return whether anyone is listening."""
    try:
        descriptor = os.open(_pipe(paths), os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):  # A full pipe has been rung already.
        os.write(descriptor, message)
    os.close(descriptor)
    return True


def is_served(paths: BoardPaths) -> bool:
    return ring(paths, b"")


class Listener:
    def __init__(self, paths: BoardPaths) -> None:
        with suppress(FileExistsError):
            os.mkfifo(_pipe(paths), 0o600)
        # Holding the writing end too keeps the pipe from reading as closed between rings.
        self._descriptor = os.open(_pipe(paths), os.O_RDWR | os.O_NONBLOCK)
        self._poller = select.poll()
        self._poller.register(self._descriptor, select.POLLIN)

    def wait(self, timeout: float) -> bool:
        """Return whether the bell rang."""
        return bool(self._poller.poll(max(timeout, 0) * 1000) and os.read(self._descriptor, 65536))

    def close(self) -> None:
        os.close(self._descriptor)
