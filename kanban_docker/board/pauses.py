"""Lanes that start no agent for now, because of their model's provider."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from kanban_docker.board.store import Board


class Pause(NamedTuple):
    cause: str
    until: float | None = None  # None if it lasts until a person acts

    @property
    def end(self) -> float:
        return math.inf if self.until is None else self.until


def in_force(board: Board) -> dict[str, Pause]:
    stored = {lane: Pause(*fields) for lane, fields in (board.meta("pauses") or {}).items()}
    return {lane: pause for lane, pause in stored.items() if pause.end > board.clock()}


def begin(board: Board, lane: str, pause: Pause) -> bool:
    """Pause a lane. Return False, having changed nothing, if it is paused for at least as long already."""
    with board.write():
        current = in_force(board)
        if lane in current and current[lane].end >= pause.end:
            return False
        board.set_meta("pauses", {**current, lane: pause})
        return True


def lift(board: Board, lanes: Iterable[str]) -> None:
    if lifted := set(lanes):
        with board.write():
            board.set_meta("pauses", {lane: pause for lane, pause in in_force(board).items() if lane not in lifted})
