"""What follows a failed check: finding out whether the base fails it too, and whose turn it is to try if so."""

import shlex
from collections.abc import Sequence

from kanban_docker.board import branches, cards, comments, steps, submissions
from kanban_docker.board.steps import Step
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import flow, stages


def needs_base_check(board: Board, config: Config, step: Step) -> bool:
    """Whether a due check of the base has to run now. If its result is known already, the step ends here."""
    key = RunSpec.from_json(step.spec or "{}").check_key
    if known := steps.check_result(board, step.revision, key):
        with board.write():
            flow.catch_up(board, step.task_id)
            if steps.find(board, step.task_id) == step:
                reject(board, config, flow.current(board, step.task_id), base_fails=not known.passed)
        return False
    running = (other for other in steps.due(board) if other.run_id and other.kind == "base")
    return not any(
        other.revision == step.revision and RunSpec.from_json(other.spec or "{}").check_key == key for other in running
    )


def reject(board: Board, config: Config, submission: Submission, *, base_fails: bool) -> None:
    """Tell the worker of its failed check, and send the card back or make it wait."""
    task_id, content = submission.task_id, submission.content
    check, branch = submissions.last_check(board, task_id, content.revision), branches.find(board, task_id)
    command = _as_typed(RunSpec.from_json(submission.spec).check or ())
    reason = f"The check `{command}` failed on {flow.short(content.revision)}"
    must_wait = False
    if base_fails and branch:
        reason += f", and fails on {branch.base} itself ({(content.base_commit or '')[:12]})"
        must_wait = is_another_cards_turn(board, submission)
    reason += f": {check.note if check else ''}"
    comments.add(board, task_id, flow.BOARD, reason)
    flow.apply(board, task_id, stages.CheckFailed(reason, base_fails, must_wait), config)


def _as_typed(command: Sequence[str]) -> str:
    """A command as one would type it in a shell."""
    match command:
        case ["sh", "-c", script]:
            return script
    return shlex.join(command)


def is_another_cards_turn(board: Board, submission: Submission) -> bool:
    """Whether another card is trying this check on this failing base, or has used up its tries there."""
    key = RunSpec.from_json(submission.spec).check_key
    for other in submissions.on_failing_base(board):
        is_rival = other.task_id != submission.task_id and other.failing_base == submission.content.base_commit
        if not is_rival or RunSpec.from_json(other.spec).check_key != key:
            continue
        if other.hold == "gave_up" or (
            other.failed_checks and cards.get(board, other.task_id).status in ("ready", "running")
        ):
            return True
    return False
