"""The reconcile pass: make the workers that exist match the runs that the board holds.

It is the only source of truth, and start-up recovery too. Events and timers merely say when to run it.
"""

import itertools
import logging
import math
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from kanban_docker.board import cards, claims, clock, deliveries, events, queue, wakeup
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch import admission, status
from kanban_docker.dispatch.background import Background
from kanban_docker.dispatch.readiness import Readiness
from kanban_docker.dispatch.supervisor import Supervisor
from kanban_docker.errors import Conflict, Forbidden, Invalid
from kanban_docker.lanes import hermes
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.runtime_kinds import family, kind_of
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes import shared_folder
from kanban_docker.runtimes.protocol import Unreachable
from kanban_docker.runtimes.registry import Runtimes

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
        self.jobs = Background(self.wake)
        self.supervisor = Supervisor(board, lanes, self.runtimes, serving=serving)
        self.readiness = Readiness(board, lanes, self.runtimes, self.jobs, serving=serving)
        self.outages: dict[str, str] = {}
        self.unanswered = 0  # Calls in a row, so that one slow reply is not taken for a dead engine
        self.only: str | None = None  # A card's id: start nothing but its checks and reviews.
        self.passes = 0
        self._hints: set[int] = set()
        self._strays: set[int] = set()
        self._seen_event: int | None = None
        self._seen_lanes: set[str] = set()
        self._surveyed_at = self._heartbeat_at = -math.inf

    def wake(self) -> None:
        wakeup.ring(self.board.paths)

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
        jobs_before, was_busy = self.jobs.begun, bool(self.jobs.busy())
        self.readiness.resumes_at = 0
        self.tidy_board()
        held = self.tend_runs()
        retry = queue.next_retry(self.board, self._own_lanes())  # First, or one that comes due meanwhile is missed.
        self.start_cards()
        self.publish()
        self.passes += 1
        now, retry = self.board.clock(), retry or self.readiness.resumes_at
        if not (
            was_busy or self.jobs.begun != jobs_before or retry or any(claim.runtime != "manual" for claim in held)
        ):
            return None
        looks = (due - now for due in map(self.supervisor.next_look, held) if due > now)
        return min(BUSY_TICK, max(retry - now, 0) if retry else BUSY_TICK, *looks)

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
        clock.absorb_jump(self.board)
        # In this order, a job that ends meanwhile can only make us too careful.
        busy, held = self.jobs.busy(), claims.active(self.board)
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
        """Checks and reviews go first: they finish cards that are nearly done."""
        config, held = self.lanes.current, claims.active(self.board)
        # A run whose container is still being removed has a job, and keeps its slot until then.
        leaving = {key for key in self.jobs.busy() if isinstance(key, int)} | self._strays
        outside = {claim.run_id for claim in held if kind_of(claim.runtime).is_outside}
        free = config.dispatcher.max_running - len((leaving | {claim.run_id for claim in held}) - outside)
        turns = admission.Turns(self.board, config, held)
        starts = itertools.chain(() if dry_run else self._start_steps(turns), self._start_work(turns, dry_run))
        return list(itertools.islice(starts, max(free, 0)))

    def publish(self) -> None:
        status.publish(self.board, self.lanes, self.readiness.problems.copy(), self.outages)

    def runtimes_in_use(self, held: list[Claim]) -> set[str]:
        names = [claim.runtime for claim in held] + [lane.runtime for lane in self.lanes.current.lanes.values()]
        return {*map(family, names), *("docker" for name in names if kind_of(name).is_remote)}

    def _own_lanes(self) -> list[str]:
        return [name for name, lane in self.lanes.current.lanes.items() if not lane.kind.is_outside]

    def _survey(self, held: list[Claim], busy: set[Hashable]) -> set[int]:
        """Compare held runs with the workers that exist. Return the runs that need a closer look."""
        self._surveyed_at = time.monotonic()
        in_use = self.runtimes_in_use(held)
        alive, strays = set[int](), set[int]()
        for name in in_use:
            with self._reaching(name, held):
                workers = self.runtimes[name].list_workers()
                self._reached(name)
                alive |= {run_id for run_id, lives in workers.items() if lives}
                for run_id in set(workers) - busy - {claim.run_id for claim in held}:
                    strays |= {run_id} & alive
                    self.jobs.start(run_id, partial(self.supervisor.discard, name, run_id))
        self.outages = {name: cause for name, cause in self.outages.items() if name in in_use}
        self._strays = strays
        self.supervisor.unwatched -= alive
        if time.monotonic() - self._heartbeat_at >= _HEARTBEAT_EVERY:
            self._heartbeat_at = time.monotonic()
            living = [claim.task_id for claim in held if claim.run_id in alive and claim.current]
            claims.show_alive(self.board, living + [step.task_id for step in deliveries.under_way(self.board)])
        watchable = (claim for claim in held if claim.handle)
        return {claim.run_id for claim in watchable if claim.run_id not in alive or self.supervisor.is_behind(claim)}

    def _start_steps(self, turns: admission.Turns) -> Iterator[Started]:
        config = self.lanes.current
        for delivery in deliveries.under_way(self.board, self.only):
            name, lane = admission.step_lane(config, delivery)
            is_due = cards.extras(self.board, delivery.task_id).not_before <= self.board.clock()
            if not is_due or claims.active_on(self.board, delivery.task_id) or not turns.has_room(name):
                continue
            if lane and not self._can_start(name, lane, for_check=delivery.step != "review"):
                continue
            if claim := admission.admit_step(self.board, config, delivery, served=self.serving):
                turns.took(name)
                yield self._launch(claim)

    def _start_work(self, turns: admission.Turns, dry_run: bool) -> Iterator[Started]:
        config = self.lanes.current
        names = [] if self.only else sorted(queue.ready_assignees(self.board).intersection(self._own_lanes()))
        for card in turns.waiting(
            names, lambda name: self._can_start(name, config.lanes[name].spec, may_prepare=not dry_run)
        ):
            if not turns.has_room(name := card.assignee or ""):
                continue
            sockets = self.runtimes.sockets(config.lanes[name].spec)
            if dry_run:
                with suppress(Conflict, Forbidden, Invalid):
                    folder = admission.place_of(self.board, config, card, sockets).folder
                    turns.took(name)
                    yield Started(card.id, name, str(folder))
            elif claim := admission.admit(self.board, config, card, served=self.serving, sockets=sockets):
                turns.took(name)
                yield self._launch(claim)

    def _can_start(self, name: str, lane: RunSpec, **options: bool) -> bool:
        if family(lane.runtime) not in self.outages:
            with self._reaching(family(lane.runtime), []):
                return self.readiness.check(name, lane, **options)
        return False

    def _launch(self, claim: Claim) -> Started:
        self.jobs.start(claim.run_id, partial(self.supervisor.launch, claim))
        return Started(claim.task_id, claim.lane, claim.workspace)

    @contextmanager
    def _reaching(self, name: str, held: list[Claim]) -> Iterator[None]:
        """An unreachable runtime means "unknown": its cards are left exactly as they are."""
        try:
            yield
        except Unreachable as error:
            if name not in self.outages:
                log.warning("%s Its cards wait, and none is charged.", error)
            self.outages[name] = str(error)
            self.unanswered += 1
            self._surveyed_at = time.monotonic()
            self.supervisor.unwatched |= {claim.run_id for claim in held if family(claim.runtime) == name}

    def _reached(self, name: str) -> None:
        if self.outages.pop(name, None):
            self.unanswered = 0
            log.info("the %s runtime answers again", name)
