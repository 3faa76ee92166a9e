"""The reconcile pass: make the workers that exist match the runs that the board holds.

It is the only source of truth, and start-up recovery too. Events and timers merely say when to run it.
Under `serve`, a pass never waits for a runtime: it starts threads, and a later pass takes in what they found.
"""

import itertools
import logging
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kanban_docker.board import cards, claims, clock, events, queue, steps, wakeup
from kanban_docker.board.claims import Claim
from kanban_docker.board.steps import Step
from kanban_docker.board.store import Board
from kanban_docker.dispatch import admission, interrupts, status
from kanban_docker.dispatch.background import Background
from kanban_docker.dispatch.bases import Bases
from kanban_docker.dispatch.disk import DiskGuard
from kanban_docker.dispatch.forge import Forge
from kanban_docker.dispatch.readiness import Readiness, Ready
from kanban_docker.dispatch.supervisor import Supervisor
from kanban_docker.dispatch.survey import Survey, Surveys
from kanban_docker.errors import Conflict, Forbidden, Invalid
from kanban_docker.lanes import hermes
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.runtime_kinds import family, kind_of
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import failed_checks, flow
from kanban_docker.runtimes import shared_folder
from kanban_docker.runtimes.protocol import Unreachable
from kanban_docker.runtimes.registry import Runtimes

log = logging.getLogger(__name__)
BUSY_TICK, IDLE_TICK = 1.0, 30.0
_LOOKUP_TIMEOUT = 0.5


class Started(NamedTuple):
    task_id: str
    assignee: str
    workspace: str


