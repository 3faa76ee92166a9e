"""For verbs that wait for a card's checks and reviews."""

from kanban_docker.board import deliveries, wakeup
from kanban_docker.board.store import Board
from kanban_docker.dispatch.lock import AlreadyServed
from kanban_docker.dispatch.loop import serving
from kanban_docker.pipeline.finishing import wait_for_steps
from kanban_docker.server.listening import listening


def see_through(board: Board, task_id: str) -> None:
    """Return once a card's checks and reviews have ended. If no dispatcher is running them, be one."""
    while deliveries.under_way(board, task_id):
        try:
            with serving(board) as server, listening(server.dispatcher):
                server.run_steps_of(task_id)
        except AlreadyServed:
            wait_for_steps(board, task_id, lambda: wakeup.is_served(board.paths))
