"""Whether a lane can start workers, and if not, why. A lane's problems never count as a card's failure."""

import logging
import math
import time
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from kanban_docker.board import pauses
from kanban_docker.board.store import Board
from kanban_docker.dispatch import budgets, network_settings
from kanban_docker.dispatch.background import Background
from kanban_docker.dispatch.inputs import missing_secrets
from kanban_docker.dispatch.status import check_of
from kanban_docker.errors import Forbidden, Invalid, KanbanError
from kanban_docker.lanes import hermes
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes.protocol import CannotStart, Unreachable
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.workspaces import policy

log = logging.getLogger(__name__)
_RETRY_PREPARATION_AFTER = 60.0
_PROGRESS_EVERY = 1.0
_ASK_AGAIN_AFTER = 1.0
_PLACE_KEPT = 2.0

# `soon`: its runtime has just been asked, so its cards keep their place in the queue.
Ready = Literal["yes", "soon", "no"]


def require_mounts(home: Path, spec: RunSpec, runtimes: Runtimes) -> None:
    for source, _ in spec.mounts:
        if not source.exists() or source.resolve() != source:
            raise CannotStart(f"{source}, in its mounts, does not exist or has become a link. Check the path.")
        policy.refuse_exposure(source, home, policy.Bounds(sockets=runtimes.sockets(spec)), is_mount=True)


class _Answer(NamedTuple):
    is_ready: bool
    error: KanbanError | None
    given_at: float
    expires_at: float


class _Answers:
    """Asks runtimes whether lanes are ready. That calls an engine and hashes build folders, so it is done on threads.

    A yes serves for one round of starts, so that an edit to a Dockerfile reaches the next card. A no stands while it
    is asked again, so that a lane that cannot start lets the dispatcher go idle.
    """

    def __init__(self, runtimes: Runtimes, lookups: Background) -> None:
        self.is_awaited = False  # Whether this pass wanted an answer that has not come
        self._runtimes, self._lookups = runtimes, lookups
        self._answers: dict[str, _Answer] = {}  # These three are by the spec's JSON.
        self._asked_at: dict[str, float] = {}
        self._used: set[str] = set()

    def begin_pass(self) -> None:
        for key, answer in self._answers.copy().items():
            if key in self._used or answer.expires_at < time.monotonic():
                self._answers.pop(key, None)
        self._used.clear()
        self.is_awaited = False

    def get(self, spec: RunSpec) -> bool | None:
        """Whether the lane is ready, or None until that is known. Raises what the runtime raised."""
        key = spec.to_json()
        answer = self._answers.get(key)
        if not answer:
            self.is_awaited = True
            self._asked_at.setdefault(key, time.monotonic())
            self._lookups.start(key, partial(self._ask, key, spec))
            return None
        self._asked_at.pop(key, None)
        if isinstance(answer.error, Unreachable):
            self._used.add(key)
        elif not answer.is_ready and time.monotonic() > answer.given_at + _ASK_AGAIN_AFTER:
            self._lookups.start(key, partial(self._ask, key, spec))
        if answer.error:
            raise answer.error.with_traceback(None)
        return answer.is_ready

    def is_overdue(self, spec: RunSpec) -> bool:
        return time.monotonic() > self._asked_at.get(spec.to_json(), math.inf) + _PLACE_KEPT

    def use(self, spec: RunSpec) -> None:
        self._used.add(spec.to_json())

    def forget(self) -> None:
        self._answers.clear()

    def _ask(self, key: str, spec: RunSpec) -> None:
        began, is_ready, error = time.monotonic(), False, None
        try:
            is_ready = self._runtimes[spec.runtime].is_ready(spec)
        except (CannotStart, Forbidden, Invalid, Unreachable) as raised:
            error = raised
        now = time.monotonic()
        # A slow answer lasts longer, or its lane would never have one at the moment when a slot is free.
        lasts = max(_ASK_AGAIN_AFTER if is_ready else 5 * _ASK_AGAIN_AFTER, 10 * (now - began))
        self._answers[key] = _Answer(is_ready, error, now, now + lasts)


