"""One dispatcher at a time on each board."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kanban_docker.board import wakeup
from kanban_docker.errors import Conflict
from kanban_docker.home import BoardPaths


class AlreadyServed(Conflict):
    pass


@contextmanager
def dispatch_lock(paths: BoardPaths) -> Iterator[None]:
    """Wait for any single pass to end, but not for `serve`. The kernel frees the lock if we are killed."""
    paths.make_state()
    with open(paths.state / "dispatch.lock", "a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if wakeup.ring(paths):
                    raise AlreadyServed(
                        f"`serve` is already running on board '{paths.slug}'. Use that one, or stop it first."
                    ) from None
                time.sleep(0.05)
        yield
