"""A code card's commits: where they start, and the branch that shows them."""

import json
from pathlib import Path
from typing import IO

from kanban_docker.board import cards, claims, deliveries, runs, work
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.workspaces import copies, setup_cache
from kanban_docker.workspaces.git import changes
from kanban_docker.workspaces.git.repository import GitError, MergeConflict, Repository, branch_name


def source_of(commits: Work) -> Repository:
    if not Path(commits.repo).is_dir():
        raise Invalid(f"the repository {commits.repo} is gone. Put it back, or archive {commits.task_id}.")
    return Repository(Path(commits.repo))


def git_identity(lane: str) -> dict[str, str]:
    facts = {"NAME": lane or "worker", "EMAIL": f"{lane or 'worker'}@kanban-docker.invalid"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in facts.items()}


def current(board: Board, task_id: str) -> Work | None:
    """The card's work, with whatever a person has committed to its branch. Under a worker, that waits for its save."""
    commits, claim = work.find(board, task_id), claims.active_on(board, task_id)
    return commits if not commits or commits.landed or claim else take_in_edits(board, commits)


def take_in_edits(board: Board, commits: Work) -> Work:
    if (tip := source_of(commits).tip(commits.branch)) is None or tip == commits.branch_tip == commits.head:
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


def follow_base(board: Board, commits: Work, spec: RunSpec | None) -> Work:
    """A card whose base is gone, as after a renaming, takes its lane's."""
    source = source_of(commits)
    if spec and spec.base and spec.repo in (None, source.root) and not source.tip(commits.base):
        source.require_tip(spec.base)
        return work.amend(board, commits, base=spec.base) if spec.base != commits.branch else commits
    return commits


def require(board: Board, task_id: str) -> Work:
    if commits := current(board, task_id):
        return commits
    raise Invalid(
        f"{task_id} has no commits: it is not a code card, or has not run. See `kanban-docker why {task_id}`."
    )


def move_to(board: Board, commits: Work, head: str, **columns: object) -> Work:
    """Record a new head, and show it on the branch unless that would disturb a checkout."""
    source = source_of(commits)
    source.keep(commits.task_id, "work", head)
    if _show_on_branch(source, commits.branch, head):
        columns["branch_tip"] = head
    since = changes.starting_point(source, commits.start, commits.base, head)
    source.keep(commits.task_id, "since", since)
    landed = commits.landed if head == commits.head else None
    return work.amend(board, commits, head=head, since=since, landed=landed, **columns)


def _show_on_branch(source: Repository, branch: str, head: str) -> bool:
    try:
        if source.tip(branch) != head:
            source.git("branch", "--force", "--no-track", branch, head)
    except GitError as error:
        if source.tip(branch):  # Git refuses to move a branch that is checked out, or being rebased.
            return False
        raise Invalid(f"cannot make the branch {branch}: {error}. Rename the branch that is in its way.") from error
    return True


def plain_folder(board: Board, card: Card) -> Path:
    """By our own record of where the card was worked on, since anyone may have named the path on the card."""
    return Path(cards.last_workspace(board, card.id) or board.paths.workspaces / card.id)


def revision(board: Board, card: Card) -> str:
    """Names the work as it now is. With no file of its own to show that it is unchanged, each run's work is new."""
    if commits := current(board, card.id):
        return commits.head
    folder = plain_folder(board, card)
    from_setup = setup_cache.copied(setup_cache.record_of(board.paths, folder))
    return copies.fingerprint(folder, from_setup, if_empty=runs.last_of_worker(board, card.id))


def write_diff(commits: Work, target: IO[bytes], *, form: changes.Form = "patch") -> None:
    changes.write_patch(source_of(commits), commits.since, commits.head, target, form=form)


def begin(board: Board, task_id: str, spec: RunSpec) -> Work:
    card, extras = cards.get(board, task_id), cards.extras(board, task_id)
    source = Repository(Path(card.workspace_path or "").expanduser().resolve())
    lanes_base = spec.base if spec.repo in (None, source.root) else None
    base = lanes_base or extras.base or source.current_branch()
    if base.startswith("kanban/") and not lanes_base:
        raise Invalid(f"its base would be '{base}', another card's branch. Check out your own, or set the lane's base.")
    branch = branch_name(card.branch_name or f"kanban/{card.id}")
    base_tip, existing = source.require_tip(base), source.tip(branch)
    if branch == base:
        raise Invalid(f"its branch is its base, '{base}', which only `land` may move. Make the card with another.")
    if existing and branch not in (f"kanban/{card.id}", extras.trusted_branch):
        raise Forbidden(f"the branch '{branch}' exists, and was not named with `kanban-docker create`. Use a new one.")
    heads, inherited = _from_parents(board, card, source, base_tip)
    head = start = _merged(source, heads or [base_tip], card)
    if existing:  # What is on it already is reviewed with the rest.
        start = source.git("merge-base", start, existing) if head == base_tip else start
        head = existing if head == base_tip else _merged(source, [existing, head], card)
    source.keep(card.id, "start", start)
    first = Work(card.id, str(source.root), base, branch, start, start, head, existing, json.dumps(inherited))
    return move_to(board, work.begin(board, first), head)


def _from_parents(board: Board, card: Card, source: Repository, base_tip: str) -> tuple[list[str], dict[str, str]]:
    """The commits to start from, and whose unlanded work they hold, however far back."""
    heads: list[str] = []
    inherited: dict[str, str] = {}
    for parent in work.of_parents(board, card.id):
        delivery = deliveries.find(board, parent.task_id)
        is_wanted = cards.get(board, parent.task_id).status == "done" or (delivery and delivery.accepted)
        if not (is_wanted and source.kept(parent.task_id)):  # With no refs here, it worked on another repository.
            continue
        adds_nothing = parent.head == parent.start and not json.loads(parent.inherited)
        if adds_nothing or source.contains(base_tip, parent.landed or parent.head):
            heads.append(base_tip)
            continue
        heads.append(parent.head)
        inherited |= json.loads(parent.inherited)
        if parent.head != parent.start:
            inherited[parent.head] = parent.task_id
    return heads, inherited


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
