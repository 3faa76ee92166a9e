"""`serve`: run the reconcile pass whenever something has changed."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from kanban_docker.board import claims, doorbell, queue
from kanban_docker.board.store import Board
from kanban_docker.dispatch.lock import dispatch_lock
from kanban_docker.dispatch.reconcile import BUSY_TICK, IDLE_TICK, Dispatcher
from kanban_docker.errors import Unavailable
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.runtimes.protocol import Unreachable

log = logging.getLogger(__name__)
_POLL = 0.1  # Hermes and text editors do not ring the doorbell.
_PATIENCE_AT_EXIT = 3.0
_TIME_TO_CALL_BACK = 60.0


class Server:
    def __init__(self, dispatcher: Dispatcher, bell: doorbell.Listener) -> None:
        self.dispatcher = dispatcher
        self._board, self._bell = dispatcher.board, bell
        self._stopping = False
        self._watchers: dict[str, threading.Thread] = {}
        self._version = self._board.outside_version()
        self._last_error: str | None = None

    def stop(self) -> None:
        """Safe in a signal handler. Workers keep running, and the next dispatcher adopts them."""
        self._stopping = True
        self.dispatcher.wake()

    def run(self, *, until_idle: bool = False, wait_for_pullers: bool = False) -> None:
        self._excuse_our_absence()
        while not self._stopping:
            pause = self._pass()
            if pause is None and until_idle and not self._has_work_left(wait_for_pullers):
                return
            self._sleep(pause)

    def _pass(self) -> float | None:
        try:
            pause = self.dispatcher.reconcile()
        except (Unavailable, OSError) as error:  # A full disk or a locked board may pass; workers must be kept.
            if str(error) != self._last_error:
                log.error("%s", error)
            self._last_error = str(error)
            return BUSY_TICK
        self._last_error = None
        for name in self.dispatcher.runtimes_in_use([]) - {"pull", *self._watchers}:
            self._watchers[name] = threading.Thread(target=self._watch, args=(name,), daemon=True)
            self._watchers[name].start()
        return pause

    def _sleep(self, pause: float | None) -> None:
        is_quiet = pause is None and not self.dispatcher.outages and not self.dispatcher.readiness.problems
        wake_at = time.monotonic() + (IDLE_TICK if is_quiet else BUSY_TICK if pause is None else pause)
        checkpoint_at = time.monotonic() + BUSY_TICK if pause is None else wake_at
        while True:
            rang = self._bell.wait(min(_POLL, wake_at - time.monotonic()))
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
        """Raises if there is work that only an unreachable runtime could do."""
        ready = queue.ready_assignees(self._board)
        waiting = {lane.runtime for name, lane in self.dispatcher.lanes.current.lanes.items() if name in ready}
        for name in waiting.intersection(self.dispatcher.outages):
            raise Unavailable(self.dispatcher.outages[name])
        return wait_for_pullers and "pull" in waiting

    def _excuse_our_absence(self) -> None:
        """Workers that live by heartbeat could send none while we were down."""
        for claim in claims.held(self._board):
            soonest = self._board.clock() + min(claim.lease, _TIME_TO_CALL_BACK)
            if claim.runtime == "pull" and claim.lease_expires < soonest:
                claims.amend(self._board, claim.run_id, lease_expires=soonest)


@contextmanager
def serving(board: Board) -> Iterator[Server]:
    lanes = LiveConfig(board.paths.home)
    with dispatch_lock(board.paths), closing(doorbell.Listener(board.paths)) as bell:
        server = Server(Dispatcher(board, lanes, serving=True), bell)
        try:
            yield server
        finally:
            server.stop()
            server.dispatcher.close(_PATIENCE_AT_EXIT)
            board.checkpoint()
