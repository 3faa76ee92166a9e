"""What the dispatcher knows and other commands want: kept on the board, so that they need not ask it."""

from collections.abc import Mapping
from typing import NamedTuple

from kanban_docker.board import pauses, queue
from kanban_docker.board.store import Board
lazy from kanban_docker.lanes.loader import LiveConfig
lazy from kanban_docker.lanes.model import Config


class LaneStatus(NamedTuple):
    runtime: str
    max_running: int | None
    problem: str | None
    check_problem: str | None = None  # A check needs no secret, key or budget, and has the settings of its card's run.
    is_paused: bool = False  # Its problem is a max_running of 0.
    is_halted: bool = False  # Its problem will not pass without a person, as when its key was refused.


class Status(NamedTuple):
    lanes: dict[str, LaneStatus]
    outages: dict[str, str]  # By runtime
    max_running: int | None = None
    stop_grace: float = 0
    config_error: str | None = None
    low_disk: str | None = None


def check_of(lane: str) -> str:
    """The name under which a problem with the lane's check is kept."""
    return f"{lane}'s check"


def pause_of(config: Config, name: str) -> str | None:
    """What to say of a lane with waiting cards, if a max_running of 0 keeps it from starting them."""
    lane = config.lanes[name]
    if lane.max_running == 0:
        return "it is paused, with cards waiting. Raise its max_running."
    if config.dispatcher.max_running == 0 and not lane.kind.is_outside:
        return "the board is paused, with cards waiting. Raise [dispatcher] max_running."
    return None


def publish(
    board: Board,
    lanes: LiveConfig,
    problems: Mapping[str, str],
    outages: Mapping[str, str],
    low_disk: str | None,
    slots: int,
) -> None:
    """Store the status on the board, if it has changed."""
    config, waiting, each = lanes.current, queue.ready_assignees(board), {}
    for name, lane in config.lanes.items():
        outage = outages.get(lane.runtime)
        own_problem = outage or problems.get(name)
        pause = pause_of(config, name) if name in waiting else None
        each[name] = LaneStatus(
            lane.runtime,
            lane.max_running,
            problem=own_problem or pause or (None if lane.kind.is_outside else low_disk),
            check_problem=outage or problems.get(check_of(name)) or low_disk,
            is_paused=bool(pause) and not own_problem,
        )
    status = Status(each, dict(outages), slots, config.dispatcher.stop_grace, lanes.error, low_disk)
    if status != _stored(board):
        board.set_meta("dispatcher", status._asdict())


def read(board: Board) -> Status:
    """The status as of the last pass, with the pauses that providers have caused as they are now."""
    status = _stored(board)
    for name, pause in pauses.in_force(board).items():
        if lane := status.lanes.get(name):
            status.lanes[name] = lane._replace(problem=pause.cause, is_paused=False, is_halted=pause.until is None)
    return status


def _stored(board: Board) -> Status:
    stored = board.meta("dispatcher") or {"lanes": {}, "outages": {}}
    return Status(**{**stored, "lanes": {name: LaneStatus(*lane) for name, lane in stored["lanes"].items()}})
