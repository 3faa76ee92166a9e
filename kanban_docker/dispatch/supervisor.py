"""The life of one run: start its worker, hold it to its limits, and collect it when it is gone."""

import dataclasses
import logging
import os
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kanban_docker.board import cards, claims, runs
from kanban_docker.board.claims import Claim, StopReason
from kanban_docker.board.endings import Blocked, Ending, Failed, Judged
from kanban_docker.board.store import Board
from kanban_docker.dispatch import agents, collect, exits, inputs, verdicts
from kanban_docker.dispatch.credentials import Credentials
from kanban_docker.dispatch.logs import RunLog
from kanban_docker.dispatch.setups import BrokenByTheWork, Setups
from kanban_docker.errors import Forbidden, Invalid, KanbanError, Unavailable
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline.flow import Evidence
from kanban_docker.runtimes.protocol import CannotStart, NotTheCardsFault, RunFolder, Unreachable, Worker
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.workspaces.untrusted import remove_tree

log = logging.getLogger(__name__)
_WAIT_AFTER_KILL = 2.0
_MISHAPS = 5


class Finished(NamedTuple):
    task_id: str
    outcome: str
    gave_up: bool


class Supervisor:
    def __init__(self, board: Board, lanes: LiveConfig, runtimes: Runtimes, *, serving: bool) -> None:
        self.credentials = Credentials(board, runtimes)
        self.setups = Setups(board, runtimes, self.credentials)
        self.finished: list[Finished] = []  # Kept only for the report of a single pass.
        # A worker that was promised an API, and fails before we have seen it alive, may have failed for lack of it.
        self.unwatched = {claim.run_id for claim in claims.active(board) if claim.served}
        self._board, self._lanes, self._runtimes, self._serving = board, lanes, runtimes, serving
        self._mishaps: Counter[int] = Counter()
        self._logs: dict[int, RunLog] = {}

    def next_look(self, claim: Claim) -> float:
        """When a run needs tending even if its worker is alive."""
        if claim.started_at is None or claim.stop_reason or (claim.verdict and claim.handle is None):
            return 0
        if claim.verdict_at is not None:
            return claim.verdict_at + self._lanes.current.dispatcher.stop_grace
        return min(claim.deadline, claim.lease_expires) if claim.current else 0

    def is_behind(self, claim: Claim) -> bool:
        """Whether a live worker has output that nobody follows, or a result file that nobody has read."""
        if not (run_log := self._logs.get(claim.run_id)) or run_log.needs_follower:
            return True
        return claim.verdict_at is None and os.path.lexists(RunFolder.of(self._board.paths, claim.run_id).result)

    def launch(self, claim: Claim) -> None:
        spec = RunSpec.from_json(claim.terms)
        self.unwatched.discard(claim.run_id)
        try:
            launch = inputs.prepare(self._board, claim, spec, self.credentials)
            if kind_of(claim.runtime).in_container and (launch.borrowed or launch.needs_relay):
                self._runtimes.docker.require_own_image(log.info)  # The card may need it where its lane did not.
            launch = dataclasses.replace(launch, set_up=partial(self.setups.apply, claim))
            worker = self._runtimes[claim.runtime].start(launch)
        except BrokenByTheWork as error:
            self._end(claim, Judged(False, str(error)), None)
        except (Forbidden, Invalid) as error:
            self._end(claim, Blocked(str(error), "capability"), None)
        except Unavailable:
            raise
        except Exception as error:  # Whatever it is, the run must end, or it would hold its slot for ever.
            if not isinstance(error, KanbanError | OSError):
                log.exception("cannot start run %d", claim.run_id)
            charged = isinstance(error, CannotStart) and not isinstance(error, NotTheCardsFault)
            self._end(claim, Failed("spawn_failed", self.credentials.masker(claim).text(str(error)), charged), None)
        else:
            self._follow(self._mark_started(claim, worker))

    def tend(self, run_id: int) -> None:
        """Do whatever the run needs now."""
        if not (claim := claims.get(self._board, run_id)).held:
            return
        try:
            self._tend(claim)
        except Unreachable:
            self.unwatched.add(run_id)
            raise
        except (Unavailable, OSError):  # A full disk or a locked board may pass.
            raise
        except Exception as error:
            self._mishaps[run_id] += 1
            if self._mishaps[run_id] < _MISHAPS:
                raise
            self._runtimes[claim.runtime].remove(run_id)
            self._end(claims.get(self._board, run_id), Blocked(f"its run could not be collected: {error!r}"), None)

    def discard(self, runtime: str, run_id: int) -> None:
        """Clear away a run that is no longer held."""
        self._runtimes[runtime].remove(run_id)
        remove_tree(RunFolder.of(self._board.paths, run_id).root)
        self._logs.pop(run_id, None)
        self._mishaps.pop(run_id, None)
        self.credentials.forget(run_id)
        self.unwatched.discard(run_id)

    def close(self) -> None:
        for run_log in self._logs.copy().values():
            run_log.seal()

    def _tend(self, claim: Claim) -> None:
        worker = self._runtimes[claim.runtime].inspect(claim.run_id)
        if claim.started_at is None and worker:
            claim = self._mark_started(claim, worker)
        elif claim.started_at is None and claim.current:
            self.launch(claim)
            return
        if worker and worker.state == "alive":
            worker = self._oversee(claim, worker)
        if not worker or worker.state == "exited" or (worker.state == "unseen" and self._is_over(claim)):
            self._collect(claims.get(self._board, claim.run_id), worker)

    def _mark_started(self, claim: Claim, worker: Worker) -> Claim:
        log.info("%s %s %d started on lane %s", claim.task_id, claim.step or "run", claim.run_id, claim.lane)
        at = worker.started_at or self._board.clock()
        return claims.mark_started(self._board, claim, worker.handle, worker.image_id, at)

    def _log(self, claim: Claim) -> RunLog:
        if claim.run_id not in self._logs:
            spec, masker = RunSpec.from_json(claim.terms), self.credentials.masker(claim)
            is_agent = spec.agent and claim.step not in ("check", "land")
            sieve = agents.readable(spec.agent or "", masker) if is_agent else masker.stream
            run_log = RunLog(
                self._board.paths.log(claim.task_id), claim, spec.max_log, self._runtimes[claim.runtime], sieve
            )
            self._logs.setdefault(claim.run_id, run_log)
        return self._logs[claim.run_id]

    def _follow(self, claim: Claim) -> None:
        if self._serving:
            self._log(claim).follow()

    def _oversee(self, claim: Claim, worker: Worker) -> Worker | None:
        """Apply the limits to a live worker, and return it as it is afterwards."""
        self.unwatched.discard(claim.run_id)
        self._follow(claim)
        if not self._serving:
            self._log(claim).catch_up()
        claim = self._note_result_file(claim)
        if not worker.is_leaving and (reason := claim.stop_reason or self._reason_to_stop(claim)):
            return self._stop(claim, reason)
        if claim.current and self._board.clock() >= claim.lease_expires:
            claims.extend(self._board, claim)
        return worker

    def _note_result_file(self, claim: Claim) -> Claim:
        """Start the grace of a worker that has had its say."""
        if claim.verdict_at is not None or claim.stop_reason or claim.step in ("check", "land"):
            return claim
        # Hermes's own worker ends its run directly on the board, and then needs a moment to sign off.
        has_spoken = not claim.current and RunSpec.from_json(claim.terms).runs_hermes
        with suppress(Invalid):  # It may be half written.
            has_spoken = has_spoken or bool(verdicts.read_result_file(RunFolder.of(self._board.paths, claim.run_id)))
        return claims.amend(self._board, claim.run_id, verdict_at=self._board.clock()) if has_spoken else claim

    def _reason_to_stop(self, claim: Claim) -> StopReason | None:
        now = self._board.clock()
        if claim.verdict_at is not None:
            return "lingering" if now >= self.next_look(claim) else None
        if not claim.current:
            return "superseded"
        return "timed_out" if now >= claim.deadline else None

    def _stop(self, claim: Claim, reason: StopReason) -> Worker | None:
        runtime, grace_left = self._runtimes[claim.runtime], self._lanes.current.dispatcher.stop_grace
        if claim.stop_at is None:
            log.info("%s run %d is being stopped: %s", claim.task_id, claim.run_id, reason.replace("_", " "))
            claims.amend(self._board, claim.run_id, stop_reason=reason, stop_at=self._board.clock())
        else:
            grace_left -= max(self._board.clock() - claim.stop_at, 0)
        for force, patience in ((False, grace_left), (True, _WAIT_AFTER_KILL)):
            if patience <= 0:
                continue
            runtime.stop(claim.run_id, force=force)
            give_up = time.monotonic() + patience
            while (worker := runtime.inspect(claim.run_id)) and worker.state == "alive" and time.monotonic() < give_up:
                time.sleep(0.05)
            if not worker or worker.state != "alive":
                break
        return worker

    def _is_over(self, claim: Claim) -> bool:
        """For a worker that cannot be seen, only its verdict and the clock can tell."""
        claim, now = self._note_result_file(claim), self._board.clock()
        if claim.verdict_at is None and claim.deadline <= min(now, claim.lease_expires):
            claims.amend(self._board, claim.run_id, stop_reason="timed_out", stop_at=now)
        return claim.verdict_at is not None or now >= self.next_look(claim)

    def _collect(self, claim: Claim, worker: Worker | None) -> None:
        if worker is None:  # A start that we gave up on could still take effect.
            self._runtimes[claim.runtime].remove(claim.run_id)
        masker, watched = self.credentials.masker(claim), claim.run_id not in self.unwatched
        tail = self._log(claim).finish() if claim.handle else ""
        spec, now = RunSpec.from_json(claim.terms), self._board.clock()
        ending = None if worker and worker.is_lost else collect.from_verdict(self._board, claim, masker)
        ending = ending or exits.meaning(claim, spec, worker, now=now, watched=watched, tail=tail)
        went_badly = isinstance(ending, Failed) or (isinstance(ending, Judged) and not ending.passed)
        if (
            went_badly
            and worker
            and spec.services
            and (cause := self._runtimes.docker.failed_service(claim.run_id, spec))
        ):
            ending = Failed("crashed", masker.text(cause), counts_as_failure=False)
        ending, evidence = collect.examine(self._board, self._runtimes, claim, ending, masker)
        try:
            self._end(claim, ending, worker, evidence)
        except Invalid as error:
            self._end(claim, collect.refused(error, masker), worker)

    def _end(
        self, claim: Claim, ending: Ending | Judged, worker: Worker | None, evidence: Evidence | None = None
    ) -> None:
        exit_code = worker.exit_code if worker else None
        if not collect.record(self._board, self._lanes.current, claim, ending, evidence, exit_code):
            return
        if claim.current and (card := cards.find(self._board, claim.task_id)):
            outcome = runs.outcome(self._board, claim.run_id)
            cause = f": {ending.error.splitlines()[0].rstrip('.')}" if isinstance(ending, Failed) else ""
            log.info(
                "%s %s %d %s%s; the card is %s", card.id, claim.step or "run", claim.run_id, outcome, cause, card.status
            )
            if not self._serving:
                self.finished.append(
                    Finished(card.id, outcome, isinstance(ending, Failed) and card.status == "blocked")
                )
        self.discard(claim.runtime, claim.run_id)
