"""Brings a code card's work out of its clone after every run, however the run ended."""

import dataclasses
import logging
import os
import subprocess
import tempfile
from pathlib import Path, PurePosixPath

from kanban_docker.board import branches, cards, claims, events, transitions
from kanban_docker.board.branches import Branch
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.pipeline import code, commits, upgrade
from kanban_docker.runtimes.protocol import Launch, Observer, RunFolder
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.runtimes.shared_folder import make_readable_folder
from kanban_docker.workspaces import layers, owner, setup_cache
from kanban_docker.workspaces.git import changes, clone, intake, objects
from kanban_docker.workspaces.git.store import Change, Store, Work
from kanban_docker.workspaces.untrusted import remove_tree

log = logging.getLogger(__name__)
# The worker's git config can name a filter that never ends.
_SAVER = RunSpec(command=intake.COMMAND, max_runtime=600)


def save(board: Board, runtimes: Runtimes, claim: Claim, secrets: Masker) -> list[str]:
    """Store what a worker left in its clone, and return what makes it unfit to hand in.

    Safe to repeat. Raises Invalid if it could not be stored.
    """
    if claim.step or claim.stop_reason == "disk_full" or not cards.find(board, claim.task_id):
        return []
    upgrade.fetch_old_branches(board)
    if not (branch := branches.find(board, claim.task_id)) or not branch.unsaved:
        return []
    store, before = code.store_for(board, branch.repo), branch.head
    outputs = _pack(board, runtimes, store, claim, branch)
    saved = intake.take(store, claim.task_id, Path(claim.workspace), outputs, secrets, code.work_of(branch))
    _note_files_from_setup(board, store, Path(claim.workspace), saved.work.head)
    if saved.is_complete or saved.work.head != saved.work.start:
        branch = _record(board, store, branch, saved)
    # Otherwise nothing could be stored. A clone that began in conflict must not replace the work that it was made from.
    with board.write():
        claims.amend(board, claim.run_id, revision=branch.head)
        if branch.head != before:
            events.add(board, claim.task_id, "saved", {"commit": branch.head, "branch": branch.name}, claim.run_id)
            if not claim.current:  # The move that ended this run was about the work as it now is.
                transitions.mark_unheard(board, claim.task_id)
    if saved.is_complete:
        _take_back_dependencies(board, claim)
    return saved.problems


def _note_files_from_setup(board: Board, store: Store, folder: Path, head: str) -> None:
    """Have a clone made again if its worker committed files that it will lack without its large dependencies."""
    lent, record = setup_cache.given_to(board.paths, folder).lent, clone.Record.read(folder)
    if not (lent and record and record.work):
        return
    for name, edit in objects.diff(store, record.work.head, head).items():
        path = PurePosixPath(name)
        # A folder that was moved out of a layer has left its files there.
        if edit.new and (any(map(path.is_relative_to, lent)) or not layers.showing([folder], path)):
            record._replace(is_at_saved=False).write(folder)
            return


def _take_back_dependencies(board: Board, claim: Claim) -> None:
    try:
        setup_cache.take_back(board.paths, Path(claim.workspace), _run_root(board, claim))
    except OSError as error:  # The work is saved, and they go with the clone.
        log.warning("cannot remove the dependencies of %s: %s", claim.task_id, error)


def _record(board: Board, store: Store, branch: Branch, saved: intake.Saved) -> Branch:
    """Make the saved commits the branch's head, together with what people have committed to it meanwhile."""
    tips = store.source.tips([branch.base, branch.name])
    base_tips = [*([store.fetch(branch.base)] if branch.base in tips else []), saved.lent_tip]
    head, tip = saved.work.head, tips.get(branch.name)
    state = branch._replace(clone_at=head, unsaved=not saved.is_complete)

    def with_head(commit: str) -> Branch:
        return code.with_work(store, state, _settle(store, saved.work._replace(head=commit), base_tips))

    try:
        if branch.clone_at not in (None, branch.head):  # Taken in after an earlier, incomplete save
            head = code.join(store, branch, head, Change(branch.clone_at, branch.head))
        if tip not in (None, branch.tip, branch.head, head):
            head = code.join(store, branch, head, Change(branch.tip or branch.start, store.fetch(branch.name)))
            state = state._replace(has_edits=True)
    except Invalid:  # The work is on record, and the person's commits are still to be taken in.
        unjoined = with_head(saved.work.head)
        code.keep(store, unjoined)
        branches.replace(board, branch, unjoined)
        raise
    return code.record(board, store, branch, with_head(head)._replace(tip=tip))


def _settle(store: Store, work: Work, base_tips: list[str]) -> Work:
    try:
        return changes.settle(store, work, base_tips)
    except Invalid:  # It shares no history with its base, which the save has told its worker.
        return work


def _pack(board: Board, runtimes: Runtimes, store: Store, claim: Claim, branch: Branch) -> Path:
    """Run guest/save.sh where the worker ran, and return the folder with what it made."""
    card, workspace = cards.get(board, claim.task_id), Path(claim.workspace)
    folder = RunFolder(Path(tempfile.mkdtemp(prefix="save-", dir=_run_root(board, claim))))
    make_readable_folder(folder.inputs)
    owner.make_writable_folder(folder.outputs)
    message = f"{commits.title(board, card.id)}\n\nLeft uncommitted by run {claim.run_id} of {card.id}.\n"
    variables = {
        **code.git_identity(claim.lane),
        **intake.prepare(store, workspace, folder.inputs, branch.name, message),
    }
    if not branch.clone_on_host:
        borrowed = clone.borrowed(workspace)
        launch = Launch(claim.run_id, card, _SAVER, workspace, variables, folder, borrowed=borrowed, lock=claim.lock)
        # It must see the workspace just as the worker did.
        launch = dataclasses.replace(launch, layers=layers.Layers.of(_run_root(board, claim)))
        status, output = runtimes.local_containers.run_helper(launch, Observer())
    else:  # This clone has only ever been written to by programs that run on the host anyway.
        places = {"KANBAN_CONTEXT": f"{folder.inputs}/", "KANBAN_RESULT": str(folder.result)}
        safe = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
        environment = {"PATH": os.environ.get("PATH", os.defpath), **variables, **places, **safe}
        try:
            done = subprocess.run(
                intake.COMMAND, cwd=workspace, env=environment, capture_output=True, timeout=_SAVER.max_runtime
            )
            status, output = done.returncode, done.stderr.decode(errors="replace")
        except subprocess.TimeoutExpired:
            status, output = None, ""
    if status != 0:
        remove_tree(folder.root)
        raise Invalid(f"saving {'took too long' if status is None else 'failed'}: {output[-2000:]}")
    return folder.outputs


def _run_root(board: Board, claim: Claim) -> Path:
    root = RunFolder.of(board.paths, claim.run_id).root
    root.mkdir(parents=True, exist_ok=True)
    return root
