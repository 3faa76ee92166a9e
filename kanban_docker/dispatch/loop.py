"""`serve`: run the reconcile pass whenever something has changed."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Literal

from kanban_docker.board import claims, queue, steps, wakeup
from kanban_docker.board.store import Board
from kanban_docker.dispatch.lock import is_wanted_by_serve, serve_lock, temporary_lock
from kanban_docker.dispatch.reconcile import BUSY_TICK, IDLE_TICK, Dispatcher
from kanban_docker.dispatch.sweeper import Sweeper
from kanban_docker.errors import KanbanError, Unavailable
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.runtime_kinds import CONTAINER_RUNTIMES, kind_of
from kanban_docker.runtimes.protocol import Unreachable

log = logging.getLogger(__name__)
_POLL = 0.1  # Hermes and text editors send no wakeup.
_UNANSWERED_CALLS = 3
_EXIT_TIMEOUT = 3.0
_TIME_TO_CALL_BACK = 60.0


class Loop:
    """Runs the dispatcher's passes, and sleeps between them until something changes."""

    def __init__(self, dispatcher: Dispatcher, wakeups: wakeup.Listener) -> None:
        self.dispatcher = dispatcher
        self._board, self._wakeups = dispatcher.board, wakeups
        self._stopping = False
        self._idle_pause = IDLE_TICK
        self._watchers: dict[str, threading.Thread] = {}
        self._version = self._board.outside_version()
        self._last_error: str | None = None

    def stop(self) -> None:
        """End the loop; safe in a signal handler. Workers keep running, and the next dispatcher adopts them."""
        self._stopping = True
        self.dispatcher.wake()

    def run(self, *, until_idle: bool = False, wait_for_pullers: bool = False) -> None:
        self._extend_pull_leases()
        sweeper = Sweeper(self._board, self.dispatcher.is_done_with, lambda: not self.dispatcher.disk.shortage)
        sweeper.start()
        try:
            while not self._stopping:
                pause = self._pass()
                if pause is None and until_idle and not self._has_work_left(wait_for_pullers):
                    return
                self._sleep(pause)
        finally:
            sweeper.stop(_EXIT_TIMEOUT)

    def run_while(
        self, condition: Callable[[], bool], task_ids: Collection[str]
    ) -> Literal["done", "stuck", "handed_over"]:
        """Run these cards' checks and reviews, and no worker, while the condition holds.

        Returns `stuck` if it still holds with nothing left to wait for, and `handed_over` if `serve` wants the board,
        which it gets when `open_loop` is left. Raises Unavailable if the engine stays out of reach.
        """
        self._extend_pull_leases()
        while condition():
            if is_wanted_by_serve(self._board.paths):
                # This process lives on, so a job that was left running would race the next dispatcher's for its run.
                while any(isinstance(key, int) for key in self.dispatcher.jobs.busy()):
                    self._wakeups.wait(_POLL)
                return "handed_over"
            pause = self._pass(steps_of=task_ids)
            if not self._awaits_runtime(CONTAINER_RUNTIMES) and pause is None and condition():
                return "stuck"
            self._sleep(_POLL)
        return "done"

    def _pass(self, steps_of: Collection[str] | None = None) -> float | None:
        try:
            pause = self.dispatcher.reconcile(steps_of)
            self._idle_pause = min(IDLE_TICK, self.dispatcher.bases.interval(), self.dispatcher.forge.interval())
        except Exception as error:  # A full disk or a locked board may pass; whatever it is, workers must be kept.
            if str(error) != self._last_error:
                log.error("%s", error, exc_info=not isinstance(error, KanbanError | OSError))
            self._last_error = str(error)
            return BUSY_TICK
        self._last_error = None
        for name in self.dispatcher.runtimes_in_use([]) - set(self._watchers):
            if kind_of(name).is_outside:
                continue
            self._watchers[name] = threading.Thread(target=self._watch, args=(name,), daemon=True)
            self._watchers[name].start()
        return pause

    def _sleep(self, pause: float | None) -> None:
        dispatcher = self.dispatcher
        if pause is not None:
            wake_at = time.monotonic() + pause
        elif dispatcher.outages or dispatcher.readiness.problems or dispatcher.disk.shortage:
            wake_at = time.monotonic() + BUSY_TICK
        else:
            wake_at = time.monotonic() + self._idle_pause
        checkpoint_at = time.monotonic() + BUSY_TICK if pause is None else wake_at
        while True:
            rang = self._wakeups.wait(min(_POLL, wake_at - time.monotonic()))
            with suppress(Unavailable):
                if any([rang, self._config_changed(), self._board_changed()]):
                    return
                if checkpoint_at <= time.monotonic() < wake_at:
                    checkpoint_at = wake_at
                    self._board.checkpoint()
            if rang or time.monotonic() >= wake_at:
                return

    def _board_changed(self) -> bool:
        before, self._version = self._version, self._board.outside_version()
        return self._version != before

    def _config_changed(self) -> bool:
        lanes = self.dispatcher.lanes
        if not lanes.refresh():
            return False
        if lanes.error:
            log.error("%s\nThe last good version stays in force.", lanes.error)
        else:
            log.info("lanes.toml was read again; lanes: %s", ", ".join(lanes.current.lanes) or "none")
        return True

    def _watch(self, name: str) -> None:
        while not self._stopping:
            with suppress(Unreachable):
                self.dispatcher.runtimes[name].watch(self.dispatcher.hint)
            time.sleep(BUSY_TICK)

    def _has_work_left(self, wait_for_pullers: bool) -> bool:
        ready = queue.ready_assignees(self._board)
        waiting = {lane.runtime for name, lane in self.dispatcher.lanes.current.lanes.items() if name in ready}
        if steps.due(self._board):
            waiting |= CONTAINER_RUNTIMES
        return self._awaits_runtime(waiting) or (wait_for_pullers and any(kind_of(name).is_pull for name in waiting))

    def _awaits_runtime(self, needed: set[str]) -> bool:
        """Whether a needed runtime is out. Raises once that has proved to be more than a slow moment."""
        causes = [cause for name, cause in self.dispatcher.outages.items() if name in needed]
        if causes and self.dispatcher.unanswered >= _UNANSWERED_CALLS:
            raise Unavailable(causes[0])
        return bool(causes)

    def _extend_pull_leases(self) -> None:
        """Give pull workers time to call: they could send no heartbeat while we were down."""
        for claim in claims.active(self._board):
            soonest = self._board.clock() + min(claim.lease, _TIME_TO_CALL_BACK)
            if kind_of(claim.runtime).is_pull and claim.lease_expires < soonest:
                claims.amend(self._board, claim.run_id, lease_expires=soonest)


@contextmanager
def open_loop(board: Board, *, temporary: bool = False) -> Iterator[Loop]:
    """Be the board's dispatcher, or raise AlreadyServed. A temporary one, for `run_while`, makes way for `serve`."""
    lanes = LiveConfig(board.paths.home)
    lock = temporary_lock if temporary else serve_lock
    with lock(board.paths), closing(wakeup.Listener(board.paths)) as wakeups:
        loop = Loop(Dispatcher(board, lanes, serving=True), wakeups)
        try:
            yield loop
        finally:
            loop.stop()
            loop.dispatcher.close(_EXIT_TIMEOUT)
            board.checkpoint()