class Dispatcher:
    """Runs the passes of one board. The caller must hold the board's dispatch lock."""

    def __init__(self, board: Board, lanes: LiveConfig, runtimes: Runtimes | None = None, *, serving: bool) -> None:
        shared_folder.install(board.paths)
        self.board, self.lanes, self.serving = board, lanes, serving
        self.runtimes = runtimes or Runtimes(board)
        self.jobs = Background(self.wake)
        self.lookups = Background(self.wake)  # Questions to runtimes. Unlike jobs, they change nothing.
        self.supervisor = Supervisor(board, lanes, self.runtimes, serving=serving)
        self.readiness = Readiness(board, lanes, self.runtimes, self.jobs, self.lookups, serving=serving)
        self.bases = Bases(board, lanes, self.jobs)
        self.forge = Forge(board, lanes, self.jobs)
        self.disk = DiskGuard(board, lanes, self.runtimes)
        self.outages: dict[str, str] = {}
        self.unanswered = 0  # Calls in a row, so that one slow reply is not taken for a dead engine
        self.passes = 0
        self._surveys = Surveys(self.runtimes, self.lookups)
        self._unsurveyed: set[str] | None = None  # The runtimes whose first survey has not come; None before any pass
        self._hints: set[int] = set()
        self._strays: dict[str, set[int]] = {}  # Live workers of runs that have ended, by runtime
        self._seen_event: int | None = None
        self._seen_lanes: set[str] = set()

    def wake(self) -> None:
        wakeup.ring(self.board.paths)

    def hint(self, run_id: int) -> None:
        self._hints.add(run_id)
        self.wake()

    def close(self, timeout: float) -> None:
        self.jobs.wait(timeout)
        self.jobs.abandon()
        for background in (self.lookups, self.disk.jobs):
            background.abandon()
            background.wait(_LOOKUP_TIMEOUT)
        self.supervisor.close()
        self.runtimes.close()

    def reconcile(self, steps_of: Collection[str] | None = None) -> float | None:
        """Make one pass. Return the seconds until the next is due, or None if there is nothing left to wait for.

        With `steps_of`, it starts nothing but those cards' checks and reviews, and the checks of landings.
        """
        jobs_before, was_busy = self.jobs.begun, bool(self.jobs.busy())
        self.readiness.begin_pass()
        self.catch_up()
        active = self.supervise_runs()
        self.bases.start_due()
        if steps_of is None:
            self.forge.start_due()
        retry = queue.next_retry(self.board, self._own_lanes())  # First, or one that comes due meanwhile is missed.
        self.start_cards(steps_of=steps_of)
        self.publish()
        self.passes += 1
        now, retry = self.board.clock(), retry or self.readiness.resumes_at
        has_jobs = was_busy or self.jobs.begun != jobs_before
        awaits_runtime = self._unsurveyed or self.readiness.answers.is_awaited
        if not (has_jobs or awaits_runtime or retry or any(not kind_of(claim.runtime).is_by_hand for claim in active)):
            return None
        looks = (due - now for due in map(self.supervisor.next_look, active) if due > now)
        return min(BUSY_TICK, max(retry - now, 0) if retry else BUSY_TICK, *looks)

    def catch_up(self) -> int:
        """Catch up with what other programs wrote. Return how many cards that promoted."""
        flow.catch_up(self.board)
        newest, names = events.last_id(self.board), set(self.lanes.current.lanes)
        if (newest, names) == (self._seen_event, self._seen_lanes):
            return 0
        after = self._seen_event if names == self._seen_lanes else None
        promoted = queue.promote(self.board, after)
        if queue.ready_assignees(self.board) - names - {""}:
            queue.mark_skipped(self.board, names | hermes.profiles(self.board.paths.home), after)
        self._seen_event, self._seen_lanes = newest, names
        return promoted

    def supervise_runs(self) -> list[Claim]:
        """Start a job for each run that needs one, and return the active runs."""
        clock.absorb_jump(self.board)
        claims.renew_for_hermes(self.board)
        if not self.serving:
            self._start_surveys(claims.active(self.board), self.jobs.busy())
            self.lookups.wait()
        surveys = list(self._surveys.results())  # First, so that every worker that they list has its run on the board.
        # In this order, a job that ends meanwhile can only make us too careful.
        busy, active = self.jobs.busy(), claims.active(self.board)
        hints = self._hints - busy
        self._hints -= hints
        hints |= interrupts.due(self.board)
        for survey in surveys:
            hints |= self._take_in(survey, active, busy)
        in_use = self.runtimes_in_use(active)
        self.outages = {name: cause for name, cause in self.outages.items() if name in in_use}
        self._strays = {name: run_ids for name, run_ids in self._strays.items() if name in in_use and run_ids}
        self._unsurveyed = in_use - self._surveys.answered
        self._start_surveys(active, busy)
        self.disk.watch(active)
        now = self.board.clock()
        for claim in active:
            is_due = claim.run_id in hints or self.supervisor.next_look(claim) <= now or not self.serving
            if is_due and claim.run_id not in busy and self._has_answered(family(claim.runtime)):
                self.jobs.start(claim.run_id, partial(self.supervisor.supervise, claim.run_id))
        return active

    def start_cards(self, *, dry_run: bool = False, steps_of: Collection[str] | None = None) -> list[Started]:
        """Fill the free slots. Checks and reviews go first: they finish cards that are nearly done."""
        self.disk.check()
        if self.disk.shortage:
            return []
        config, active = self.lanes.current, claims.active(self.board)
        # A run whose container is still being removed has a job, and keeps its slot until then.
        leaving = {key for key in self.jobs.busy() if isinstance(key, int)}.union(*self._strays.values())
        outside = {claim.run_id for claim in active if kind_of(claim.runtime).is_outside}
        free = self._slots() - len((leaving | {claim.run_id for claim in active}) - outside)
        turns = admission.Turns(self.board, config, active)
        # Each item takes a slot. None keeps one for a card whose lane is about to answer.
        checks = () if dry_run else self._start_steps(turns, steps_of)
        workers = self._start_work(turns, dry_run) if steps_of is None else ()
        return [started for started in itertools.islice(itertools.chain(checks, workers), max(free, 0)) if started]

    def publish(self) -> None:
        problems = self.readiness.problems.copy()
        status.publish(self.board, self.lanes, problems, self.outages, self.disk.shortage, self._slots())

    def is_done_with(self, run_id: int) -> bool:
        """Whether a run that has ended is known to have no worker left to remove."""
        if self._unsurveyed is None or self._unsurveyed or run_id in self.jobs.busy():
            return False
        return not any(run_id in run_ids for run_ids in self._strays.copy().values())

    def runtimes_in_use(self, active: list[Claim]) -> set[str]:
        names = [claim.runtime for claim in active] + [lane.runtime for lane in self.lanes.current.lanes.values()]
        return {each for name in names for each in kind_of(name).families}

    def _slots(self) -> int:
        return self.lanes.current.dispatcher.slots_on(self.runtimes.engine_machine())

    def _own_lanes(self) -> list[str]:
        return [name for name, lane in self.lanes.current.lanes.items() if not lane.kind.is_outside]

    def _has_answered(self, runtime: str) -> bool:
        return runtime not in self.outages and runtime not in (self._unsurveyed or ())

    def _start_surveys(self, active: list[Claim], busy: set[Hashable]) -> None:
        interval = BUSY_TICK if active or self.outages or self._strays else IDLE_TICK
        known = {claim.run_id for claim in active} | {key for key in busy if isinstance(key, int)}
        started = {claim.run_id for claim in active if claim.handle}
        for name in self.runtimes_in_use(active):
            self._surveys.start_if_due(name, interval, known, started)

    def _take_in(self, survey: Survey, active: list[Claim], busy: set[Hashable]) -> set[int]:
        """Compare active runs with the workers that one runtime has. Return the runs that need a closer look."""
        name, alive = survey.runtime, {run_id for run_id, lives in survey.workers.items() if lives}
        own = [claim for claim in active if family(claim.runtime) == name]
        if survey.error:
            self._note_outage(name, survey.error)
            self.supervisor.unwatched |= {claim.run_id for claim in own}
        elif self.outages.pop(name, None):
            self.unanswered = 0
            log.info("the %s runtime answers again", name)
        ended = set(survey.workers) - survey.known - busy - {claim.run_id for claim in active}
        for run_id in ended:
            self.jobs.start(run_id, partial(self.supervisor.discard, name, run_id))
        self._strays[name] = ended & alive
        self.supervisor.unwatched -= alive
        gone = survey.started - alive
        return {
            claim.run_id for claim in own if claim.handle and (claim.run_id in gone or self.supervisor.is_behind(claim))
        }

    def _start_steps(self, turns: admission.Turns, task_ids: Collection[str] | None) -> Iterator[Started | None]:
        config = self.lanes.current
        for step in steps.due(self.board):
            # A landing has one check at a time, and a person asked for it, so it takes no turn of its lane's.
            is_landing = step.kind == "land"
            if not (is_landing or task_ids is None or step.task_id in task_ids) or not self._is_due(step):
                continue
            if not (is_landing or turns.has_room(step.lane)):
                continue
            spec = admission.spec_for(config, step)
            ready = self._can_start(step.lane, spec, for_check=step.kind != "review") if spec else "yes"
            if ready == "soon":
                turns.took(step.lane)
                yield None
            elif ready == "yes" and (claim := admission.admit_step(self.board, config, step, served=self.serving)):
                turns.took(step.lane)
                yield self._launch(claim, spec)

    def _is_due(self, step: Step) -> bool:
        if claims.active_on(self.board, step.task_id):
            return False
        if step.kind == "base" and not failed_checks.needs_base_check(self.board, self.lanes.current, step):
            return False
        return cards.extras(self.board, step.task_id).not_before <= self.board.clock()

    def _start_work(self, turns: admission.Turns, dry_run: bool) -> Iterator[Started | None]:
        config, ready = self.lanes.current, dict[str, Ready]()

        def is_in_line(name: str) -> bool:
            ready[name] = self._can_start(name, config.lanes[name].spec, may_prepare=not dry_run)
            return ready[name] != "no"

        names = sorted(queue.ready_assignees(self.board).intersection(self._own_lanes()))
        for card in turns.waiting(names, is_in_line):
            if not turns.has_room(name := card.assignee or ""):
                continue
            if ready[name] == "soon":
                turns.took(name)
                yield None
                continue
            spec = config.lanes[name].spec
            sockets = self.runtimes.sockets(spec)
            if dry_run:
                with suppress(Conflict, Forbidden, Invalid):
                    folder = admission.place_of(self.board, config, card, sockets).folder
                    turns.took(name)
                    yield Started(card.id, name, str(folder))
            elif claim := admission.admit(self.board, config, card, served=self.serving, sockets=sockets):
                turns.took(name)
                yield self._launch(claim, spec)

    def _can_start(self, name: str, spec: RunSpec, **options: bool) -> Ready:
        runtime = family(spec.runtime)
        if runtime in self.outages:
            return "no"
        try:
            ready = self.readiness.check(name, spec, **options)
        except Unreachable as error:
            self._note_outage(runtime, error)
            return "no"
        if ready == "yes" and not self._has_answered(runtime):  # Its stray workers, which take slots, are not known.
            return "soon" if self._surveys.is_recent(runtime) else "no"
        return ready

    def _launch(self, claim: Claim, spec: RunSpec | None) -> Started:
        self.jobs.start(claim.run_id, partial(self.supervisor.launch, claim))
        if spec:
            self.readiness.answers.use(spec)
        return Started(claim.task_id, claim.lane, claim.workspace)

    def _note_outage(self, name: str, error: Unreachable) -> None:
        """Record that a runtime is unreachable. That means "unknown", so its cards are left exactly as they are."""
        if name not in self.outages:
            log.warning("%s Its cards wait, and no failure is counted.", error)
        self.outages[name] = str(error)
        self.unanswered += 1
        self._surveys.postpone(name)
