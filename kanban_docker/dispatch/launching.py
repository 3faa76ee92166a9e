"""Gathers what a worker is given: its workspace, its files and its variables."""

import dataclasses
import os
from pathlib import Path, PurePosixPath

from kanban_docker.board import cards, context, deliveries, dossier, limits, snapshot, work
from kanban_docker.board.attachments import Attachment
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch.delivery import code
from kanban_docker.errors import KanbanError
from kanban_docker.lanes.model import Lane
from kanban_docker.runtimes.protocol import CannotStart, Launch, RunFolder
from kanban_docker.runtimes.shared_folder import make_readable_folder, publish
from kanban_docker.workspaces import folders, owner, untrusted
from kanban_docker.workspaces.git import clone


def missing_secrets(lane: Lane) -> str | None:
    if names := [name for name in lane.secrets if not os.environ.get(name)]:
        return f"the dispatcher's environment has no {', '.join(names)}. Export it and restart the dispatcher."
    return None


def role_of(claim: Claim) -> str:
    if claim.step:
        return "reviewer" if claim.step == "review" else "check"
    return Lane.model_validate_json(claim.terms).role


def prepare(board: Board, claim: Claim, lane: Lane, token: str) -> Launch:
    if problem := missing_secrets(lane):
        raise CannotStart(problem)
    role, workspace = role_of(claim), Path(claim.workspace)
    if claim.step:
        code.make_copy(board, claim)
    elif cards.get(board, claim.task_id).workspace_kind == "worktree":
        code.make_clone(board, claim, lane)
    launch = gather(board, claim.task_id, claim.lane, lane, workspace, claim.run_id)
    if role == "reviewer":
        _add_review_files(board, claim, launch.folder)
    variables = {
        **launch.variables,
        **{name: os.environ[name] for name in lane.secrets},
        "HERMES_KANBAN_RUN_ID": str(claim.run_id),
        "HERMES_KANBAN_CLAIM_LOCK": claim.lock,
        "KANBAN_ROLE": role,
        # A check runs the worker's code, and has nothing to say but its exit status.
        **({} if role == "check" else {"KANBAN_TOKEN": token}),
    }
    return dataclasses.replace(launch, variables=variables, read_only=role == "orchestrator")


def gather(board: Board, task_id: str, name: str, lane: Lane, workspace: Path, run_id: int) -> Launch:
    """All that needs no trust: no secret and no token."""
    folders.make(board.paths, workspace)
    folder = RunFolder.of(board.paths, run_id)
    make_readable_folder(folder.inputs)
    owner.make_writable_folder(folder.outputs)

    with board.read():
        own, handoffs = dossier.read(board, task_id), dossier.handoffs(board, task_id)
        excerpt = snapshot.excerpt(board, task_id)
    publish(folder.inputs / "context.md", context.render(own, handoffs).encode())
    publish(folder.inputs / "body", (own.card.body or "").encode())
    publish(folder.inputs / "kanban.db", excerpt)
    attached = {task_id: own.attachments, **{parent.card.id: parent.attachments for parent in handoffs}}
    for holder, attachments in attached.items():
        for attachment in attachments:
            _copy_attachment(board, folder, holder, attachment)

    variables = {
        **code.git_identity(name),
        **lane.env,
        "HERMES_KANBAN_TASK": task_id,
        "HERMES_KANBAN_BOARD": board.paths.slug,
        "HERMES_PROFILE": name,
        **({"HERMES_TENANT": own.card.tenant} if own.card.tenant else {}),
        **({"HERMES_KANBAN_BRANCH": own.work.branch, "KANBAN_BASE": own.work.since} if own.work else {}),
    }
    borrowed = clone.borrowed(workspace) if own.work else ()
    return Launch(run_id, own.card, lane, workspace, variables, folder, borrowed=borrowed)


def _add_review_files(board: Board, claim: Claim, folder: RunFolder) -> None:
    delivery, commits = deliveries.find(board, claim.task_id), work.find(board, claim.task_id)
    check = delivery and deliveries.standing(board, claim.task_id, delivery.revision).get("check")
    publish(folder.inputs / "check.log", ((check and check.note) or "").encode())
    publish(folder.inputs / "diff", b"")
    if commits:
        with open(folder.inputs / "diff", "wb") as diff:
            code.write_diff(commits, diff)


def _copy_attachment(board: Board, folder: RunFolder, task_id: str, attachment: Attachment) -> None:
    """From the board's own folder only, whatever path the row names."""
    place = context.attachment_place(task_id, attachment)
    try:
        stored = PurePosixPath(task_id, place.name)
        content = untrusted.read_file(board.paths.attachments.resolve(), stored, limits.ATTACHMENT)
    except KanbanError:
        return  # A file that someone deleted must not stop the card for good.
    for parent in reversed(place.parents):
        make_readable_folder(folder.inputs / parent)
    publish(folder.inputs / place, content)
