"""The life of one run: start its worker, hold it to its limits, and collect it when it is gone."""

import dataclasses
import errno
import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from kanban_docker import files
from kanban_docker.board import branches, cards, claims, events, runs
from kanban_docker.board.claims import Claim, StopReason
from kanban_docker.board.endings import Blocked, Ending, Failed, Judged, headline
from kanban_docker.board.store import Board
from kanban_docker.dispatch import agent_sessions, agents, collect, exits, inputs, interrupts, verdicts
from kanban_docker.dispatch.credentials import Credentials
from kanban_docker.dispatch.logs import OutputFilter, RunLog
from kanban_docker.dispatch.setups import Setups
from kanban_docker.errors import Forbidden, Invalid, KanbanError, Unavailable
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import clones
from kanban_docker.pipeline.results import Evidence
from kanban_docker.runtimes.protocol import CannotStart, NotTheCardsFault, Observer, RunFolder, Unreachable, Worker
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.workspaces.untrusted import remove_tree

log = logging.getLogger(__name__)
_WAIT_AFTER_KILL = 2.0
_TRIES, _PAUSE_BETWEEN_TRIES = 4, 0.5
# The machine is short of something, which may pass.
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)


class Finished(NamedTuple):
    task_id: str
    outcome: str
    gave_up: bool


class _RunObserver(Observer):
    def __init__(self, board: Board, claim: Claim) -> None:
        self._board, self._claim = board, claim

    def is_wanted(self) -> bool:
        claim = claims.get(self._board, self._claim.run_id)
        return claim.current and not claim.stop_reason

    def add_event(self, kind: str, facts: dict[str, Any]) -> None:
        with self._board.write():
            if self.is_wanted():
                events.add(self._board, self._claim.task_id, kind, facts, self._claim.run_id)


def _may_pass(error: Exception) -> bool:
    """Whether waiting may cure it, as with a full disk or a locked board."""
    return isinstance(error, Unavailable) or (isinstance(error, OSError) and error.errno in _SHORTAGES)


@contextmanager
def _if_possible() -> Iterator[None]:
    """Pass over a step that fails, unless waiting may cure it."""
    try:
        yield
    except Exception as error:
        if _may_pass(error):
            raise


def _describe(error: Exception) -> str:
    """An error in words, never none."""
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"cannot use {error.filename}: {error.strerror}"
    if isinstance(error, KanbanError | OSError) and str(error).strip():
        return str(error)
    return repr(error)


