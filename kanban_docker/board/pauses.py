"""Lanes that start no agent for now, because of their model's provider."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from kanban_docker.board import claims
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
            end_outage(board, lifted)


def count_outage(board: Board, lane: str, run_id: int) -> int:
    """Record that a run has given up on its provider. Return how many times in a row the lane has tried in vain.

    Runs that were going at the same time are one try.
    """
    with board.write():
        outages = board.meta("outages") or {}
        tries, newest_run = outages.get(lane, (0, 0))
        if run_id > newest_run:
            tries, newest_run = tries + 1, max([run_id, *(claim.run_id for claim in claims.active(board))])
            board.set_meta("outages", {**outages, lane: (tries, newest_run)})
        return int(tries)


def end_outage(board: Board, lanes: set[str]) -> None:
    """Start these lanes' counts of tries again."""
    if lanes & set(board.meta("outages") or ()):
        with board.write():
            outages = board.meta("outages")
            board.set_meta("outages", {lane: count for lane, count in outages.items() if lane not in lanes})
