"""The reconcile pass: make the workers that exist match the runs that the board holds.

It is the only source of truth, and start-up recovery too. Events and timers merely say when to run it.
"""

import logging
import math
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from kanban_docker.board import cards, claims, doorbell, events, queue
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch import admission, status
from kanban_docker.dispatch.jobs import Jobs
from kanban_docker.dispatch.readiness import Readiness
from kanban_docker.dispatch.supervisor import Supervisor
from kanban_docker.errors import Conflict, Forbidden, Invalid
from kanban_docker.lanes import hermes
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.runtimes import shared_folder
from kanban_docker.runtimes.protocol import Unreachable
from kanban_docker.runtimes.registry import Runtimes, family

log = logging.getLogger(__name__)
BUSY_TICK, IDLE_TICK = 1.0, 30.0
_HEARTBEAT_EVERY = 60.0


class Started(NamedTuple):
    task_id: str
    assignee: str
    workspace: str


class Dispatcher:
    """The caller must hold the board's dispatch lock."""

    def __init__(self, board: Board, lanes: LiveConfig, runtimes: Runtimes | None = None, *, serving: bool) -> None:
        shared_folder.install(board.paths)
        self.board, self.lanes, self.serving = board, lanes, serving
        self.runtimes = runtimes or Runtimes(board)
        self.jobs = Jobs(self.wake)
        self.supervisor = Supervisor(board, lanes, self.runtimes, serving=serving)
        self.readiness = Readiness(board.paths, self.runtimes, self.jobs)
        self.outages: dict[str, str] = {}
        self.passes = 0
        self._hints: set[int] = set()
        self._strays: set[int] = set()
        self._seen_event: int | None = None
        self._seen_lanes: set[str] = set()
        self._surveyed_at = self._heartbeat_at = -math.inf

    def wake(self) -> None:
        doorbell.ring(self.board.paths)

    def hint(self, run_id: int) -> None:
        self._hints.add(run_id)
        self.wake()

    def close(self, patience: float) -> None:
        self.jobs.wait(patience)
        self.jobs.abandon()
        self.supervisor.close()
        self.runtimes.close()

    def reconcile(self) -> float | None:
        """One pass. Return the seconds until the next is due, or None if there is nothing left to wait for."""
        was_busy = bool(self.jobs.busy())
        self.tidy_board()
        held = self.tend_runs()
        started = self.start_cards()
        self.publish()
        self.passes += 1
        now = self.board.clock()
        retry = queue.next_retry(self.board, self._own_lanes())
        looks = [self.supervisor.next_look(claim) for claim in held]
        if not (was_busy or started or retry or self.jobs.busy() or any(claim.runtime != "manual" for claim in held)):
            return None
        return min([BUSY_TICK, *(due - now for due in (retry or 0, *looks) if due > now)])

    def tidy_board(self) -> int:
        """Catch up with what other programs wrote. Return how many cards that promoted."""
        newest, names = events.last_id(self.board), set(self.lanes.current.lanes)
        if (newest, names) == (self._seen_event, self._seen_lanes):
            return 0
        after = self._seen_event if names == self._seen_lanes else None
        promoted = queue.promote(self.board, after)
        if queue.ready_assignees(self.board) - names - {""}:
            queue.mark_skipped(self.board, names | hermes.profiles(self.board.paths.home), after)
        self._seen_event, self._seen_lanes = newest, names
        return promoted

    def tend_runs(self) -> list[Claim]:
        # In this order, a job that ends meanwhile can only make us too careful.
        busy, held = self.jobs.busy(), claims.held(self.board)
        hints = self._hints - busy
        self._hints -= hints
        if time.monotonic() - self._surveyed_at >= (BUSY_TICK if held or self.outages or self._strays else IDLE_TICK):
            hints |= self._survey(held, busy)
        now = self.board.clock()
        for claim in held:
            is_due = claim.run_id in hints or self.supervisor.next_look(claim) <= now or not self.serving
            if is_due and claim.run_id not in busy and family(claim.runtime) not in self.outages:
                self.jobs.start(claim.run_id, partial(self.supervisor.tend, claim.run_id))
        return held

    def start_cards(self, *, dry_run: bool = False) -> list[Started]:
        config, started = self.lanes.current, list[Started]()
        if not (names := sorted(queue.ready_assignees(self.board).intersection(self._own_lanes()))):
            return started
        # A run whose container is still being removed has a job, and keeps its slot until then.
        leaving = {key for key in self.jobs.busy() if isinstance(key, int)} | self._strays
        held = claims.held(self.board)
        outside = {claim.run_id for claim in held if family(claim.runtime) == "pull"}
        free = config.dispatcher.max_running - len((leaving | {claim.run_id for claim in held}) - outside)
        turns = admission.Turns(self.board, config, held)
        for card in turns.waiting(names, partial(self._can_start, dry_run)) if free > 0 else ():
            name = card.assignee or ""
            if turns.has_room(name) and (workspace := self._start(card.id, name, dry_run)):
                turns.took(name)
                started.append(Started(card.id, name, workspace))
                if len(started) == free:
                    break
        return started

    def publish(self) -> None:
        status.publish(self.board, self.lanes, self.readiness.problems.copy(), self.outages)

    def runtimes_in_use(self, held: list[Claim]) -> set[str]:
        names = [claim.runtime for claim in held] + [lane.runtime for lane in self.lanes.current.lanes.values()]
        return set(map(family, names))

    def _own_lanes(self) -> list[str]:
        return [name for name, lane in self.lanes.current.lanes.items() if lane.runtime != "pull"]

    def _survey(self, held: list[Claim], busy: set[Hashable]) -> set[int]:
        """Compare held runs with the workers that exist. Return the runs that need a closer look."""
        self._surveyed_at = time.monotonic()
        in_use = self.runtimes_in_use(held)
        alive, strays = set[int](), set[int]()
        for name in in_use:
            with self._reaching(name, held):
                workers = self.runtimes[name].survey()
                self._reached(name)
                alive |= {run_id for run_id, lives in workers.items() if lives}
                for run_id in set(workers) - busy - {claim.run_id for claim in held}:
                    strays |= {run_id} & alive
                    self.jobs.start(run_id, partial(self.supervisor.discard, name, run_id))
        self.outages = {name: cause for name, cause in self.outages.items() if name in in_use}
        self._strays = strays
        self.supervisor.unwatched -= alive
        if alive and time.monotonic() - self._heartbeat_at >= _HEARTBEAT_EVERY:
            self._heartbeat_at = time.monotonic()
            claims.show_alive(self.board, alive - strays)
        watchable = (claim for claim in held if claim.handle)
        return {claim.run_id for claim in watchable if claim.run_id not in alive or self.supervisor.is_behind(claim)}

    def _can_start(self, dry_run: bool, name: str) -> bool:
        lane = self.lanes.current.lanes[name]
        if family(lane.runtime) not in self.outages:
            with self._reaching(family(lane.runtime), []):
                return self.readiness.check(name, lane, may_prepare=not dry_run)
        return False

    def _start(self, task_id: str, name: str, dry_run: bool) -> str | None:
        """Return the card's workspace if it was claimed."""
        config = self.lanes.current
        sockets = self.runtimes.sockets(config.lanes[name])
        if dry_run:
            try:
                return str(admission.workspace_of(self.board, config, cards.get(self.board, task_id), sockets))
            except (Conflict, Forbidden, Invalid):
                return None
        claim = admission.admit(self.board, config, task_id, name, served=self.serving, sockets=sockets)
        if claim:
            self.jobs.start(claim.run_id, partial(self.supervisor.launch, claim))
        return claim and claim.workspace

    @contextmanager
    def _reaching(self, name: str, held: list[Claim]) -> Iterator[None]:
        """An unreachable runtime means "unknown": its cards are left exactly as they are."""
        try:
            yield
        except Unreachable as error:
            if name not in self.outages:
                log.warning("%s Its cards wait, and none is charged.", error)
            self.outages[name] = str(error)
            self._surveyed_at = time.monotonic()
            self.supervisor.unwatched |= {claim.run_id for claim in held if family(claim.runtime) == name}

    def _reached(self, name: str) -> None:
        if self.outages.pop(name, None):
            log.info("the %s runtime answers again", name)
