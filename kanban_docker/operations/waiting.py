"""Waiting for checks, reviews and landings, and running them meanwhile if no dispatcher does."""

import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager

from kanban_docker.board import runs, steps, wakeup
from kanban_docker.board.store import Board
from kanban_docker.errors import Unavailable
from kanban_docker.operations.explain import stuck_step
lazy from kanban_docker.dispatch.lock import AlreadyServed
lazy from kanban_docker.dispatch.loop import open_loop
lazy from kanban_docker.dispatch.reconcile import Dispatcher

# Serves a dispatcher's sockets to its workers. Front ends pass it in, since the servers are a layer above this one.
Listen = Callable[["Dispatcher"], AbstractContextManager[object]]
_POLL = 0.05


def wait_for_steps(board: Board, task_id: str, earlier: int, listen: Listen) -> list[runs.Run]:
    """Wait for a card's checks and reviews. Return their runs, leaving out the card's first `earlier` runs."""
    wait_while(
        board, lambda: (step := steps.find(board, task_id)) is not None and step.kind != "land", [task_id], listen
    )
    return [run for run in runs.of_card(board, task_id)[earlier:] if run.step_key]


def wait_while(board: Board, condition: Callable[[], bool], task_ids: Collection[str], listen: Listen) -> None:
    """Return once the condition no longer holds. While no dispatcher runs these cards' steps, be one.

    Raises Unavailable if a step cannot start.
    """
    while condition():
        if not wakeup.is_served(board.paths):
            _dispatch_while(board, condition, task_ids, listen)
        elif stuck := stuck_step(board, task_ids):
            raise Unavailable(f"{stuck[0]} is left with the dispatcher. {stuck[1].cause}")
        else:
            time.sleep(_POLL)


def _dispatch_while(board: Board, condition: Callable[[], bool], task_ids: Collection[str], listen: Listen) -> None:
    try:
        with open_loop(board, temporary=True) as loop, listen(loop.dispatcher):
            if loop.run_while(condition, task_ids) == "stuck":
                stuck = stuck_step(board, task_ids)
                raise Unavailable(f"it is left for the next dispatcher. {stuck[1].cause if stuck else ''}".strip())
    except AlreadyServed:
        time.sleep(_POLL)  # `serve` may have asked for the board, and not be listening yet.
