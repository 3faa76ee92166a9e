"""A code card's commits: where they start, how they follow the base, and the branch that shows them."""

from pathlib import Path
from typing import IO

from kanban_docker.board import branches, cards, submissions
from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Content
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.pipeline import parents, remote_bases
from kanban_docker.workspaces.git import changes, diffs
from kanban_docker.workspaces.git.repository import MergeConflict, branch_name
from kanban_docker.workspaces.git.store import Change, Store, Work


def store_for(board: Board, repo: str) -> Store:
    if not Path(repo).is_dir():
        raise Invalid(f"the repository {repo} is gone. Put it back, or archive its cards.")
    return Store(board.paths, Path(repo))


def work_of(source: Branch | Content) -> Work:
    head = source.head if isinstance(source, Branch) else source.revision
    if not (source.base_commit and source.start):
        raise Invalid("the card's commits have not been found in its repository. Put that back as it was.")
    return Work(source.base_commit, source.start, head)


def git_identity(lane: str) -> dict[str, str]:
    facts = {"NAME": lane or "worker", "EMAIL": f"{lane or 'worker'}@kanban-docker.invalid"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in facts.items()}


def write_diff(board: Board, branch: Branch, target: IO[bytes]) -> None:
    diffs.write_patch(Store(board.paths, Path(branch.repo)), work_of(branch).change, target)


def fetch_base(board: Board, branch: Branch) -> None:
    """Bring a card's base up to date, if that is a remote's branch."""
    if branch.base_is_remote:
        remote_bases.refresh(board, branch.task_id, store_for(board, branch.repo), branch.base)


def for_worker(board: Board, task_id: str, lane_repo: Path | None, lane_base: str | None) -> Branch:
    """The card's branch, made if it has none, with its base freshly fetched."""
    if not (branch := branches.find(board, task_id)):
        return begin(board, task_id, lane_repo, lane_base)
    branch = follow_base(board, branch, lane_repo, lane_base)
    fetch_base(board, branch)
    return branch


def begin(board: Board, task_id: str, lane_repo: Path | None, lane_base: str | None) -> Branch:
    """Give a card its branch, at today's base. What an existing branch holds becomes part of its work."""
    card, extras = cards.get(board, task_id), cards.extras(board, task_id)
    repo = Path(card.workspace_path or "").expanduser().resolve()
    store = store_for(board, str(repo))
    lane_base = lane_base if lane_repo in (None, repo) else None
    base = lane_base or extras.base or store.source.current_branch()
    if base.startswith("kanban/") and not lane_base:
        raise Invalid(f"its base would be '{base}', another card's branch. Check out your own, or set the lane's base.")
    name = branch_name(card.branch_name or f"kanban/{card.id}")
    if name == base:
        raise Invalid(f"its branch is its base, '{base}', which only `land` may move. Make the card with another.")
    is_remote = remote_bases.refresh(board, task_id, store, base)
    tip, existing = store.fetch(base), store.source.tip(name)
    if existing and name not in (f"kanban/{card.id}", extras.trusted_branch):
        raise Forbidden(f"the branch '{name}' exists, and was not named with `kanban-docker create`. Use a new one.")
    work = Work(tip, tip, tip)
    if existing:
        work = changes.settle(store, work._replace(head=store.fetch(name)), [tip])
    branch = Branch(
        card.id, str(repo), base, name, *work, tip=existing, has_edits=bool(existing), base_is_remote=is_remote
    )
    return branches.add(board, with_work(store, branch, work))


def follow_base(board: Board, branch: Branch, lane_repo: Path | None, lane_base: str | None) -> Branch:
    """Give a card whose base is gone, as after a renaming, its lane's base."""
    source = store_for(board, branch.repo).source
    if not lane_base or lane_base in (branch.base, branch.name) or lane_repo not in (None, source.root):
        return branch
    if source.tip(branch.base):
        return branch
    is_remote = remote_bases.refresh(board, branch.task_id, store_for(board, branch.repo), lane_base)
    source.require_tip(lane_base)
    with board.write():
        branch = branches.amend(board, branch, base=lane_base, base_is_remote=is_remote)
        branches.add_base(board, branch.target, None)
    return branch


def todays_start(board: Board, store: Store, branch: Branch) -> tuple[Work, dict[str, str]]:
    """Today's base plus the changes of the card's parents that it lacks, and those parents with their heads."""
    tip = store.fetch(branch.base)
    needed = [each for each in parents.with_changes(board, branch) if not _is_in_base(board, store, each.task_id, tip)]
    try:
        start = changes.begin(store, tip, [(parent.task_id, work_of(parent).change) for parent in needed])
    except MergeConflict as conflict:
        raise Invalid(
            f"its parents' commits conflict in {conflict}, with each other or with {branch.base}. Land them with "
            "`kanban-docker land`, which has their lane resolve that, then unblock this card."
        ) from conflict
    return start, {parent.task_id: parent.head for parent in needed}


def _is_in_base(board: Board, store: Store, task_id: str, base_tip: str) -> bool:
    """Whether a card has landed here. Its pull request may have been merged, and not pulled yet."""
    submission = submissions.latest(board, task_id)
    return bool(submission and submission.landed and store.contains(base_tip, submission.landed))


def with_work(store: Store, branch: Branch, work: Work) -> Branch:
    tree = changes.tree_of(store, work.head)
    has_change = work.head != work.start and tree != changes.tree_of(store, work.start)
    return branch._replace(**work._asdict(), tree=tree, has_change=has_change)


def with_edits(store: Store, branch: Branch, tip: str | None) -> Branch:
    """The branch as it is with a person's commits up to `tip`. Nothing is recorded."""
    if tip in (None, branch.tip):
        return branch
    if tip == branch.head:
        return branch._replace(tip=tip)
    tip = store.fetch(branch.name)
    work = work_of(branch)
    head = join(store, branch, work.head, Change(branch.tip or work.start, tip))
    work = changes.settle(store, work._replace(head=head), [store.fetch(branch.base)])
    return with_work(store, branch, work)._replace(tip=tip, has_edits=True)


def join(store: Store, branch: Branch, head: str, edits: Change) -> str:
    """Add a person's commits to what the card has done meanwhile."""
    try:
        return changes.join(store, head, edits)
    except MergeConflict as conflict:
        store.export(head, branch.tip or branch.start)
        raise Invalid(
            f"someone's commits on {branch.name} conflict with the card's own work in {conflict}. "
            f"Merge {head[:12]} into that branch, and try again."
        ) from conflict


def take_in_edits(board: Board, branch: Branch) -> Branch:
    """Record what a person has committed to the branch, and bring the branch up to date."""
    store = store_for(board, branch.repo)
    if (tip := store.source.tip(branch.name)) == branch.tip == branch.head:
        return branch
    return record(board, store, branch, with_edits(store, branch, tip)._replace(tip=tip))


def record(board: Board, store: Store, before: Branch, after: Branch) -> Branch:
    """Store a branch as it now is, and show it to the user. Raises Conflict if it has changed meanwhile."""
    keep(store, after)
    return publish(board, store, branches.replace(board, before, after))


def publish(board: Board, store: Store, branch: Branch) -> Branch:
    """Move the branch in the user's repository to its head, unless that would disturb them."""
    if branch.tip != branch.head and store.publish(branch.name, branch.head, branch.tip):
        return branches.amend(board, branch, tip=branch.head)
    return branch


def keep(store: Store, branch: Branch) -> None:
    """Hold the branch's commits in the store. Each round's are kept, since a later approval may rest on them."""
    for commit in {branch.start, branch.head} - {None}:
        store.keep(branch.task_id, commit[:12], commit)
