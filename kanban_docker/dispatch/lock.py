"""One dispatcher at a time on each board, and `serve` before any other.

dispatch.lock    held by whoever is dispatching
serve.lock       held by `serve` from before it asks for dispatch.lock, which tells the others to make way
temporary.lock   shared by the commands that dispatch for a while: single passes and temporary loops

The kernel frees each lock if its holder is killed.
"""

import fcntl
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from kanban_docker.board import wakeup
from kanban_docker.errors import Conflict
from kanban_docker.home import BoardPaths

log = logging.getLogger(__name__)
_RETRY = 0.05


class AlreadyServed(Conflict):
    def __init__(self, paths: BoardPaths) -> None:
        super().__init__(f"`serve` is already running on board '{paths.slug}'. Use that one, or stop it first.")


@contextmanager
def serve_lock(paths: BoardPaths) -> Iterator[None]:
    """Take the board for `serve`, once any temporary dispatcher has handed it over."""
    paths.make_state()
    with _open(paths, "serve") as serve, _open(paths, "dispatch") as dispatch:
        while not _try_lock(serve, fcntl.LOCK_EX):
            if is_wanted_by_serve(paths):  # Otherwise we only met someone who was looking at the lock.
                raise AlreadyServed(paths)
            time.sleep(_RETRY)
        if not _try_lock(dispatch, fcntl.LOCK_EX):
            _await_handover(paths, dispatch)
        yield


@contextmanager
def temporary_lock(paths: BoardPaths) -> Iterator[None]:
    """Take the board for a while. Waits for a single pass to end, and raises AlreadyServed for any loop."""
    paths.make_state()
    with _open(paths, "temporary") as temporary, _open(paths, "dispatch") as dispatch:
        fcntl.flock(temporary, fcntl.LOCK_SH)
        while not is_wanted_by_serve(paths) and not wakeup.is_served(paths):
            if _try_lock(dispatch, fcntl.LOCK_EX):
                yield
                return
            time.sleep(_RETRY)
        raise AlreadyServed(paths)


def is_wanted_by_serve(paths: BoardPaths) -> bool:
    """Whether `serve` has the board or is waiting for it."""
    with _open(paths, "serve") as file:
        return not _try_lock(file, fcntl.LOCK_SH)


def _await_handover(paths: BoardPaths, dispatch: IO[str]) -> None:
    log.info("waiting for another command to hand over board '%s'", paths.slug)
    while not _try_lock(dispatch, fcntl.LOCK_EX):
        with _open(paths, "temporary") as file:
            is_temporary = not _try_lock(file, fcntl.LOCK_EX)
        if not is_temporary and wakeup.is_served(paths):  # It took neither lock, so it will not make way.
            raise AlreadyServed(paths)
        if wakeup.is_suspended(paths):
            raise Conflict(f"a suspended command is holding board '{paths.slug}'. Resume it with `fg`, or end it.")
        time.sleep(_RETRY)


def _open(paths: BoardPaths, name: str) -> IO[str]:
    return open(paths.state / f"{name}.lock", "a+")


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
