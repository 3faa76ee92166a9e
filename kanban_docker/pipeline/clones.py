"""The clones and copies that runs work in."""

from pathlib import Path

from kanban_docker.board import branches, cards, claims, comments, links, runs, steps
from kanban_docker.board.branches import Branch
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Content
from kanban_docker.errors import Forbidden, KanbanError
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import code, flow, sync, upgrade
from kanban_docker.workspaces import copies, folders, layers, setup_cache
from kanban_docker.workspaces.git import changes, checkouts, clone
from kanban_docker.workspaces.git.repository import MergeConflict
from kanban_docker.workspaces.git.store import Change, Store, Work


class BrokenByTheWork(KanbanError):
    """A run cannot be given its workspace, because of what the card's worker did."""


def make_for_worker(board: Board, claim: Claim, spec: RunSpec) -> Work:
    """Give a worker its card's work on today's base. If nothing has moved, it gets the clone that the last run left."""
    upgrade.fetch_old_branches(board)
    branch = code.for_worker(board, claim.task_id, spec.repo, spec.base)
    if links.parents(board, claim.task_id):  # We must know which of them have landed, and what people have added.
        sync.base(board, branch.target)
    branch = code.take_in_edits(board, branches.find(board, claim.task_id) or branch)
    folder, on_host = Path(claim.workspace), not kind_of(claim.runtime).in_container
    is_intact = branch.clone_at and folder.is_dir() and clone.sources_of(folder).is_dir()
    # What a container has written to must never be used on the host.
    if is_intact and branch.clone_on_host != on_host:
        if branch.unsaved:
            raise Forbidden(
                f"{folder} has unsaved edits made on another kind of lane. Assign the card back, or remove it."
            )
        is_intact = False
    if not (is_intact and branch.unsaved):
        store = code.store_for(board, branch.repo)
        branch, work, conflicted = _bring_up_to_date(board, store, branch)
        if conflicted or not (
            is_intact and branch.clone_at == branch.head and clone.is_current(store, folder, branch.base)
        ):
            branch = branches.amend(board, branch, clone_at=None, unsaved=False)
            folders.make(board.paths, folder)
            clone.make(
                store,
                folder,
                work,
                branch.name,
                branch.base,
                conflicted=conflicted,
                on_host=on_host,
                takes_spare=not on_host,
            )
            if not on_host:
                checkouts.order_spare(store, branch.base, clone.sources_of(folder) / "index")
            if (record := clone.Record.read(folder)) and record.conflicted_tree:  # Its save will build on this.
                store.keep(branch.task_id, "conflicted", record.conflicted_tree)
            branch = branches.amend(board, branch, clone_at=branch.head, clone_on_host=on_host)
    return work_in(folder) or code.work_of(branch)


def mark_unsaved(board: Board, claim: Claim) -> Branch | None:
    """Note that a worker is about to write to its card's clone. Return the branch, if that is news."""
    branch = branches.find(board, claim.task_id)
    if not branch or branch.unsaved or claim.step or RunSpec.from_json(claim.spec).role == "orchestrator":
        return None
    return branches.amend(board, branch, unsaved=True)


def work_in(folder: Path) -> Work | None:
    """The work that a clone was made with, by our own record beside it."""
    record = clone.Record.read(folder)
    return record.work if record else None


def _bring_up_to_date(board: Board, store: Store, branch: Branch) -> tuple[Branch, Work, Change | None]:
    """Return the branch, the work to clone, and the change to leave in conflict on top of that, if any."""
    start, parents = code.todays_start(board, store, branch)
    work = code.work_of(branch)
    try:
        has_landed = flow.current(board, branch.task_id).stage == "landed"
        moved = start if has_landed else changes.update(store, work, start)
    except MergeConflict as conflict:
        if changes.can_merge(store, work, start):
            _tell(board, branch, f"{conflict}\n\nRun `git merge {branch.base}`, resolve that, and commit.")
            return branch, work, None
        _tell(
            board,
            branch,
            f"{conflict}\n\nThe workspace has the work on top of it, with conflict markers. Resolve them.",
        )
        return branches.amend(board, branch, parents=parents), start, work.change
    if (moved, parents) != (work, branch.parents):
        branch = code.record(board, store, branch, code.with_work(store, branch, moved)._replace(parents=parents))
    return branch, moved, None


