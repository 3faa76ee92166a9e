"""What the dispatcher knows and other commands want: kept on the board, so that they need not ask it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from kanban_docker.board.store import Board

if TYPE_CHECKING:
    from kanban_docker.lanes.loader import LiveConfig


class LaneStatus(NamedTuple):
    runtime: str
    max_running: int | None
    problem: str | None
    check_problem: str | None = None  # A check needs no secret, key or budget, and has the settings of its card's run.


class Status(NamedTuple):
    lanes: dict[str, LaneStatus]
    outages: dict[str, str]  # By runtime
    max_running: int | None = None
    stop_grace: float = 0
    config_error: str | None = None


def check_of(lane: str) -> str:
    """The name under which a problem with the lane's check is kept."""
    return f"{lane}'s check"


def publish(board: Board, lanes: "LiveConfig", problems: Mapping[str, str], outages: Mapping[str, str]) -> None:
    settings = lanes.current.dispatcher
    each = {
        name: LaneStatus(
            lane.runtime,
            lane.max_running,
            *(outages.get(lane.runtime) or problems.get(key) for key in (name, check_of(name))),
        )
        for name, lane in lanes.current.lanes.items()
    }
    if (status := Status(each, dict(outages), settings.max_running, settings.stop_grace, lanes.error)) != read(board):
        board.set_meta("dispatcher", status._asdict())


def read(board: Board) -> Status:
    """As of the last pass."""
    stored = board.meta("dispatcher") or {"lanes": {}, "outages": {}}
    return Status(**{**stored, "lanes": {name: LaneStatus(*lane) for name, lane in stored["lanes"].items()}})
