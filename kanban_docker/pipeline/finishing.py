"""Landing as a person asks for it, and waiting while a dispatcher runs a card's checks."""

import time
from collections.abc import Callable

from kanban_docker.board import cards, deliveries
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.errors import Unavailable
from kanban_docker.lanes.model import Config
from kanban_docker.operations.explain import explain
from kanban_docker.pipeline import code, landing, pull_requests


def land(board: Board, config: Config, task_id: str, see_through: Callable[[str], None]) -> Work:
    """Its pull request may have been merged already."""
    lane = config.spec_of(cards.get(board, task_id).assignee)
    pull_requests.refresh(board, code.follow_base(board, code.require(board, task_id), lane))
    return landing.land(board, config, task_id, see_through)


def wait_for_steps(board: Board, task_id: str, is_served: Callable[[], bool]) -> None:
    """Return once the card's checks and reviews have ended, or their dispatcher has."""
    while is_served() and deliveries.under_way(board, task_id):
        if (why := explain(board, task_id)).code == "lane_problem":
            raise Unavailable(f"{task_id} is left with the dispatcher. {why.cause}")
        time.sleep(0.05)
