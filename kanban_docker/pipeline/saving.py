"""Brings a code card's work out of its clone after every run, however the run ended."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import kanban_docker.guest
from kanban_docker.board import cards, claims, events, work
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.errors import Invalid
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.pipeline import code
from kanban_docker.runtimes.protocol import Launch, Observer, RunFolder
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.runtimes.shared_folder import make_readable_folder, publish
from kanban_docker.workspaces import owner
from kanban_docker.workspaces.git import changes, clone, intake
from kanban_docker.workspaces.untrusted import remove_tree

_FILES_LISTED = 500
_SCRIPT = """
    in=${KANBAN_CONTEXT%/*}
    SKELETON="$in/skeleton" MESSAGE="$in/message" OUT="${KANBAN_RESULT%/*}" exec sh "$in/save.sh"
"""
# The worker's git config can name a filter that never ends.
_SAVER = RunSpec(command=["sh", "-c", _SCRIPT], max_runtime=600)


def save(board: Board, runtimes: Runtimes, claim: Claim) -> list[str]:
    """Safe to repeat. Return what makes the work unfit to deliver. Raises Invalid if it could not all be stored."""
    commits = work.find(board, claim.task_id)
    if claim.step or not commits or not commits.unsaved or not cards.find(board, claim.task_id):
        return []
    source = code.source_of(commits)
    packed = _pack(board, runtimes, claim, commits)
    saved = intake.take(source, claim.task_id, packed)
    nested = intake.left_behind(
        source, packed, changes.starting_point(source, commits.start, commits.base, saved), saved
    )
    tip = source.tip(commits.branch)
    unseen = [commits.head] * (commits.head != commits.clone_at) + [tip] * (tip not in (None, commits.branch_tip))
    head, state = saved, {"clone_at": saved, "unsaved": bool(nested)}
    try:
        for edits in filter(None, unseen):
            head = code.with_edits(commits, edits, head)
    except Invalid:  # On record as ours, with the branch still to be taken in.
        work.amend(board, commits, head=saved, branch_tip=commits.clone_at, **state)
        raise
    code.move_to(board, commits, head, branch_tip=tip, **state)
    with board.write():
        claims.amend(board, claim.run_id, revision=head)
        if head != commits.head:
            events.add(board, claim.task_id, "saved", {"commit": head, "branch": commits.branch}, claim.run_id)
    flaws = []
    if nested:
        places = ", ".join(nested[:20])
        flaws.append(f"A commit cannot carry edits inside a submodule or nested repository: {places}. Undo them.")
    if intake.strayed(packed):
        flaws.append(f"The workspace was left off {commits.branch}, with work that is not on it. Bring that back.")
    if not source.shared(commits.start, head):
        flaws.append(f"The work shares no history with {commits.base}. Put it on top of that.")
    return flaws


def describe(board: Board, commits: Work, masker: Masker) -> dict[str, Any]:
    """What the board itself can say about the work. Writes the diff to a file."""
    path = board.paths.diffs / commits.task_id / f"{commits.head[:12]}.diff"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=path.parent) as raw, open(path, "wb") as diff:
        code.write_diff(commits, raw)
        raw.seek(0)
        diff.writelines(masker.stream(iter(lambda: raw.read(2**20), b"")))
    files = changes.files(code.source_of(commits), commits.since, commits.head)
    more = [f"… and {len(files) - _FILES_LISTED} more"] if len(files) > _FILES_LISTED else []
    listed = masker.value(files[:_FILES_LISTED]) + more
    return {"commit": commits.head, "branch": commits.branch, "changed_files": listed, "diff_path": str(path)}


def _pack(board: Board, runtimes: Runtimes, claim: Claim, commits: Work) -> Path:
    """Run guest/save.sh where the worker ran, and return the folder with what it made."""
    card, workspace = cards.get(board, claim.task_id), Path(claim.workspace)
    folder = RunFolder(Path(tempfile.mkdtemp(prefix="save-", dir=_run_root(board, claim))))
    make_readable_folder(folder.inputs)
    owner.make_writable_folder(folder.outputs)
    shutil.copytree(clone.sources_of(workspace) / "skeleton", folder.inputs / "skeleton")
    subprocess.run(["chmod", "-R", "a+rX", folder.inputs], check=True)
    publish(folder.inputs / "save.sh", Path(kanban_docker.guest.__file__).with_name("save.sh").read_bytes())
    publish(
        folder.inputs / "message",
        f"{card.title_line}\n\nLeft uncommitted by run {claim.run_id} of {card.id}.\n".encode(),
    )
    known = [commits.clone_at or commits.head, commits.start, code.source_of(commits).tip(commits.base)]
    variables = {**code.git_identity(claim.lane), "BRANCH": commits.branch, "KNOWN": " ".join(filter(None, known))}
    if not commits.clone_on_host:
        borrowed = clone.borrowed(workspace)
        launch = Launch(claim.run_id, card, _SAVER, workspace, variables, folder, borrowed=borrowed, lock=claim.lock)
        status, output = runtimes.local_containers.run_helper(launch, Observer())
    else:  # This clone has only ever been written to by programs that run on the host anyway.
        places = {"KANBAN_CONTEXT": f"{folder.inputs}/", "KANBAN_RESULT": str(folder.result)}
        safe = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
        environment = {"PATH": os.environ.get("PATH", os.defpath), **variables, **places, **safe}
        try:
            done = subprocess.run(
                ["sh", "-c", _SCRIPT], cwd=workspace, env=environment, capture_output=True, timeout=_SAVER.max_runtime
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
