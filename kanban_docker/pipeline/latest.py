"""A card's submission and branch as they are now, even if the board has yet to catch up. Nothing here writes to it.

Every command that shows a stage comes here, so git and the stages' rules are loaded only for a board that needs them.
"""

from typing import NamedTuple

from kanban_docker.board import branches, submissions, transitions
from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
lazy from kanban_docker.pipeline import flow, sync


class Latest(NamedTuple):
    submission: Submission | None
    branch: Branch | None


def of_card(board: Board, task_id: str, *, in_git: bool = True) -> Latest:
    found = changed(board, task_id, in_git=in_git).get(task_id)
    return found or Latest(submissions.latest(board, task_id), branches.find(board, task_id))


def changed(board: Board, task_id: str | None = None, *, in_git: bool = True) -> dict[str, Latest]:
    """The cards whose stored stage is out of date, as they will be once the board has caught up."""
    found: dict[str, Latest] = {}
    if in_git and (branches.find(board, task_id) if task_id else branches.base_tips(board)):
        found |= {each.task_id: Latest(each, branch) for each, branch in sync.preview(board, task_id)}
    if transitions.unheard(board, task_id):
        for moved in flow.preview(board, task_id):
            found[moved.task_id] = Latest(moved, branches.find(board, moved.task_id))
    return found
