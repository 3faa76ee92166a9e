"""Named pipes that only `serve` reads: one wakes it when the board changes, and one shows that it is not suspended."""

import os
import select
import threading
import time
from contextlib import suppress
from pathlib import Path

from kanban_docker.home import BoardPaths

_PING_TIMEOUT = 1.5
_ANSWER_LASTS = 0.1


def _wakeup_pipe(paths: BoardPaths) -> Path:
    return paths.state / "doorbell"


def _ping_pipe(paths: BoardPaths) -> Path:
    return paths.state / "ping"


def ring(paths: BoardPaths) -> bool:
    """Wake `serve`. Return whether one is listening."""
    return _send(_wakeup_pipe(paths), b".")


def is_served(paths: BoardPaths) -> bool:
    return _send(_wakeup_pipe(paths), b"")


def is_suspended(paths: BoardPaths) -> bool:
    """Whether `serve` exists but is not running, as after Ctrl-Z or `docker pause`. A yes can take over a second."""
    pipe = _ping_pipe(paths)
    if not _send(pipe, b""):
        return False
    descriptor = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    try:
        # The pipe's time of change is that of the last ping, so a row of calls shares one wait.
        age = abs(time.time() - pipe.stat().st_mtime)
        if not _has_input(descriptor, 0):
            if age < _ANSWER_LASTS:
                return False
            os.utime(pipe)
            _send(pipe, b".")
            age = 0
        give_up = time.monotonic() + _PING_TIMEOUT - age
        while _has_input(descriptor, 0):
            if time.monotonic() >= give_up:
                return is_served(paths)
            time.sleep(0.001)
        return False
    finally:
        os.close(descriptor)


class Listener:
    """The reading end of both pipes. Pings are answered on a thread, so that a slow pass does not look suspended."""

    def __init__(self, paths: BoardPaths) -> None:
        self._wakeups = _listen(_wakeup_pipe(paths))
        self._pings = _listen(_ping_pipe(paths))
        self._is_closed = False
        self._answering = threading.Thread(target=self._answer_pings, daemon=True)
        self._answering.start()

    def wait(self, timeout: float) -> bool:
        """Wait for a wakeup. Return whether one came in time."""
        return _has_input(self._wakeups, max(timeout, 0)) and bool(os.read(self._wakeups, 65536))

    def close(self) -> None:
        self._is_closed = True
        os.write(self._pings, b".")
        self._answering.join()
        os.close(self._pings)
        os.close(self._wakeups)

    def _answer_pings(self) -> None:
        while not self._is_closed:
            if _has_input(self._pings, None):
                os.read(self._pings, 65536)


def _listen(pipe: Path) -> int:
    with suppress(FileExistsError):
        os.mkfifo(pipe, 0o600)
    # Holding the writing end too keeps the pipe from reading as closed between messages.
    return os.open(pipe, os.O_RDWR | os.O_NONBLOCK)


def _send(pipe: Path, message: bytes) -> bool:
    """Write to a pipe without waiting. Return whether it has a reader."""
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):  # A full pipe holds the message already.
        os.write(descriptor, message)
    os.close(descriptor)
    return True


def _has_input(descriptor: int, timeout: float | None) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return any(event & select.POLLIN for _, event in poller.poll(None if timeout is None else timeout * 1000))
