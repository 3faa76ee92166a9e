"""Keeps each base's cards moving: notices what people did in git, rechecks what must be, and lands what is queued."""

import math
import time
from contextlib import suppress
from functools import partial

from kanban_docker.board import branches, submissions
from kanban_docker.board.branches import Base
from kanban_docker.board.store import Board
from kanban_docker.dispatch.background import Background
from kanban_docker.errors import Invalid
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.pipeline import queue, recheck, sync

# Git tells nobody when a branch moves.
_WHILE_CARDS_WAIT, _OTHERWISE = 5.0, 30.0


class Bases:
    def __init__(self, board: Board, lanes: LiveConfig, background: Background) -> None:
        self._board, self._lanes, self._background = board, lanes, background
        self._changes_seen: dict[Base, int] = {}
        self._looked_at: dict[Base, float] = {}

    def interval(self) -> float:
        """The seconds between two looks at a base."""
        return _WHILE_CARDS_WAIT if submissions.any_wait_on_a_base(self._board) else _OTHERWISE

    def start_due(self) -> None:
        """Start a job for each base that has news for a waiting card, or has not been looked at lately."""
        busy, now = self._background.busy(), time.monotonic()
        for base, changes in branches.base_changes(self._board).items():
            has_news = changes != self._changes_seen.get(base) and submissions.any_depend_on_others(self._board)
            if base not in busy and (has_news or now >= self._looked_at.get(base, -math.inf) + self.interval()):
                self._changes_seen[base], self._looked_at[base] = changes, math.inf
                self._background.start(base, partial(self._look, base))

    def _look(self, base: Base) -> None:
        try:
            with suppress(Invalid):  # A repository that cannot be used is named by whatever needs it.
                if tip := sync.base(self._board, base):
                    recheck.follow(self._board, self._lanes.current, base, tip)
            queue.advance(self._board, self._lanes.current, base)
        finally:
            self._looked_at[base] = time.monotonic()
