"""For verbs that wait for a card's checks and reviews."""

import time

from kanban_docker.board import deliveries, wakeup
from kanban_docker.board.store import Board
from kanban_docker.dispatch.lock import AlreadyServed
from kanban_docker.dispatch.loop import serving
from kanban_docker.errors import Unavailable
from kanban_docker.operations.explain import explain
from kanban_docker.pipeline.finishing import wait_for_steps
from kanban_docker.server.listening import listening

_HANDOVER_POLL = 0.05


def see_through(board: Board, task_id: str) -> None:
    """Return once a card's checks and reviews have ended. While no dispatcher is running them, be one."""

    def is_under_way() -> bool:
        return bool(deliveries.under_way(board, task_id))

    while is_under_way():
        try:
            with serving(board, temporary=True) as server, listening(server.dispatcher):
                if server.run_while(is_under_way, [task_id]) == "stuck":
                    raise Unavailable(f"{task_id} is left for the next dispatcher. {explain(board, task_id).cause}")
        except AlreadyServed:
            time.sleep(_HANDOVER_POLL)  # `serve` may have asked for the board, and not be listening yet.
            wait_for_steps(board, task_id, lambda: wakeup.is_served(board.paths))
