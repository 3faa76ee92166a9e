"""Once a worker is gone: save its work, decide how its run ended, and record that."""

from kanban_docker.board import (
    branches,
    cards,
    claims,
    comments,
    endings,
    run_state,
    runs,
    unheeded,
)
from kanban_docker.board.claims import Claim
from kanban_docker.board.endings import Blocked, Completed, Ending, Failed, Judged
from kanban_docker.board.store import Board
from kanban_docker.dispatch import pausing, verdicts
from kanban_docker.dispatch.verdicts import Verdict
from kanban_docker.errors import Conflict, Forbidden, Invalid, NotFound
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.pipeline import clones, flow, results, saving
from kanban_docker.pipeline.results import Evidence
from kanban_docker.runtimes.protocol import CannotStart, RunFolder
from kanban_docker.runtimes.registry import Runtimes


def from_verdict(board: Board, claim: Claim, masker: Masker) -> Ending | Judged | None:
    """The ending that the worker asked for, or None if it gave no verdict that counts."""
    try:
        if claim.verdict:
            verdict: Verdict | None = Verdict.model_validate_json(claim.verdict)
        elif claim.stop_reason == "timed_out" or claim.is_check:
            return None  # It wrote too late, or is a check, whose result file the code under test could write.
        else:
            folder = RunFolder.of(board.paths, claim.run_id)
            verdict = verdicts.read_result_file(folder) or _refused_verdict(board, claim)
        if not verdict:
            return None
        verdict.require_fit(claim)
        for comment in verdict.comments if claim.current else ():
            verdicts.add_comment(board, claim, comment, masker)
        return verdicts.ending(verdict.masked(masker), verdicts.read_artifacts(board, verdict, claim, masker))
    except (Conflict, Forbidden, Invalid, NotFound, ValueError) as error:
        return refused(error, masker)


def _refused_verdict(board: Board, claim: Claim) -> Verdict | None:
    """The verdict that a script was asked to give again. It stands, since few scripts can act on a comment."""
    fields = run_state.get(board, claim.run_id, run_state.REFUSED_VERDICT)
    return verdicts.parse(fields) if fields and not RunSpec.from_json(claim.spec).agent else None


def refused(error: Exception, masker: Masker) -> Failed:
    return Failed("crashed", masker.text(f"its verdict was refused: {error}"))


def uncollected(claim: Claim, cause: str, verdict: Ending | Judged | None, facts: str) -> Blocked:
    """The ending of a run that could not be collected. It keeps the worker's verdict, and `facts`, in a comment."""
    reason = f"its run could not be collected: {cause.rstrip('.')}. Fix that, then unblock the card."
    files: tuple[tuple[str, bytes], ...]
    if verdict is None or isinstance(verdict, Failed):
        report, metadata, files = facts, None, ()
    else:
        report, metadata, files = f"{_said(verdict)}\n\n{facts}".strip(), verdict.metadata, tuple(verdict.files)
    if claim.step:  # The end of a step takes no comment.
        return Blocked(f"{reason}\n\n{report}".strip(), "capability", metadata, files=files)
    return Blocked(reason, "capability", metadata, report or None, files)


def _said(verdict: Completed | Blocked | Judged) -> str:
    if isinstance(verdict, Completed):
        return f"Its verdict was to complete: {verdict.summary or '(no summary)'}"
    if isinstance(verdict, Blocked):
        return f"Its verdict was to block: {verdict.reason}"
    return f"Its verdict was to {'approve' if verdict.passed else 'request changes'}: {verdict.note}"


def examine(
    board: Board, runtimes: Runtimes, claim: Claim, ending: Ending | Judged, masker: Masker
) -> tuple[Ending | Judged, Evidence | None]:
    """Save a run's work and, if the run hands it in, look at it. This is slow, so it comes before any transaction."""
    try:
        problems = saving.save(board, runtimes, claim, masker)
        if claim.step or not claim.current or not results.is_submission(board, claim, ending):
            return ending, None
        if (branch := branches.find(board, claim.task_id)) and not problems:
            problems = clones.conflicts_left(board, claim, branch)
        return ending, results.examine(board, claim.task_id, branch, masker, problems)
    except (CannotStart, Forbidden, Invalid, NotFound, OSError) as error:
        reason = masker.text(f"its work could not be saved, and is still in {claim.workspace}: {error}")
        if not claim.current and cards.find(board, claim.task_id):
            comments.add(board, claim.task_id, flow.BOARD, f"Run {claim.run_id}: {reason}")
        said = ending.summary if isinstance(ending, Completed) else None
        return Blocked(reason, "capability", comment=said, files=getattr(ending, "files", ())), None


def record(
    board: Board,
    config: Config,
    claim: Claim,
    ending: Ending | Judged,
    evidence: Evidence | None,
    exit_code: int | None,
) -> bool:
    """Return False, having changed nothing, if a verdict has arrived since `claim` was read."""
    with board.write():
        if claims.get(board, claim.run_id).verdict != claim.verdict:
            return False
        if isinstance(ending, Failed) and ending.waits_for_lane:
            ending = pausing.pause_lane(board, config, claim, ending)
        if claim.active and claim.current and claim.step != "land":
            _point_out_unheeded(board, config, claim)
        if claim.step or isinstance(ending, Judged):
            if endings.release(board, claim.run_id, exit_code):
                results.end_step(board, config, claim, ending)
        elif evidence and not isinstance(ending, Failed):
            if endings.release(board, claim.run_id, exit_code):
                results.end_work(board, config, claim, ending, evidence)
        else:
            endings.finish(board, claim.run_id, ending, exit_code, config.dispatcher.retry_policy)
        flow.catch_up(board, claim.task_id)
        return True


def _point_out_unheeded(board: Board, config: Config, claim: Claim) -> None:
    """Note on the card what its worker did not heed, including all that people wrote during a check or a review."""
    worker_run = runs.last_of_worker(board, claim.task_id) if claim.step else claim.run_id
    if worker_run and unheeded.note_unread(board, claim.task_id, worker_run, config.lanes):
        return
    if not (claim.step or claim.verdict) and _refused_verdict(board, claim):
        unheeded.note_unanswered(board, claim.task_id, claim.run_id)
