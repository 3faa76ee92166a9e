"""Whether a lane can start workers, and if not, why. No card is charged for its lane's troubles."""

import logging
import time
from functools import partial

from kanban_docker.dispatch.jobs import Jobs
from kanban_docker.dispatch.launching import missing_secrets
from kanban_docker.home import BoardPaths
from kanban_docker.lanes import hermes
from kanban_docker.lanes.model import Lane
from kanban_docker.runtimes.protocol import CannotStart
from kanban_docker.runtimes.registry import Runtimes

log = logging.getLogger(__name__)
_RETRY_PREPARATION_AFTER = 60.0
_PROGRESS_EVERY = 1.0


class Readiness:
    def __init__(self, paths: BoardPaths, runtimes: Runtimes, jobs: Jobs) -> None:
        self.problems: dict[str, str] = {}
        self._paths, self._runtimes, self._jobs = paths, runtimes, jobs
        self._failed: dict[str, tuple[Lane, float]] = {}
        self._reported_at = 0.0

    def check(self, name: str, lane: Lane, *, may_prepare: bool = True) -> bool:
        """Starts preparing the lane if that is all that it lacks. Raises Unreachable."""
        try:
            if name in hermes.profiles(self._paths.home):
                raise CannotStart(hermes.name_clash(name))
            if problem := missing_secrets(lane):
                raise CannotStart(problem)
            if self._runtimes[lane.runtime].is_ready(lane):
                self.problems.pop(name, None)
                return True
        except CannotStart as error:
            self._note(name, str(error))
            return False
        failed_lane, failed_at = self._failed.get(name, (None, 0.0))
        if may_prepare and (failed_lane != lane or time.monotonic() > failed_at + _RETRY_PREPARATION_AFTER):
            self.problems.setdefault(name, "getting its image ready")
            # Lanes that share an image share the work.
            self._jobs.start(("prepare", lane.runtime, lane.image, lane.build), partial(self._prepare, name, lane))
        return False

    def _prepare(self, name: str, lane: Lane) -> None:
        try:
            self._runtimes[lane.runtime].prepare(lane, partial(self._progress, name))
        except CannotStart as error:
            self._failed[name] = lane, time.monotonic()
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
