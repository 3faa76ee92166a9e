"""Keeps an agent's conversation from one run of its card to the next.

The agent writes its session into its run's folder. When the run ends, that is packed into one file for the card,
behind a line of JSON that says whose it is and what it has been told. The board never opens what the agent wrote.
"""

import json
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

from kanban_docker.board import claims, context, events, run_state, runs
from kanban_docker.board.claims import Claim
from kanban_docker.board.endings import Ending, Failed, Judged
from kanban_docker.board.store import Board
from kanban_docker.errors import NotFound
from kanban_docker.guest import archive
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes.protocol import RunFolder, Worker
from kanban_docker.workspaces import owner
from kanban_docker.workspaces.untrusted import remove_tree

_STARTED_WITH = "session"  # In a run's state


class Session(NamedTuple):
    run_id: int  # The last run to add to it
    lock: str  # Of that run's claim, since ids repeat after a restore
    told: context.Told
    places: dict[str, list[int]]  # The comments that the proxy adds to it, of which the agent has no copy
    dropped: str | None = None  # Why it cannot be resumed. It then has no files.


class Start(NamedTuple):
    """How a run begins. A card's first run has neither."""

    resumed: Session | None = None
    why_afresh: str | None = None

    @property
    def notice(self) -> str | None:
        if self.resumed:
            return f"continuing the conversation of run {self.resumed.run_id}"
        return self.why_afresh and f"starting a new conversation, as {self.why_afresh}"


def restore(board: Board, claim: Claim) -> Start:
    """Put the card's session in the folder of its worker's run, or an empty one if it cannot be resumed."""
    folder = RunFolder.of(board.paths, claim.run_id)
    remove_tree(folder.session)  # An earlier try at starting this run may have left it.
    try:
        with open(board.paths.session(claim.task_id), "rb") as file:
            session = _read_header(file)
            if not (problem := _unfit(board, claim, session)):
                archive.unpack(file, str(folder.outputs), owner.worker_ids())
                return Start(session)
    except FileNotFoundError:
        problem = "none is kept from the card's earlier runs" if _agent_has_worked(board, claim) else None
    except ValueError, TypeError, archive.Unfit:
        problem = "the stored one is damaged"
        remove_tree(folder.session)
    drop(board, claim.task_id)
    owner.make_writable_folder(folder.session)
    return Start(None, problem)


def record_start(board: Board, claim: Claim, start: Start, told: context.Told) -> None:
    """Remember what the run is told, and say on the card whether it resumes."""
    with board.write():
        if not run_state.get(board, claim.run_id, _STARTED_WITH):
            if start.resumed:
                events.add(board, claim.task_id, "session_resumed", {"from_run": start.resumed.run_id}, claim.run_id)
            elif start.why_afresh:
                events.add(board, claim.task_id, "session_restarted", {"reason": start.why_afresh}, claim.run_id)
        run_state.put(board, claim.run_id, _STARTED_WITH, {"told": told, "is_resumed": bool(start.resumed)})
        places = start.resumed.places if start.resumed else {}
        run_state.put(board, claim.run_id, run_state.PLACES, places)
        run_state.put(board, claim.run_id, run_state.OLD_COMMENTS, [each for ids in places.values() for each in ids])


def keep(board: Board, claim: Claim, worker: Worker | None, ending: Ending | Judged) -> Ending | Judged:
    """Store the session of a run whose worker is gone. A run that could not resume one ends with no failure counted."""
    if not (started := run_state.get(board, claim.run_id, _STARTED_WITH)):
        if not claim.step and not RunSpec.from_json(claim.spec).agent:  # Another lane has taken over the work.
            drop(board, claim.task_id)
        return ending
    session = Session(
        claim.run_id, claim.lock, started["told"], run_state.get(board, claim.run_id, run_state.PLACES) or {}
    )
    path, folder = board.paths.session(claim.task_id), RunFolder.of(board.paths, claim.run_id).session
    was_answered = any(run.tokens for run in runs.of_card(board, claim.task_id) if run.id == claim.run_id)
    is_lost = run_state.get(board, claim.run_id, run_state.SESSION_LOST)
    if claim.outgrew_context:
        _store(path, session._replace(dropped="the last one grew too long for its model"))
    elif (
        isinstance(ending, Failed)
        and ending.counts_as_failure
        and (is_lost or (started["is_resumed"] and not was_answered))
    ):
        _store(path, session._replace(dropped="the last one could not be resumed"))
        cause = f"its conversation could not be resumed, so its next run starts a new one: {ending.error}"
        return ending._replace(error=cause, counts_as_failure=False)
    elif was_answered and not (worker and worker.is_lost):  # Otherwise the stored one lacks nothing that was kept.
        try:
            _store(path, session, folder)
        except archive.Unfit, OSError:
            cause = f"the last one was over {archive.LARGEST_SESSION // 2**20} MiB, or could not be stored"
            _store(path, session._replace(dropped=cause))
    return ending


def drop(board: Board, task_id: str) -> None:
    board.paths.session(task_id).unlink(missing_ok=True)


def _read_header(file: IO[bytes]) -> Session:
    fields: dict[str, Any] = json.loads(file.readline())
    session = Session(**fields)
    return session._replace(told=context.Told(*session.told))


def _unfit(board: Board, claim: Claim, session: Session) -> str | None:
    """Why a run must not be given the session, if that is so."""
    try:
        last = claims.get(board, session.run_id)
    except NotFound:
        last = None
    if not last or last.lock != session.lock:
        return "the board has been restored since the last one"
    if last.lane != claim.lane:
        return f"the last one belongs to lane {last.lane}"
    before, now = RunSpec.from_json(last.spec), RunSpec.from_json(claim.spec)
    if (before.agent, before.role, before.profile) != (now.agent, now.role, now.profile):
        return "the lane's agent, role or profile has changed"
    return session.dropped


def _agent_has_worked(board: Board, claim: Claim) -> bool:
    return any(run.tokens and not run.step_key for run in runs.of_card(board, claim.task_id))


def _store(path: Path, session: Session, folder: Path | None = None) -> None:
    """Replace a card's session in one step."""
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    try:
        with open(partial, "wb") as file:
            file.write(json.dumps(session._asdict()).encode() + b"\n")
            if folder:
                archive.pack_session(file, str(folder))
            file.flush()
            os.fsync(file.fileno())  # A tar that a power cut has shortened may still read as a whole one.
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