class Supervisor:
    def __init__(self, board: Board, lanes: LiveConfig, runtimes: Runtimes, *, serving: bool) -> None:
        self.credentials = Credentials(board, runtimes)
        self.setups = Setups(board, runtimes, self.credentials)
        self.finished: list[Finished] = []  # Kept only for the report of a single pass.
        # A worker that was promised an API, and fails before we have seen it alive, may have failed for lack of it.
        self.unwatched = {claim.run_id for claim in claims.active(board) if claim.served}
        self._board, self._lanes, self._runtimes, self._serving = board, lanes, runtimes, serving
        self._logs: dict[int, RunLog] = {}

    def next_look(self, claim: Claim) -> float:
        """When a run needs a look even if its worker is alive."""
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
        """Start a run's worker, or end the run with the reason why it cannot start."""
        self.unwatched.discard(claim.run_id)
        try:
            worker = self._start(claim)
        except clones.BrokenByTheWork as error:
            self._end(claim, Judged(False, str(error)) if claim.is_check else Blocked(str(error)), None)
        except (Forbidden, Invalid) as error:
            self._end(claim, Blocked(_describe(error), "capability"), None)
        except Unavailable:
            raise
        except Exception as error:  # Whatever it is, the run must end, or it would hold its slot for ever.
            if not isinstance(error, KanbanError | OSError):
                log.exception("cannot start run %d", claim.run_id)
            counts = isinstance(error, CannotStart) and not isinstance(error, NotTheCardsFault)
            self._end(
                claim, Failed("spawn_failed", self.credentials.masker(claim).text(_describe(error)), counts), None
            )
        else:
            self._follow(self._mark_started(claim, worker))

    def supervise(self, run_id: int) -> None:
        """Do whatever the run needs now. An error that lasts, and that waiting cannot cure, blocks its card."""
        for tries_left in reversed(range(_TRIES)):  # All here, since a single pass would not remember a count.
            if not (claim := claims.get(self._board, run_id)).active:
                return
            try:
                self._advance(claim)
                return
            except Unreachable:
                self.unwatched.add(run_id)
                raise
            except Exception as error:
                if _may_pass(error) or not claims.get(self._board, run_id).active:
                    raise
                if not tries_left:
                    self._abandon(claim, error)
                    return
            time.sleep(_PAUSE_BETWEEN_TRIES)

    def discard(self, runtime: str, run_id: int) -> None:
        """Clear away a run that is no longer held."""
        self._runtimes[runtime].remove(run_id)
        remove_tree(RunFolder.of(self._board.paths, run_id).root)
        if run_log := self._logs.pop(run_id, None):
            run_log.seal()
        self.credentials.forget(run_id)
        self.unwatched.discard(run_id)

    def close(self) -> None:
        for run_log in self._logs.copy().values():
            run_log.seal()

    def _start(self, claim: Claim) -> Worker:
        folder = RunFolder.of(self._board.paths, claim.run_id)
        if not self._owns_folder(claim):
            self._clear_folder(claim.run_id)
            self._board.paths.make_state()
            folder.root.mkdir(parents=True)
            files.replace(folder.owner, claim.lock.encode())
        runtime, observer, run_log = self._runtimes[claim.runtime], _RunObserver(self._board, claim), self._log(claim)
        try:
            run_log.open()
        except OSError as error:
            if _may_pass(error):
                raise
            raise Invalid(f"its log cannot be written: {_describe(error)}. Fix that, then unblock the card.") from error
        launch = inputs.prepare(self._board, claim, RunSpec.from_json(claim.spec), self.credentials, runtime)
        launch = dataclasses.replace(launch, is_followed=self._serving)
        try:
            with ThreadPoolExecutor(1) as pool:  # Services start while setup runs.
                sidecars = pool.submit(runtime.start_sidecars, launch, observer)
                launch = self.setups.apply(claim, launch, observer, run_log)
                sidecars.result()
        finally:  # A setup that was stopped fails too, but this is the cause.
            if (now := claims.get(self._board, claim.run_id)).stop_reason == "disk_full":
                raise Forbidden(now.trouble)
        run_log.begin_worker()
        marked = clones.mark_unsaved(self._board, claim)
        try:
            return runtime.start(launch, observer)
        except CannotStart:  # Nobody has touched the clone, so the next run may get a fresh one.
            if marked:
                branches.amend(self._board, marked, unsaved=False)
            raise

    def _owns_folder(self, claim: Claim) -> bool:
        """Whether the run's folder was made for this claim. After a restore, another run may have had its id."""
        try:
            return RunFolder.of(self._board.paths, claim.run_id).owner.read_bytes() == claim.lock.encode()
        except FileNotFoundError:
            return False

    def _clear_folder(self, run_id: int) -> None:
        root = RunFolder.of(self._board.paths, run_id).root
        if os.path.lexists(root):
            self._runtimes.drop_records(run_id)
            remove_tree(root)

    def _own_worker(self, claim: Claim) -> Worker | None:
        """Look at the run's worker, having cleared away any worker or folder of another run with the same id."""
        runtime, folder = self._runtimes[claim.runtime], RunFolder.of(self._board.paths, claim.run_id)
        worker = runtime.inspect(claim.run_id)
        if worker and worker.lock not in (None, claim.lock):
            runtime.remove(claim.run_id)
            worker = None
        if self._owns_folder(claim):
            return worker
        if worker and worker.lock == claim.lock:  # The worker vouches for a folder whose mark was lost.
            folder.root.mkdir(parents=True, exist_ok=True)
            files.replace(folder.owner, claim.lock.encode())
            return worker
        self._clear_folder(claim.run_id)
        return runtime.inspect(claim.run_id) if worker else None

    def _advance(self, claim: Claim) -> None:
        worker = self._own_worker(claim)
        if claim.started_at is None and worker:
            claim = self._mark_started(claim, worker)
        elif claim.started_at is None and claim.current:
            self.launch(claim)
            return
        if worker and worker.state == "alive":
            worker = self._enforce_limits(claim, worker)
        if not worker or worker.state == "exited" or (worker.state == "unseen" and self._is_over(claim)):
            self._collect(claims.get(self._board, claim.run_id), worker)

    def _mark_started(self, claim: Claim, worker: Worker) -> Claim:
        log.info("%s %s %d started on lane %s", claim.task_id, claim.step or "run", claim.run_id, claim.lane)
        at = worker.started_at or self._board.clock()
        return claims.mark_started(self._board, claim, worker.handle, worker.image_id, at)

    def _log(self, claim: Claim) -> RunLog:
        if claim.run_id not in self._logs:
            spec, masker = RunSpec.from_json(claim.spec), self.credentials.masker(claim)
            output_filter: OutputFilter = masker.stream
            if spec.agent and not claim.is_check:
                output_filter = agents.step_filter(spec.agent, masker)
            path, runtime = self._board.paths.log(claim.task_id), self._runtimes[claim.runtime]
            run_log = RunLog(path, claim, spec.max_log, runtime, output_filter)
            self._logs.setdefault(claim.run_id, run_log)
        return self._logs[claim.run_id]

    def _follow(self, claim: Claim) -> None:
        if self._serving:
            self._log(claim).follow()

    def _enforce_limits(self, claim: Claim, worker: Worker) -> Worker | None:
        """Apply the limits to a live worker, and return it as it is afterwards."""
        self.unwatched.discard(claim.run_id)
        self._follow(claim)
        if not self._serving:
            self._log(claim).catch_up()
        claim = self._note_result_file(claim)
        if not worker.is_leaving and (reason := claim.stop_reason or self._reason_to_stop(claim)):
            return self._stop(claim, reason)
        interrupts.send_if_due(self._board, self._runtimes[claim.runtime], claim)
        if claim.current and self._board.clock() >= claim.lease_expires:
            claims.extend(self._board, claim)
        return worker

    def _note_result_file(self, claim: Claim) -> Claim:
        """Start the grace of a worker that has had its say."""
        if claim.verdict_at is not None or claim.stop_reason or claim.is_check:
            return claim
        # Hermes's own worker ends its run directly on the board, and then needs a moment to sign off.
        has_spoken = not claim.current and RunSpec.from_json(claim.spec).runs_hermes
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
        for force, timeout in ((False, grace_left), (True, _WAIT_AFTER_KILL)):
            if timeout <= 0:
                continue
            runtime.stop(claim.run_id, force=force)
            give_up = time.monotonic() + timeout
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
        # A run with neither worker nor folder was under way when a backup was taken, and this is the restored board.
        watched = claim.run_id not in self.unwatched and (worker is not None or self._owns_folder(claim))
        masker = self.credentials.masker(claim)
        tail = self._log(claim).finish() if claim.handle else ""
        spec, now = RunSpec.from_json(claim.spec), self._board.clock()
        ending = None if worker and worker.is_lost else collect.from_verdict(self._board, claim, masker)
        ending = ending or exits.meaning(claim, spec, worker, now=now, watched=watched, tail=tail)
        went_badly = isinstance(ending, Failed) or (isinstance(ending, Judged) and not ending.passed)
        if went_badly and worker and (cause := self._runtimes[claim.runtime].failed_service(claim.run_id, spec)):
            ending = Failed("crashed", masker.text(cause), counts_as_failure=False)
        ending = agent_sessions.keep(self._board, claim, worker, ending)
        ending, evidence = collect.examine(self._board, self._runtimes, claim, ending, masker)
        try:
            self._end(claim, ending, worker, evidence)
        except Invalid as error:
            self._end(claim, collect.refused(error, masker), worker)

    def _abandon(self, claim: Claim, error: Exception) -> None:
        """Block the card of a run that cannot be collected, keeping all of its verdict and work that can be kept."""
        is_bug = not isinstance(error, KanbanError | OSError)
        log.error("%s run %d cannot be collected: %s", claim.task_id, claim.run_id, _describe(error), exc_info=is_bug)
        worker, verdict, facts, cause = None, None, "", _describe(error)
        with _if_possible():
            worker = self._own_worker(claim)
            if worker and worker.state == "alive":
                worker = self._stop(claim, claim.stop_reason or "superseded")
            if worker and worker.exit_code is not None:
                facts = f"It exited with status {worker.exit_code}."
            if tail := self._log(claim).last_lines():
                facts += f"\n\nLast output:\n{tail}"
        claim = claims.get(self._board, claim.run_id)
        with _if_possible():
            masker = self.credentials.masker(claim)
            cause = masker.text(cause)
            if (claim.verdict or self._owns_folder(claim)) and not (worker and worker.is_lost):
                verdict = collect.from_verdict(self._board, claim, masker)
        ending = collect.uncollected(claim, cause, verdict, facts.strip())
        with _if_possible():  # Work that is not saved stays in its workspace.
            collect.examine(self._board, self._runtimes, claim, ending, self.credentials.masker(claim))
        # Storing its files, or its words, may be the very thing that fails.
        for fallback in (ending, ending._replace(files=())):
            with _if_possible():
                self._end(claim, fallback, worker)
                return
        self._end(claim, Blocked(headline(ending.reason), "capability"), worker)

    def _end(
        self, claim: Claim, ending: Ending | Judged, worker: Worker | None, evidence: Evidence | None = None
    ) -> None:
        exit_code = worker.exit_code if worker else None
        if not collect.record(self._board, self._lanes.current, claim, ending, evidence, exit_code):
            return
        if claim.current and (card := cards.find(self._board, claim.task_id)):
            outcome = runs.outcome(self._board, claim.run_id)
            cause = f": {headline(ending.error).rstrip('.')}" if isinstance(ending, Failed) else ""
            log.info(
                "%s %s %d %s%s; the card is %s", card.id, claim.step or "run", claim.run_id, outcome, cause, card.status
            )
            if not self._serving:
                self.finished.append(
                    Finished(card.id, outcome, isinstance(ending, Failed) and card.status == "blocked")
                )
        self.discard(claim.runtime, claim.run_id)
