"""Verbs that add to the board."""

import os
import sys
from typing import Annotated, Literal

import typer

from kanban_docker.board import attachments, cards, comments, creation, limits, links, wakeup
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, Assignee, Author, CardId, ChildId, ParentId, Tenant
from kanban_docker.errors import Invalid
from kanban_docker.operations.explain import assignee_problem
from kanban_docker.units import parse_duration
from kanban_docker.workspaces import folders


def create(
    ctx: typer.Context,
    title: Annotated[str, typer.Argument(help="One line that names the work.")],
    body: Annotated[str | None, typer.Option(help="The task in full.")] = None,
    body_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read the body from a file, or - for stdin.")
    ] = None,
    assignee: Assignee = None,
    parent: Annotated[list[str] | None, typer.Option(metavar="ID", help="A card to wait for. Repeatable.")] = None,
    workspace: Annotated[
        str | None,
        typer.Option(
            help="scratch, dir:PATH, or worktree[:REPO] for a private clone. Else the lane's repo, or scratch."
        ),
    ] = None,
    branch: Annotated[str | None, typer.Option(help="Where a code card's commits go. Else kanban/ID.")] = None,
    tenant: Tenant = None,
    priority: Annotated[int, typer.Option(help="Higher goes first.")] = 0,
    idempotency_key: Annotated[
        str | None, typer.Option(help="If a live card has this key, print that one instead.")
    ] = None,
    max_runtime: Annotated[str | None, typer.Option(help="Time limit of each run, such as 90s or 2h.")] = None,
    max_retries: Annotated[int | None, typer.Option(help="Failures in a row that block this card.")] = None,
    created_by: Annotated[str, typer.Option(help="The name to record as its author.")] = "user",
    skill: Annotated[list[str] | None, typer.Option(help="A skill for a Hermes worker. Repeatable.")] = None,
    initial_status: Annotated[
        Literal["running", "blocked"], typer.Option(help="With blocked, it waits for `unblock`.")
    ] = "running",
    as_json: AsJson = False,
) -> None:
    """Make a card. In a pipe, only its id is printed."""
    if body_file is not None:
        if body is not None:
            raise Invalid("--body and --body-file are both given. Keep one.")
        if not (body := _read_text(body_file)).strip():
            output.warn(f"'{body_file}' is empty, so the card has only its title.")
    board = common.open_board(ctx, make_home=True)
    kind, path = folders.parse_choice(workspace, board.paths)
    if branch is not None:
        from kanban_docker.workspaces.git.repository import branch_name

        if kind not in (None, "worktree"):
            raise Invalid("--branch is for code cards. Add --workspace worktree, or leave it out.")
        kind, branch = "worktree", branch_name(branch)
    new = creation.NewCard(
        title=title,
        body=body,
        assignee=assignee,
        parents=[cards.resolve(board, typed) for typed in parent or ()],
        priority=priority,
        tenant=tenant,
        idempotency_key=idempotency_key,
        max_runtime=None if max_runtime is None else parse_duration(max_runtime),
        max_retries=max_retries,
        skills=skill or (),
        workspace_kind=kind,
        workspace_path=path,
        branch=branch,
        base=folders.base_branch(kind, path),
        created_by=created_by,
        blocked=initial_status == "blocked",
    )
    card = creation.create(board, new)
    if as_json:
        output.as_json(card.to_json())
    else:
        output.say(f"Created {card.id} ({card.status})" if sys.stdout.isatty() else card.id)
    if not warn_of_unknown_lane(board, card) and not as_json:
        if not card.assignee:
            output.hint(f"No lane will take it until: kanban-docker assign {card.id} LANE")
        elif not wakeup.is_served(board.paths):
            output.hint("No dispatcher is running. To start one: kanban-docker serve")


def warn_of_unknown_lane(board: Board, card: Card) -> bool:
    problem = assignee_problem(board, card) if card.assignee else None
    if problem and problem.code != "hermes_profile":
        output.warn(f"{problem.cause} The card waits until that is mended: {problem.cure}")
    return problem is not None


def _read_text(path: str) -> str:
    try:
        return common.read_file(path, limits.BODY).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise Invalid(f"'{path}' is not UTF-8 text. Save it as UTF-8, or use `attach`.") from error


def link(ctx: typer.Context, parent_id: ParentId, child_id: ChildId) -> None:
    """Make one card wait for another."""
    board, parent = common.open_card(ctx, parent_id)
    links.link(board, parent, child := cards.resolve(board, child_id))
    output.say(f"{child} waits for {parent}")


def unlink(ctx: typer.Context, parent_id: ParentId, child_id: ChildId) -> None:
    """Stop one card waiting for another."""
    board, parent = common.open_card(ctx, parent_id)
    links.unlink(board, parent, child := cards.resolve(board, child_id))
    output.say(f"{child} no longer waits for {parent}")


def comment(
    ctx: typer.Context,
    task_id: CardId,
    text: Annotated[list[str], typer.Argument(help="What to say.")],
    author: Author = None,
    max_len: Annotated[int | None, typer.Option(min=1, help="Cut the comment to this many characters.")] = None,
) -> None:
    """Add to a card's thread. Its next run reads the thread."""
    board, task_id = common.open_card(ctx, task_id)
    body = " ".join(text).strip()
    if max_len and len(body) > max_len:
        body = f"{body[: max_len - 1]}…"
    comments.add(board, task_id, common.author(author), body)
    output.say(f"Comment added to {task_id}")


def attach(
    ctx: typer.Context,
    task_id: CardId,
    path: Annotated[str, typer.Argument(help="The file, or - for stdin.")],
    content_type: Annotated[str | None, typer.Option(help="Else guessed from the name.")] = None,
    name: Annotated[str | None, typer.Option(help="Else the file's own.")] = None,
    author: Author = None,
) -> None:
    """Keep a copy of a file on a card, for its workers and its children's."""
    board, task_id = common.open_card(ctx, task_id)
    content = common.read_file(path, limits.ATTACHMENT)
    stored = attachments.add(
        board, task_id, name or os.path.basename(path), content, common.author(author), content_type
    )
    output.say(f"Attached {stored.filename} to {task_id}")
