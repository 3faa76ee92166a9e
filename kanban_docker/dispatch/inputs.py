"""Gathers what a worker is given: its workspace, its files and its variables."""

import dataclasses
import os
from pathlib import Path, PurePosixPath

from kanban_docker.board import branches, cards, context, details, limits, receipts, snapshot, submissions
from kanban_docker.board.attachments import Attachment
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch import agents, network_settings, workdirs
from kanban_docker.dispatch.credentials import Credentials, proxy_variables
from kanban_docker.errors import KanbanError
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import clones, code, flow
from kanban_docker.runtimes.protocol import LOCK_VARIABLE, Launch, NotTheCardsFault, RunFolder, Runtime
from kanban_docker.runtimes.shared_folder import make_readable_folder, publish, publish_inside
from kanban_docker.workspaces import folders, layers, owner, untrusted
from kanban_docker.workspaces.git import clone, diffs
from kanban_docker.workspaces.git.store import Work


def missing_secrets(spec: RunSpec) -> str | None:
    missing = [name for name in spec.secrets if not os.environ.get(name)]
    if spec.agent and not any(os.environ.get(name, "").strip() for name in spec.key_names):
        missing.append(" or ".join(spec.key_names))
    if missing:
        return f"the dispatcher's environment has no {', '.join(missing)}. Export it and restart the dispatcher."
    if spec.agent and not ((access := agents.model_access(spec)).key.isascii() and access.key.isprintable()):
        return f"{access.variable} has a character that no key has, such as a curly quote. Fix it and restart `serve`."
    return None


def role_of(claim: Claim) -> str:
    if claim.step:
        return "reviewer" if claim.step == "review" else "check"
    return RunSpec.from_json(claim.spec).role


def prepare(board: Board, claim: Claim, spec: RunSpec, credentials: Credentials, runtime: Runtime) -> Launch:
    role, workspace = role_of(claim), Path(claim.workspace)
    if role != "check" and (problem := missing_secrets(spec)):
        raise NotTheCardsFault(problem)
    work = _make_workspace(board, claim, spec, runtime)
    spec = workdirs.for_run(board, claim, spec, work)
    launch = gather(board, claim.task_id, claim.lane, spec, workspace, claim.run_id)
    if role == "reviewer":
        _write_review_files(board, claim, launch, work)
    has_egress = spec.in_container and not spec.network
    has_egress &= bool(spec.agent or spec.allow_hosts is not None or receipts.grants(board, claim.task_id))
    variables = {
        **(proxy_variables(credentials.token(claim, "egress")) if has_egress else {}),
        **(network_settings.share_certificates(launch.folder) if has_egress or spec.network else {}),
        **launch.variables,
        **({"KANBAN_BASE": work.start} if work else {}),
        **{name: os.environ[name] for name in spec.secrets},
        "HERMES_KANBAN_RUN_ID": str(claim.run_id),
        LOCK_VARIABLE: claim.lock,
        "KANBAN_ROLE": role,
        # A check runs the worker's code, and has nothing to say but its exit status.
        **({} if role == "check" else {"KANBAN_TOKEN": credentials.token(claim)}),
    }
    launch = dataclasses.replace(
        launch,
        spec=spec.running(spec.check) if role == "check" else spec,
        variables=variables,
        read_only=role == "orchestrator",
        needs_relay=bool(has_egress or spec.agent or spec.services),
        lock=claim.lock,
    )
    return agents.add_agent(board, claim, launch, role) if spec.agent and role != "check" else launch


def _make_workspace(board: Board, claim: Claim, spec: RunSpec, runtime: Runtime) -> Work | None:
    """Make a code card's clone, or a step's copy. Return the work in it, if it is a clone."""
    if claim.step:
        run = layers.Borrower(RunFolder.of(board.paths, claim.run_id).root, runtime.can_mount)
        return clones.make_for_step(board, claim, run)
    if cards.get(board, claim.task_id).workspace_kind == "worktree":
        return clones.make_for_worker(board, claim, spec)
    return None


def gather(board: Board, task_id: str, name: str, spec: RunSpec, workspace: Path, run_id: int) -> Launch:
    """All that needs no trust: no secret and no token."""
    folders.make(board.paths, workspace)
    folder = RunFolder.of(board.paths, run_id)
    make_readable_folder(folder.inputs)
    owner.make_writable_folder(folder.outputs)

    with board.read():
        own, handoffs = details.read(board, task_id), details.handoffs(board, task_id)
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
        **spec.env,
        "HERMES_KANBAN_TASK": task_id,
        "HERMES_KANBAN_BOARD": board.paths.slug,
        "HERMES_PROFILE": name,
        **({"HERMES_TENANT": own.card.tenant} if own.card.tenant else {}),
        **({"HERMES_KANBAN_BRANCH": own.branch.name, "KANBAN_BASE": own.branch.start} if own.branch else {}),
    }
    borrowed = clone.borrowed(workspace) if own.branch else ()
    return Launch(run_id, own.card, spec, workspace, variables, folder, borrowed=borrowed)


def _write_review_files(board: Board, claim: Claim, launch: Launch, work: Work | None) -> None:
    check = submissions.last_check(board, claim.task_id, flow.current(board, claim.task_id).content.revision)
    publish(launch.folder.inputs / "check.log", (check.note or "").encode() if check else b"")
    publish(launch.folder.inputs / "diff", b"")
    if work and (branch := branches.find(board, claim.task_id)):
        with open(launch.folder.inputs / "diff", "wb") as diff:
            diffs.write_patch(code.store_for(board, branch.repo), work.change, diff)


def _copy_attachment(board: Board, folder: RunFolder, task_id: str, attachment: Attachment) -> None:
    """From the board's own folder only, whatever path the row names."""
    place = context.attachment_place(task_id, attachment)
    try:
        stored = PurePosixPath(task_id, place.name)
        content = untrusted.read_file(board.paths.attachments.resolve(), stored, limits.ATTACHMENT)
    except KanbanError:
        return  # A file that someone deleted must not stop the card for good.
    publish_inside(folder.inputs, place, content)
