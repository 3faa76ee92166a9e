"""Making cards, adding to them and editing them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from kanban_docker.board import attachments, cards, comments, creation, lifecycle, links, submissions
from kanban_docker.board.attachments import Attachment
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.operations.actors import Actor
from kanban_docker.units import parse_duration
from kanban_docker.workspaces import folders
lazy from kanban_docker.pipeline import flow, stages  # Most cards are made without it.
lazy from kanban_docker.workspaces.git.repository import branch_name


class CardRequest(NamedTuple):
    """A new card, as people write it."""

    title: str
    body: str | None = None
    assignee: str | None = None
    parents: Sequence[str] = ()  # Ids, or the start of each
    stack: bool = False  # Start on the parents' work once only a person's review of it is left.
    priority: int = 0
    tenant: str | None = None
    idempotency_key: str | None = None
    max_runtime: str | float | None = None
    max_retries: int | None = None
    skills: Sequence[str] = ()
    workspace: str | None = None
    branch: str | None = None
    blocked: bool = False


class CardEdit(NamedTuple):
    """Changes to a card. None leaves a field as it is."""

    title: str | None = None
    body: str | None = None
    priority: int | None = None
    max_runtime: str | None = None  # "none" takes a limit away.
    max_retries: int | None = None
    result: str | None = None
    summary: str | None = None
    metadata: dict[str, Any] | None = None


def create(board: Board, actor: Actor, request: CardRequest) -> Card:
    """Make a card, or return the live one that has its idempotency key."""
    if request.stack and not request.parents:
        raise Invalid("a stacked card needs a parent to start on. Name one, as with --parent ID.")
    kind, path, branch = _workspace(board, actor, request)
    new = creation.NewCard(
        title=request.title,
        body=request.body,
        assignee=request.assignee,
        parents=[cards.resolve(board, typed) for typed in request.parents],
        priority=request.priority,
        tenant=request.tenant,
        idempotency_key=request.idempotency_key,
        max_runtime=None if request.max_runtime is None else parse_duration(request.max_runtime),
        max_retries=request.max_retries,
        skills=request.skills,
        workspace_kind=kind,
        workspace_path=path,
        branch=branch,
        base=folders.base_branch(kind, path),
        created_by=actor.name,
        blocked=request.blocked,
    )
    with board.write():
        if existing := creation.with_key(board, request.idempotency_key):
            return existing
        card = creation.create(board, new)
        for parent_id in new.parents if request.stack else ():
            _stack(board, parent_id, card.id)
        return cards.get(board, card.id)


def differences(board: Board, card: Card, request: CardRequest) -> list[str]:
    """What a request asks for that the card lacks, as when its idempotency key found a card made from other words."""
    limit = None if request.max_runtime is None else math.ceil(parse_duration(request.max_runtime))
    parents = {cards.resolve(board, typed) for typed in request.parents}
    is_same = {
        "title": card.title == request.title.strip(),
        "body": (card.body or "") == (request.body or ""),
        "assignee": card.assignee == cards.assignee_name(request.assignee),
        "parents": parents == set(links.parents(board, card.id)),
        "priority": card.priority == request.priority,
        "tenant": (card.tenant or "") == (request.tenant or "").strip(),
        "time limit": card.max_runtime_seconds == limit,
    }
    return [name for name, same in is_same.items() if not same]


def _workspace(board: Board, actor: Actor, request: CardRequest) -> tuple[str | None, str | None, str | None]:
    """The kind, path and branch that a request asks for."""
    if not actor.may_name_paths and (request.workspace or request.branch):
        raise Forbidden(
            "only `kanban-docker create` can name a host path or a branch. Leave the workspace to the lane."
        )
    kind, path = folders.parse_choice(request.workspace, board.paths)
    if request.branch is None:
        return kind, path, None
    if kind not in (None, "worktree"):
        raise Invalid("--branch is for code cards. Add --workspace worktree, or leave it out.")
    return "worktree", path, branch_name(request.branch)


def _stack(board: Board, parent_id: str, child_id: str) -> None:
    links.stack(board, parent_id, child_id)
    flow.catch_up(board, parent_id)
    parent = submissions.latest(board, parent_id)
    if parent and stages.can_be_stacked_on(parent) and not parent.is_accepted:
        links.release_stacked(board, parent_id)


def edit(board: Board, actor: Actor, task_id: str, changes: CardEdit) -> Card:
    """Change a card's text, priority or limits, or the handoff of a done card. A run that has started is not told."""
    actor.require_not_worker_of(task_id, "edit")
    given = {name: value for name, value in changes._asdict().items() if value is not None}
    if not given:
        raise Invalid("there is nothing to change. Give a field, as in --title TEXT.")
    if changes.max_runtime is not None:
        given["max_runtime"] = None if changes.max_runtime.lower() == "none" else parse_duration(changes.max_runtime)
    handoff = {name: given.pop(name) for name in ("result", "summary", "metadata") if name in given}
    with board.write():
        if given:
            creation.edit(board, task_id, actor.name, given)
        if handoff:
            lifecycle.edit_handoff(board, task_id, actor.name, **handoff)
        summary, submission = changes.summary or changes.result, submissions.latest(board, task_id)
        if summary and submission and submission.is_open:  # It becomes the text of the commit.
            submissions.store(board, submission._replace(summary=summary))
        return cards.get(board, task_id)


def link(board: Board, actor: Actor, parent_id: str, child_id: str) -> None:
    links.link(board, parent_id, child_id)


def unlink(board: Board, actor: Actor, parent_id: str, child_id: str) -> None:
    links.unlink(board, parent_id, child_id)


def comment(board: Board, actor: Actor, task_id: str, text: str) -> None:
    comments.add(board, task_id, actor.name, text, actor.run_on(task_id))


def attach(
    board: Board, actor: Actor, task_id: str, name: str, content: bytes, content_type: str | None = None
) -> Attachment:
    return attachments.add(board, task_id, name, content, actor.name, content_type)
