"""What a card's agents said and did, read back from its log as a conversation."""

from contextlib import suppress
from typing import NamedTuple

from kanban_docker.agents import steps
from kanban_docker.board import claims, comments, log_files
from kanban_docker.board.comments import Comment
from kanban_docker.board.details import CardDetails
from kanban_docker.board.log_files import CardLog, Span
from kanban_docker.board.runs import Run
from kanban_docker.board.store import Board
from kanban_docker.errors import NotFound
from kanban_docker.lanes.spec import RunSpec

_RUNS, _BYTES_OF_A_RUN, _COMMENTS_BEFORE_A_RUN = 6, 48 * 1024, 5


class RunTranscript(NamedTuple):
    run: Run
    prompted_by: list[Comment]  # What others wrote since a worker last ran
    turns: list[steps.Turn]
    is_cut: bool  # Its start is left out.


def of_card(board: Board, whole: CardDetails) -> list[RunTranscript]:
    """The latest runs of agents on a card, oldest first."""
    log, found = CardLog(board.paths.log(whole.card.id)), list[RunTranscript]()
    for run in reversed(whole.runs[-4 * _RUNS :]):
        with suppress(NotFound, FileNotFoundError):  # Hermes started the run, or `gc` has just removed the log.
            claim = claims.get(board, run.id)
            if len(found) < _RUNS and not claim.is_check and RunSpec.from_json(claim.spec).agent:
                text, is_cut = _last_steps(log, claim.lock)
                found.append(RunTranscript(run, _prompted_by(whole, run), steps.turns(text), is_cut))
    return found[::-1]


def _last_steps(log: CardLog, lock: str) -> tuple[str, bool]:
    """The end of what a run's agent printed, without its setup's output, and whether there is more before it."""
    if not (entry := log.entries().get(lock)):
        return "", False
    pieces: list[log_files.Piece] = [
        piece._replace(start=min(entry.worker_start, piece.end)) if isinstance(piece, Span) else piece
        for piece in log.of_run(lock)
    ]
    content = b"".join(log_files.read(log_files.last_bytes(pieces, _BYTES_OF_A_RUN + 1)))
    is_cut = len(content) > _BYTES_OF_A_RUN
    return (content.partition(b"\n")[2] if is_cut else content).decode(errors="replace"), is_cut


def _prompted_by(whole: CardDetails, run: Run) -> list[Comment]:
    """What others wrote between a worker's run and the one before it, less the board's records in JSON."""
    if run.step_key:
        return []
    since = max((each.ended_at or 0 for each in whole.runs if each.id < run.id and not each.step_key), default=0)
    between = [each for each in whole.comments if since <= each.created_at <= run.started_at]
    prose = [each for each in between if not (each.author == comments.BOARD and each.body.startswith("{"))]
    return [each for each in prose if each.author != run.profile][-_COMMENTS_BEFORE_A_RUN:]
