"""Lists each runtime's workers on a thread of its own, so that one that hangs holds up no other."""

import math
import time
from collections.abc import Iterator
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from kanban_docker.dispatch.background import Background
from kanban_docker.runtimes.protocol import Unreachable
from kanban_docker.runtimes.registry import Runtimes

_USUAL_WAIT = 2.0


class Survey(NamedTuple):
    runtime: str
    known: set[int]  # The runs that were active, or being cleared away, before the list was asked for
    started: set[int]  # Those that had a worker by then. A later one may be missing from the list.
    workers: dict[int, bool]  # Whether each may be alive
    error: Unreachable | None


class Surveys:
    def __init__(self, runtimes: Runtimes, lookups: Background) -> None:
        self.answered: set[str] = set()  # The runtimes of which a survey has been taken in
        self._runtimes, self._lookups = runtimes, lookups
        self._results: SimpleQueue[Survey] = SimpleQueue()
        self._ended_at: dict[str, float] = {}
        self._first_asked_at: dict[str, float] = {}

    def start_if_due(self, runtime: str, interval: float, known: set[int], started: set[int]) -> None:
        if time.monotonic() - self._ended_at.get(runtime, -math.inf) >= interval:
            self._first_asked_at.setdefault(runtime, time.monotonic())
            self._lookups.start(("survey", runtime), partial(self._list, runtime, known, started))

    def is_recent(self, runtime: str) -> bool:
        """Whether the runtime's first survey was asked for so lately that it is worth waiting for."""
        return time.monotonic() < self._first_asked_at.get(runtime, -math.inf) + _USUAL_WAIT

    def postpone(self, runtime: str) -> None:
        """Wait a whole interval before the next survey."""
        if runtime in self.answered:
            self._ended_at[runtime] = time.monotonic()

    def results(self) -> Iterator[Survey]:
        """The surveys that have ended since the last call."""
        while not self._results.empty():
            survey = self._results.get()
            self.answered.add(survey.runtime)
            yield survey

    def _list(self, runtime: str, known: set[int], started: set[int]) -> None:
        try:
            survey = Survey(runtime, known, started, self._runtimes[runtime].list_workers(), None)
        except Unreachable as error:
            survey = Survey(runtime, known, started, {}, error)
        self._ended_at[runtime] = time.monotonic()
        self._results.put(survey)
