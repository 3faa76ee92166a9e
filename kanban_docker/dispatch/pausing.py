"""Pauses a lane whose run could not use its model: for a while in an outage, and otherwise until a person acts."""

from typing import get_args

from kanban_docker.board import card_options, cards, events, pauses, spending
from kanban_docker.board.claims import Claim, Outage
from kanban_docker.board.endings import Blocked, Failed
from kanban_docker.board.store import Board
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec

_MOST_TRIES = 200  # About a day's worth, by default


def pause_lane(board: Board, config: Config, claim: Claim, ending: Failed) -> Failed | Blocked:
    """Pause the lane of a run that could not use its model, if its other cards could not either. Return the ending."""
    ran, lane = RunSpec.from_json(claim.spec), config.spec_of(claim.lane)
    deferred = ending._replace(waits_for_lane=False)
    if not lane or (ran.agent, ran.model_url, ran.model_key) != (lane.agent, lane.model_url, lane.model_key):
        return deferred  # The lane has been edited since, which may be the cure.
    if claim.fault == "no_price" and not lane.has_cost_budget:  # The budget is the card's own.
        return Blocked(ending.error, "capability")
    if ran.model != lane.model and claim.fault in ("no_access", "no_price"):
        if ran.model and ran.model == card_options.read(board, claim.task_id).model_override:
            return Blocked(f"{ending.error} The card chose that model: change its model_override.", "capability")
        return deferred
    if claim.fault == "no_access" and spending.of_run(board, claim.run_id).tokens:
        return deferred  # It may have asked for another model itself. The next run's first call will tell.
    until = _end_of_wait(board, config, claim) if claim.fault in get_args(Outage) else None
    if pauses.begin(board, claim.lane, pauses.Pause(ending.error, until)) and until is None:
        events.add(board, claim.task_id, "lane_paused", {"lane": claim.lane, "error": ending.error}, claim.run_id)
    return ending


def _end_of_wait(board: Board, config: Config, claim: Claim) -> float | None:
    """When a lane is to try its provider again. None once it has tried for so long that a person should look."""
    if (tries := pauses.count_outage(board, claim.lane, claim.run_id)) >= _MOST_TRIES:
        return None
    now, wait = board.clock(), config.dispatcher.retry_policy.delay(tries)
    # Another card goes first, in case the provider fails only this one's request.
    cards.set_extras(board, claim.task_id, not_before=now + 2 * wait)
    return now + wait
