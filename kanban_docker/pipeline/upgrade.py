"""Finishes the migration to board format 2, by bringing each code card's commits into the board's git store."""

from contextlib import suppress

from kanban_docker.board import branches, cards, submissions
from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid
from kanban_docker.pipeline import code, flow, stages
from kanban_docker.workspaces.git import changes, landed
from kanban_docker.workspaces.git.store import Store, Work


def fetch_old_branches(board: Board) -> None:
    """A card whose repository is out of reach is left for the next call."""
    for branch in branches.outside_store(board):
        with suppress(Invalid, OSError):
            _fetch(board, code.store_for(board, branch.repo), branch)


def _fetch(board: Board, store: Store, old: Branch) -> None:
    submission = submissions.latest(board, old.task_id)
    tip = store.fetch(old.base) if store.source.tip(old.base) else None
    store.take_over(old.task_id, [old.head])
    branch = code.with_work(store, old, _work(store, old, tip))
    code.keep(store, branch)
    landed_as = submission and submission.landed
    is_undone = False
    if submission and submission.landed and tip and not branch.pr_url and not store.contains(tip, submission.landed):
        change = code.work_of(branch).change
        landed_as = landed.still_landed(store, tip, old.task_id, change, submission.landed)
        is_undone = landed_as is None
    with board.write():
        if branches.find(board, old.task_id) != old:
            return
        branches.replace(board, old, branch)
        if submission := submissions.latest(board, old.task_id):
            # If a person has committed since, the revisions differ, and that is seen as any other edit is.
            content = flow.content_of(branch)._replace(revision=submission.content.revision or branch.head)
            submissions.store(board, submission._replace(content=content, landed=landed_as or submission.landed))
        if is_undone and submission:
            flow.apply(board, old.task_id, stages.Undone(cards.get(board, old.task_id).status == "done"))


def _work(store: Store, branch: Branch, base_tip: str | None) -> Work:
    """Format 1 kept only what the diff was taken against: a commit, or a tree."""
    start = store.commit(branch.start)
    if start and not branch.parents:
        return Work(start, start, branch.head)
    base_commit = (base_tip and store.shared(base_tip, branch.head)) or start or branch.head
    if not start:
        store.take_over(branch.task_id, [branch.start])
        start = changes.commit(store, branch.start, base_commit, f"The start of {branch.task_id}")
    return Work(base_commit, start, branch.head)
