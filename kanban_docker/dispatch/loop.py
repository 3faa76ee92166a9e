"""`serve`: run the reconcile pass whenever something has changed."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from kanban_docker.board import claims, deliveries, queue, wakeup, work
from kanban_docker.board.store import Board
from kanban_docker.dispatch.lock import dispatch_lock
from kanban_docker.dispatch.reconcile import BUSY_TICK, IDLE_TICK, Dispatcher
from kanban_docker.errors import KanbanError, Unavailable
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.runtime_kinds import CONTAINER_RUNTIMES
from kanban_docker.operations.explain import explain
from kanban_docker.pipeline import pull_requests
from kanban_docker.runtimes.protocol import Unreachable

log = logging.getLogger(__name__)
_POLL = 0.1  # Hermes and text editors do not ring the doorbell.
_PULL_REQUESTS_EVERY = 300.0
_UNANSWERED_CALLS = 3
_PATIENCE_AT_EXIT = 3.0
_TIME_TO_CALL_BACK = 60.0


class Server:
    def __init__(self, dispatcher: Dispatcher, bell: wakeup.Listener) -> None:
        self.dispatcher = dispatcher
        self._board, self._bell = dispatcher.board, bell
        self._stopping = False
        self._ask_at = 0.0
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

    def run_steps_of(self, task_id: str) -> None:
        """Serve only until one card's checks and reviews have ended."""
        self.dispatcher.only = task_id
        while deliveries.under_way(self._board, task_id):
            pause = self._pass()
            is_stuck = not self._awaits_runtime(CONTAINER_RUNTIMES) and pause is None
            if is_stuck and deliveries.under_way(self._board, task_id):
                raise Unavailable(f"{task_id} is left for the next dispatcher. {explain(self._board, task_id).cause}")
            self._sleep(_POLL)

    def _pass(self) -> float | None:
        try:
            pause = self.dispatcher.reconcile()
            self._ask_about_pull_requests()
        except Exception as error:  # A full disk or a locked board may pass; whatever it is, workers must be kept.
            if str(error) != self._last_error:
                log.error("%s", error, exc_info=not isinstance(error, KanbanError | OSError))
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
        ready = queue.ready_assignees(self._board)
        waiting = {lane.runtime for name, lane in self.dispatcher.lanes.current.lanes.items() if name in ready}
        waiting |= CONTAINER_RUNTIMES if deliveries.under_way(self._board) else set()
        return self._awaits_runtime(waiting) or (wait_for_pullers and "pull" in waiting)

    def _awaits_runtime(self, needed: set[str]) -> bool:
        """Raises once an outage has shown that it is more than a slow moment."""
        causes = [cause for name, cause in self.dispatcher.outages.items() if name in needed]
        if causes and self.dispatcher.unanswered >= _UNANSWERED_CALLS:
            raise Unavailable(causes[0])
        return bool(causes)

    def _ask_about_pull_requests(self) -> None:
        if time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + _PULL_REQUESTS_EVERY
            if any(commits.pr_url for commits in work.awaiting_landing(self._board)):
                self.dispatcher.jobs.start(
                    "pull requests", partial(pull_requests.refresh_all, self._board, log.warning)
                )

    def _excuse_our_absence(self) -> None:
        """Workers that live by heartbeat could send none while we were down."""
        for claim in claims.active(self._board):
            soonest = self._board.clock() + min(claim.lease, _TIME_TO_CALL_BACK)
            if claim.runtime == "pull" and claim.lease_expires < soonest:
                claims.amend(self._board, claim.run_id, lease_expires=soonest)


@contextmanager
def serving(board: Board) -> Iterator[Server]:
    lanes = LiveConfig(board.paths.home)
    with dispatch_lock(board.paths), closing(wakeup.Listener(board.paths)) as bell:
        server = Server(Dispatcher(board, lanes, serving=True), bell)
        try:
            yield server
        finally:
            server.stop()
            server.dispatcher.close(_PATIENCE_AT_EXIT)
            board.checkpoint()
