"""Slow calls, each on its own thread, so that one that hangs holds up nothing else."""

import logging
import threading
import time
from collections.abc import Callable, Hashable

from kanban_docker.errors import KanbanError
from kanban_docker.runtimes.protocol import Unreachable

log = logging.getLogger(__name__)
_REST_AFTER_ERROR = 1.0


class Background:
    """Runs at most one job per key. A job that fails is not repeated here: the next pass asks again."""

    def __init__(self, finished: Callable[[], object]) -> None:
        self.errors: list[str] = []
        self.begun = 0
        self._finished = finished
        self._threads: dict[Hashable, threading.Thread] = {}
        self._abandoned = threading.Event()

    def busy(self) -> set[Hashable]:
        return set(self._threads.copy())

    def start(self, key: Hashable, work: Callable[[], object]) -> None:
        if key not in self._threads:
            self.begun += 1
            self._threads[key] = thread = threading.Thread(target=self._run, args=(key, work), daemon=True)
            thread.start()

    def wait(self, timeout: float | None = None) -> None:
        started = time.monotonic()
        for thread in self._threads.copy().values():
            thread.join(timeout and max(0, started + timeout - time.monotonic()))

    def abandon(self) -> None:
        """Stop reporting errors. Every job is safe to cut short: the next dispatcher carries on from the board."""
        self._abandoned.set()

    def _run(self, key: Hashable, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            if not self._abandoned.is_set():
                self._report(error)
                self._abandoned.wait(_REST_AFTER_ERROR)
        finally:
            del self._threads[key]
            self._finished()

    def _report(self, error: Exception) -> None:
        if str(error) not in self.errors:
            self.errors = [*self.errors[-20:], str(error)]
            level = logging.WARNING if isinstance(error, Unreachable) else logging.ERROR
            log.log(level, "%s", error, exc_info=not isinstance(error, KanbanError | OSError))
