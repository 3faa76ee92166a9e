"""Looking at what a code card has changed. Nothing here writes to the board."""

from typing import IO

from kanban_docker.board import claims
from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.errors import Conflict, Invalid
from kanban_docker.pipeline import code, latest
from kanban_docker.workspaces.git.changes import Form

__all__ = ["Form", "branch_now", "require_branch", "require_revision", "write_diff"]


def branch_now(board: Board, task_id: str) -> Branch | None:
    """The card's branch, with whatever a person has committed to it. Under a worker, that waits for its save."""
    submission, branch = latest.of_card(board, task_id)
    if not branch or (submission and submission.stage == "landed") or claims.active_on(board, task_id):
        return branch
    store = code.store_for(board, branch.repo)
    return code.with_edits(store, branch, store.source.tip(branch.name))


def require_branch(board: Board, task_id: str) -> Branch:
    if branch := branch_now(board, task_id):
        return branch
    raise Conflict(
        f"{task_id} has no commits: it is not a code card, or has not run. See `kanban-docker why {task_id}`."
    )


def write_diff(board: Board, branch: Branch, target: IO[bytes], *, form: Form = "patch") -> None:
    code.write_diff(board, branch, target, form=form)


def require_revision(submission: Submission, seen: str | None) -> None:
    """Refuse to act on work other than what the person has seen."""
    revision = submission.content.revision
    if seen is not None and not seen.strip():  # As from a variable that was not set
        raise Invalid("the commit is empty. Give the one that `kanban-docker diff` showed, or leave it out.")
    if seen and not revision.startswith(seen.strip().lower()):
        raise Conflict(
            f"the work is at {revision[:12]}, not {seen}. Look again: `kanban-docker diff {submission.task_id}`."
        )
