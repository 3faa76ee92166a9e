"""Gathers what a worker is given: its workspace, its files and its variables."""

import os
from pathlib import Path, PurePosixPath

from kanban_docker.board import context, dossier, limits, snapshot
from kanban_docker.board.attachments import Attachment
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.errors import KanbanError
from kanban_docker.lanes.model import Lane
from kanban_docker.runtimes.protocol import CannotStart, Launch, RunFolder
from kanban_docker.runtimes.shared_folder import make_readable_folder, publish
from kanban_docker.workspaces import folders, owner, untrusted


def missing_secrets(lane: Lane) -> str | None:
    if names := [name for name in lane.secrets if not os.environ.get(name)]:
        return f"the dispatcher's environment has no {', '.join(names)}. Export it and restart the dispatcher."
    return None


def prepare(board: Board, claim: Claim, lane: Lane, token: str) -> Launch:
    if problem := missing_secrets(lane):
        raise CannotStart(problem)
    of_this_run = {
        **{name: os.environ[name] for name in lane.secrets},
        "HERMES_KANBAN_RUN_ID": str(claim.run_id),
        "HERMES_KANBAN_CLAIM_LOCK": claim.lock,
        "HERMES_PROFILE": claim.lane,
        "KANBAN_TOKEN": token,
    }
    return gather(board, claim.task_id, lane, Path(claim.workspace), claim.run_id, of_this_run)


def gather(board: Board, task_id: str, lane: Lane, workspace: Path, run_id: int, extra: dict[str, str]) -> Launch:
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
        **lane.env,
        "HERMES_KANBAN_TASK": task_id,
        "HERMES_KANBAN_BOARD": board.paths.slug,
        **({"HERMES_TENANT": own.card.tenant} if own.card.tenant else {}),
        **extra,
    }
    return Launch(run_id, own.card, lane, workspace, variables, read_only=lane.role == "orchestrator")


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
