"""For verbs that wait for checks, reviews and landings."""

import time
from collections.abc import Callable, Collection

from kanban_docker.board import wakeup
from kanban_docker.board.store import Board
from kanban_docker.errors import Unavailable
from kanban_docker.operations.explain import stuck_step

_POLL = 0.05


def wait_while(board: Board, condition: Callable[[], bool], task_ids: Collection[str]) -> None:
    """Return once the condition no longer holds. While no dispatcher runs these cards' steps, be one.

    Raises Unavailable if a step cannot start.
    """
    while condition():
        if not wakeup.is_served(board.paths):
            _serve_while(board, condition, task_ids)
        elif stuck := stuck_step(board, task_ids):
            raise Unavailable(f"{stuck[0]} is left with the dispatcher. {stuck[1].cause}")
        else:
            time.sleep(_POLL)


def _serve_while(board: Board, condition: Callable[[], bool], task_ids: Collection[str]) -> None:
    from kanban_docker.dispatch.lock import AlreadyServed
    from kanban_docker.dispatch.loop import serving
    from kanban_docker.server.listening import listening

    try:
        with serving(board, temporary=True) as server, listening(server.dispatcher):
            if server.run_while(condition, task_ids) == "stuck":
                stuck = stuck_step(board, task_ids)
                raise Unavailable(f"it is left for the next dispatcher. {stuck[1].cause if stuck else ''}".strip())
    except AlreadyServed:
        time.sleep(_POLL)  # `serve` may have asked for the board, and not be listening yet.