def conflicts_left(board: Board, claim: Claim, branch: Branch) -> list[str]:
    """Say so if a worker's saved work conflicts with the base that it was given. What has landed since is no fault."""
    record = clone.Record.read(Path(claim.workspace))
    if not (record and record.work and branch.has_change) or record.lent_tip == branch.base_commit:
        return []
    work = code.work_of(branch)
    try:
        changes.apply(code.store_for(board, branch.repo), Change(work.base_commit, work.head), record.lent_tip)
    except MergeConflict as conflict:
        cure = f"Run `git merge {branch.base}`, resolve that, and commit."
        return [f"The work still conflicts with {branch.base} in {conflict}. {cure}"]
    return []


def _tell(board: Board, branch: Branch, conflict: str) -> None:
    text = f"The work conflicts with {branch.base} in: {conflict}"
    if text not in [comment.body for comment in comments.of_card(board, branch.task_id)[-1:]]:
        comments.add(board, branch.task_id, flow.BOARD, text)


def make_for_step(board: Board, claim: Claim, run: layers.Borrower | None = None) -> Work | None:
    """Make a throwaway copy of what a check or a reviewer is to judge. For a code card, return the work in it."""
    upgrade.fetch_old_branches(board)
    target, content = Path(claim.workspace), flow.current(board, claim.task_id).content
    if not (branch := branches.find(board, claim.task_id)):
        copies.copy(plain_folder(board, claim.task_id), target)
        claims.amend(board, claim.run_id, tree=content.tree)
        return None
    store = code.store_for(board, branch.repo)
    work = _work_for_step(board, store, branch, claim, content)
    on_host = not kind_of(claim.runtime).in_container
    clone.make(store, target, work, branch.name, branch.base, on_host=on_host, layered_for=None if on_host else run)
    claims.amend(board, claim.run_id, revision=work.head, tree=changes.tree_of(store, work.head))
    return work


def _work_for_step(board: Board, store: Store, branch: Branch, claim: Claim, content: Content) -> Work:
    tip = store.fetch(branch.base)
    if claim.step in ("base", "land"):
        step = steps.find(board, claim.task_id)
        revision = step.revision if step else tip
        parent = store.shared(tip, revision)
        if parent != revision and parent != store.commit(f"{revision}^"):  # The base was rewritten just now.
            revision = parent = tip
        return Work(parent or tip, parent or tip, revision)
    work = code.work_of(content)
    if store.contains(tip, work.base_commit):
        return work
    try:  # The work's own history would show what the base has lost.
        return changes.update(store, work, code.todays_start(board, store, branch)[0])
    except MergeConflict as conflict:
        raise BrokenByTheWork(
            f"{branch.base} has been rewritten, and the work conflicts with it in {conflict}"
        ) from None


def plain_folder(board: Board, task_id: str) -> Path:
    """Where a card without a branch was worked on, by our own record: anyone may have named the path on the card."""
    return Path(cards.last_workspace(board, task_id) or board.paths.workspaces / task_id)


def plain_content(board: Board, task_id: str) -> Content:
    """Name a plain folder's files as they now are. If it has none, each run's work counts as new."""
    folder = plain_folder(board, task_id)
    from_setup = setup_cache.copied(setup_cache.record_of(board.paths, folder))
    fingerprint = copies.fingerprint(folder, from_setup, if_empty=runs.last_of_worker(board, task_id))
    return Content(fingerprint, fingerprint)
