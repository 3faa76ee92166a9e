"""Interrupts an agent that has a steer waiting, and is not coming to its next turn."""

from kanban_docker.board import events, run_state
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch import agents
from kanban_docker.runtimes.protocol import RunFolder, Runtime


def due(board: Board) -> set[int]:
    """The runs whose time to take a steer by themselves is up."""
    now = board.clock()
    return {run_id for run_id, at in run_state.of_active_runs(board, run_state.INTERRUPT_AT).items() if at <= now}


def send_if_due(board: Board, runtime: Runtime, claim: Claim) -> None:
    at = run_state.get(board, claim.run_id, run_state.INTERRUPT_AT)
    if at is None or at > board.clock():
        return
    # A program that is still starting is about to call its model anyway.
    is_busy = claim.verdict_at is None and run_state.get(board, claim.run_id, run_state.TOOLSET)
    # The signal would kill an agent that was started before an upgrade, without the wrapper.
    is_busy = is_busy and (RunFolder.of(board.paths, claim.run_id).inputs / agents.WRAPPER.name).exists()
    if is_busy:
        runtime.interrupt(claim.run_id)
    with board.write():
        run_state.put(board, claim.run_id, run_state.INTERRUPT_AT, None)
        if is_busy:
            run_state.put(board, claim.run_id, run_state.TOOLSET, None)
            events.add(board, claim.task_id, "interrupted", None, claim.run_id)
