"""`ps`: the workers that are running, and what they use."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

from kanban_docker.board import cards, claims
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.runtimes.protocol import Unreachable, Usage
from kanban_docker.runtimes.registry import Runtimes


class Running(NamedTuple):
    """One worker, with the keys of `ps --json`."""

    task_id: str
    run_id: int
    lane: str
    runtime: str
    container_id: str | None
    seconds: int
    cpu_percent: float | None
    memory_bytes: int | None
    title: str | None


def measure(board: Board) -> tuple[list[Running], set[str]]:
    """Return every active run, and the error of each runtime that could not measure its workers."""
    outages: set[str] = set()

    def measure_one(claim: Claim) -> Running:
        try:
            usage = runtimes[claim.runtime].usage(claim.run_id)
        except Unreachable as error:
            outages.add(str(error))
            usage = None
        return _describe(board, claim, usage)

    # The engine takes a second or two over each measurement.
    with closing(Runtimes(board)) as runtimes, ThreadPoolExecutor(64) as pool:
        return list(pool.map(measure_one, claims.active(board))), outages


def _describe(board: Board, claim: Claim, usage: Usage | None) -> Running:
    card = cards.find(board, claim.task_id)
    return Running(
        task_id=claim.task_id,
        run_id=claim.run_id,
        lane=claim.lane,
        runtime=claim.runtime,
        container_id=claim.handle if kind_of(claim.runtime).in_local_container else None,
        seconds=round(board.clock() - claim.started_at) if claim.started_at else 0,
        cpu_percent=round(usage.cpu_percent, 1) if usage else None,
        memory_bytes=usage.memory if usage else None,
        title=card.title if card else None,
    )
