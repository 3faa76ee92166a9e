"""The clones and copies that runs work in."""

from pathlib import Path

from kanban_docker.board import cards, deliveries, work
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.errors import Forbidden
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import code
from kanban_docker.workspaces import copies, folders
from kanban_docker.workspaces.git import clone


def make_for_worker(board: Board, claim: Claim, spec: RunSpec) -> None:
    """A retry gets the clone that the last run left, unless the work has moved on without it."""
    commits = code.take_in_edits(board, work.find(board, claim.task_id) or code.begin(board, claim.task_id, spec))
    commits = code.follow_base(board, commits, spec)
    folder, on_host = Path(claim.workspace), not kind_of(claim.runtime).in_container
    is_intact = commits.clone_at and folder.is_dir() and clone.sources_of(folder).is_dir()
    # What a container has written to must never be used on the host.
    is_usable = is_intact and commits.clone_on_host == on_host
    if commits.unsaved and is_intact and not is_usable:
        raise Forbidden(f"{folder} has unsaved edits made on another kind of lane. Assign the card back, or remove it.")
    if not is_usable or not (commits.unsaved or commits.clone_at == commits.head):
        commits = work.amend(board, commits, clone_at=None, unsaved=False)
        folders.make(board.paths, folder)
        clone.make(code.source_of(commits), folder, commits.head, commits.branch, commits.base)
        commits = work.amend(board, commits, clone_at=commits.head, clone_on_host=on_host)
    if spec.role != "orchestrator":
        work.amend(board, commits, unsaved=True)


def make_for_step(board: Board, claim: Claim) -> None:
    """A throwaway copy of exactly what a check or a reviewer is to judge."""
    target = Path(claim.workspace)
    if commits := work.find(board, claim.task_id):
        clone.make(code.source_of(commits), target, commit_for(board, claim, commits), commits.branch, commits.base)
    else:
        copies.copy(code.plain_folder(board, cards.get(board, claim.task_id)), target)


def commit_for(board: Board, claim: Claim, commits: Work) -> str:
    """The commit that a run starts from."""
    delivery = deliveries.find(board, claim.task_id) if claim.step else None
    return (claim.step == "land" and commits.candidate) or (delivery.revision if delivery else commits.head)