class Readiness:
    def __init__(
        self,
        board: Board,
        lanes: LiveConfig,
        runtimes: Runtimes,
        jobs: Background,
        lookups: Background,
        *,
        serving: bool,
    ) -> None:
        self.answers = _Answers(runtimes, lookups)
        self.problems: dict[str, str] = {}
        self.resumes_at = 0.0  # When a lane that has just had to refuse a card comes out of a timed pause
        self._board, self._lanes, self._runtimes, self._jobs, self._serving = board, lanes, runtimes, jobs, serving
        self._failed: dict[str, tuple[RunSpec, float]] = {}
        self._seen_lanes = lanes.current.lanes
        self._reported_at = 0.0
        if serving:  # It may have been started with another key.
            pauses.lift(board, [name for name, pause in pauses.in_force(board).items() if pause.until is None])

    def begin_pass(self) -> None:
        self.resumes_at = 0
        self.answers.begin_pass()
        before, self._seen_lanes = self._seen_lanes, self._lanes.current.lanes
        if before is not self._seen_lanes:  # An edit to a lane may be the cure, so it ends its pause.
            paused = pauses.in_force(self._board)
            pauses.lift(self._board, [name for name in paused if before.get(name) != self._seen_lanes.get(name)])

    def check(self, name: str, spec: RunSpec, *, for_check: bool = False, may_prepare: bool = True) -> Ready:
        """Say whether the lane can start a run, and start preparing it if that is all it lacks. Raises Unreachable."""
        name = check_of(name) if for_check else name
        if self._is_paused(name):
            return "no"
        try:
            self._require_sandbox(name, spec)
            if not for_check and (problem := missing_secrets(spec) or self._budget_problem(name, spec)):
                raise CannotStart(problem)
            # A single pass has no later one to hear the answer.
            is_ready = self.answers.get(spec) if self._serving else self._runtimes[spec.runtime].is_ready(spec)
        except (CannotStart, Forbidden, Invalid) as error:
            self._note(name, str(error))
            return "no"
        if is_ready is None:
            return "no" if self.answers.is_overdue(spec) else "soon"
        if is_ready:
            self.problems.pop(name, None)
            return "yes"
        failed_lane, failed_at = self._failed.get(name, (None, 0.0))
        if may_prepare and (failed_lane != spec or time.monotonic() > failed_at + _RETRY_PREPARATION_AFTER):
            self.problems.setdefault(name, "getting its image ready")
            # Lanes that share an image share the work.
            self._jobs.start(
                ("prepare", spec.runtime, spec.image, spec.build, spec.agent), partial(self._prepare, name, spec)
            )
        return "no"

    def _require_sandbox(self, name: str, spec: RunSpec) -> None:
        home = self._board.paths.home
        if name in hermes.profiles(home):
            raise CannotStart(hermes.name_clash(name))
        if spec.needs_proxy and not self._serving:
            raise CannotStart("it needs the proxy, which only `kanban-docker serve` runs.")
        if spec.needs_proxy:
            network_settings.read()
        if spec.kind.is_remote and not self._serving:
            raise CannotStart("its jobs report to `kanban-docker serve`. Run that instead.")
        require_mounts(home, spec, self._runtimes)

    def _is_paused(self, name: str) -> bool:
        pause = pauses.in_force(self._board).get(name)
        if pause and pause.until:
            self.resumes_at = max(self.resumes_at, pause.until)
        return pause is not None

    def _budget_problem(self, name: str, spec: RunSpec) -> str | None:
        exhausted = budgets.first_exhausted(budgets.of_lane(self._board, name, spec))
        return exhausted.problem if exhausted else None

    def _prepare(self, name: str, spec: RunSpec) -> None:
        try:
            self._runtimes[spec.runtime].prepare(spec, partial(self._progress, name))
            self.answers.forget()
        except CannotStart as error:
            self._failed[name] = spec, time.monotonic()
            self._note(name, str(error))

    def _progress(self, name: str, line: str) -> None:
        if time.monotonic() > self._reported_at + _PROGRESS_EVERY:
            self._reported_at = time.monotonic()
            self.problems[name] = f"getting its image ready: {line}"
            log.info("lane %s: %s", name, line)

    def _note(self, name: str, problem: str) -> None:
        if self.problems.get(name) != problem:
            log.warning("lane %s cannot start cards: %s", name, problem)
        self.problems[name] = problem
