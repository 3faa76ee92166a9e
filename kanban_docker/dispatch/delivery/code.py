"""A code card's commits: where they start, the clones made of them, and the branch that shows them."""

from contextlib import suppress
from pathlib import Path
from typing import IO

from kanban_docker.board import cards, deliveries, work
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.lanes.model import Lane
from kanban_docker.workspaces import copies, folders
from kanban_docker.workspaces.git import changes, clone
from kanban_docker.workspaces.git.repository import GitError, MergeConflict, Repository, branch_name


def source_of(commits: Work) -> Repository:
    if not Path(commits.repo).is_dir():
        raise Invalid(f"the repository {commits.repo} is gone. Put it back, or archive {commits.task_id}.")
    return Repository(Path(commits.repo))


def git_identity(lane: str) -> dict[str, str]:
    facts = {"NAME": lane or "worker", "EMAIL": f"{lane or 'worker'}@kanban-docker.invalid"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in facts.items()}


def clone_state(head: str, claim: Claim) -> str:
    """A clone that a container has written to must never be used on the host, nor the other way round."""
    return f"{head} {'container' if claim.runtime == 'docker' else 'host'}"


def current(board: Board, task_id: str) -> Work | None:
    """The card's work, including whatever a person has since committed to its branch."""
    if not (commits := work.find(board, task_id)) or commits.landed:
        return commits
    source = source_of(commits)
    if (tip := source.tip(commits.branch)) is None or tip == commits.branch_tip == commits.head:
        return commits
    # The branch lags behind our head if it was checked out when the work was saved.
    head = tip if commits.branch_tip == commits.head else commits.head
    if tip != commits.branch_tip:
        head = with_edits(commits, tip, head)
    return move_to(board, commits, head, branch_tip=tip)


def with_edits(commits: Work, tip: str, head: str) -> str:
    """Join what a person has committed on the card's branch with what the card has done meanwhile."""
    try:
        return source_of(commits).merge(tip, head, f"Merge the work of {commits.task_id}")
    except MergeConflict as conflict:
        raise Invalid(
            f"someone's commits on {commits.branch} conflict with the card's own work in {conflict}. "
            f"Merge {head[:12]} into that branch, and try again."
        ) from conflict


def require(board: Board, task_id: str) -> Work:
    if commits := current(board, task_id):
        return commits
    raise Invalid(
        f"{task_id} has no commits: it is not a code card, or has not run. See `kanban-docker show {task_id}`."
    )


def move_to(board: Board, commits: Work, head: str, **columns: object) -> Work:
    """Record a new head, and show it on the branch unless that would disturb a checkout."""
    source = source_of(commits)
    source.keep(commits.task_id, "work", head)
    with suppress(GitError):  # Git refuses to move a branch that is checked out.
        if source.tip(commits.branch) != head:
            source.git("branch", "--force", "--no-track", commits.branch, head)
        columns["branch_tip"] = head
    since = changes.starting_point(source, commits.start, commits.base, head)
    landed = commits.landed if head == commits.head else None
    return work.amend(board, commits, head=head, since=since, landed=landed, **columns)


def make_clone(board: Board, claim: Claim, lane: Lane) -> None:
    """Give the card's worker its clone. A retry gets the one that the last run left."""
    commits = current(board, claim.task_id) or _begin(board, cards.get(board, claim.task_id), lane)
    folder, wanted = Path(claim.workspace), clone_state(commits.head, claim)
    is_intact = folder.is_dir() and clone.sources_of(folder).is_dir()
    if commits.unsaved and is_intact and (commits.clone or "").split()[1:] != wanted.split()[1:]:
        raise Forbidden(f"{folder} has unsaved edits made on another kind of lane. Assign the card back, or remove it.")
    if not is_intact or not (commits.unsaved or commits.clone == wanted):
        commits = work.amend(board, commits, clone=None, unsaved=False)
        folders.make(board.paths, folder)
        clone.make(source_of(commits), folder, commits.head, commits.branch, commits.base)
    work.amend(board, commits, clone=wanted, unsaved=commits.unsaved or lane.role != "orchestrator")


def make_copy(board: Board, claim: Claim) -> None:
    """Give a check or a reviewer a throwaway copy of exactly what it is to judge."""
    target = Path(claim.workspace)
    if commits := work.find(board, claim.task_id):
        clone.make(source_of(commits), target, commit_for(board, claim, commits), commits.branch, commits.base)
    else:
        copies.copy(plain_folder(board, cards.get(board, claim.task_id)), target)


def commit_for(board: Board, claim: Claim, commits: Work) -> str:
    """The commit that a run starts from."""
    delivery = deliveries.find(board, claim.task_id) if claim.step else None
    return (claim.step == "land" and commits.candidate) or (delivery.revision if delivery else commits.head)


def plain_folder(board: Board, card: Card) -> Path:
    """By our own record of where the card was worked on, since anyone may have named the path on the card."""
    return Path(cards.last_workspace(board, card.id) or board.paths.workspaces / card.id)


def revision(board: Board, card: Card) -> str:
    """Names the work as it now is."""
    commits = current(board, card.id)
    return commits.head if commits else copies.fingerprint(plain_folder(board, card))


def write_diff(commits: Work, target: IO[bytes], *, stat: bool = False) -> None:
    changes.write_patch(source_of(commits), commits.since, commits.head, target, stat=stat)


def _begin(board: Board, card: Card, lane: Lane) -> Work:
    source = Repository(Path(card.workspace_path or "").expanduser().resolve())
    own_base = lane.base if lane.repo in (None, source.root) else None
    base, branch = own_base or source.current_branch(), branch_name(card.branch_name or f"kanban/{card.id}")
    base_tip, existing = source.require_tip(base), source.tip(branch)
    if branch == base:
        raise Invalid(f"its branch is its base, '{base}', which only `land` may move. Make the card with another.")
    if existing and branch not in (f"kanban/{card.id}", cards.extras(board, card.id).trusted_branch):
        raise Forbidden(f"the branch '{branch}' exists, and was not named with `kanban-docker create`. Use a new one.")
    start = _starting_commit(board, card, source, base_tip)
    head = start
    if existing:  # What is on it already is reviewed with the rest.
        start = source.git("merge-base", start, existing)
        head = _merged(source, [existing, head] if head != base_tip else [existing], card)
    source.keep(card.id, "start", start)
    commits = work.begin(board, Work(card.id, str(source.root), base, branch, start, start, head, existing))
    return move_to(board, commits, head)


def _starting_commit(board: Board, card: Card, source: Repository, base_tip: str) -> str:
    heads = []
    for parent in work.of_parents(board, card.id):
        delivery = deliveries.find(board, parent.task_id)
        is_wanted = cards.get(board, parent.task_id).status == "done" or (delivery and delivery.accepted)
        if is_wanted and source_of(parent).common_dir == source.common_dir:
            is_on_base = source.contains(base_tip, parent.landed or parent.head)
            heads.append(base_tip if is_on_base else parent.head)
    return _merged(source, heads or [base_tip], card)


def _merged(source: Repository, heads: list[str], card: Card) -> str:
    merged = heads[0]
    try:
        for head in heads[1:]:
            merged = source.merge(merged, head, f"Merge the parents of {card.id}")
    except MergeConflict as conflict:
        raise Invalid(
            f"its parents' commits conflict in {conflict}. Land them with `kanban-docker land`, which has their "
            "lane resolve that, then unblock this card."
        ) from conflict
    return merged
