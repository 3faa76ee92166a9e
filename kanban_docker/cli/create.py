"""`create`, `edit`, and the other verbs that add to the board."""

import os
import sys
from typing import Annotated, Literal

import typer

from kanban_docker.board import cards, limits, wakeup
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, Assignee, Author, CardId, ChildId, ParentId, Tenant
from kanban_docker.errors import Invalid
from kanban_docker.operations import cards as card_operations
from kanban_docker.operations.actors import Actor
lazy from kanban_docker.operations.explain import assignee_problem

Body = Annotated[str | None, typer.Option(help="The task in full.")]
BodyFile = Annotated[str | None, typer.Option(metavar="FILE", help="Read the body from a file, or - for stdin.")]
MaxRetries = Annotated[
    int | None,
    typer.Option(
        help="Failed runs in a row that block this card. Failed checks have their own limit, max_failed_checks."
    ),
]


def create(
    ctx: typer.Context,
    title: Annotated[str, typer.Argument(help="One line that names the work.")],
    body: Body = None,
    body_file: BodyFile = None,
    assignee: Assignee = None,
    parent: Annotated[list[str] | None, typer.Option(metavar="ID", help="A card to wait for. Repeatable.")] = None,
    stack: Annotated[
        bool, typer.Option("--stack", help="Start on the parents' work once only a person's review of it is left.")
    ] = False,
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
    max_retries: MaxRetries = None,
    created_by: Annotated[str, typer.Option(help="The name to record as its author.")] = "user",
    skill: Annotated[list[str] | None, typer.Option(help="A skill for a Hermes worker. Repeatable.")] = None,
    initial_status: Annotated[
        Literal["running", "blocked"], typer.Option(help="With blocked, it waits for `unblock`.")
    ] = "running",
    as_json: AsJson = False,
) -> None:
    """Make a card. In a pipe, only its id is printed."""
    body = _body(body, body_file)
    board = common.open_board(ctx, make_home=True)
    request = card_operations.CardRequest(
        title=title,
        body=body,
        assignee=assignee,
        parents=parent or (),
        stack=stack,
        priority=priority,
        tenant=tenant,
        idempotency_key=idempotency_key,
        max_runtime=max_runtime,
        max_retries=max_retries,
        skills=skill or (),
        workspace=workspace,
        branch=branch,
        blocked=initial_status == "blocked",
    )
    card = card_operations.create(board, Actor(created_by), request)
    if idempotency_key and (differences := card_operations.differences(board, card, request)):
        output.warn(f"{card.id} has this key already, and differs in its {', '.join(differences)}. It was not changed.")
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
    """Warn if no lane will take the card. Return whether its assignee is anything but one of our lanes."""
    if not card.assignee:
        return False
    problem = assignee_problem(board, card)
    if problem and problem.code != "hermes_profile":
        output.warn(f"{problem.cause} The card waits until that is fixed: {problem.cure}")
    return problem is not None


def _body(text: str | None, path: str | None) -> str | None:
    if path is None:
        return text
    if text is not None:
        raise Invalid("--body and --body-file are both given. Keep one.")
    text = common.read_text(path, limits.BODY)
    if not text.strip():
        output.warn(f"'{path}' is empty, so the card has only its title.")
    return text


def edit(
    ctx: typer.Context,
    task_id: CardId,
    title: Annotated[str | None, typer.Option(help="One line that names the work.")] = None,
    body: Body = None,
    body_file: BodyFile = None,
    priority: Annotated[int | None, typer.Option(help="Higher goes first.")] = None,
    max_runtime: Annotated[str | None, typer.Option(help="Time limit of each run, such as 90s or 2h, or none.")] = None,
    max_retries: MaxRetries = None,
    result: Annotated[str | None, typer.Option(help="A done card's short result.")] = None,
    summary: Annotated[str | None, typer.Option(help="A done card's handoff. Else its result.")] = None,
    metadata: Annotated[str | None, typer.Option(help="A done card's facts, as a JSON object.")] = None,
) -> None:
    """Change a card. Its next run gets the new text and limits."""
    board, task_id = common.open_card(ctx, task_id)
    changes = card_operations.CardEdit(
        title, _body(body, body_file), priority, max_runtime, max_retries, result, summary, common.json_object(metadata)
    )
    card = card_operations.edit(board, Actor.from_environment(), task_id, changes)
    output.say(f"Edited {task_id}")
    if card.status == "running":
        output.warn(
            f"the run that has started keeps the old text and limits. To start again: kanban-docker rerun {task_id}"
        )


def link(ctx: typer.Context, parent_id: ParentId, child_id: ChildId) -> None:
    """Make one card wait for another."""
    board, parent = common.open_card(ctx, parent_id)
    card_operations.link(board, Actor.from_environment(), parent, child := cards.resolve(board, child_id))
    output.say(f"{child} waits for {parent}")


def unlink(ctx: typer.Context, parent_id: ParentId, child_id: ChildId) -> None:
    """Stop one card waiting for another."""
    board, parent = common.open_card(ctx, parent_id)
    card_operations.unlink(board, Actor.from_environment(), parent, child := cards.resolve(board, child_id))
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
    card_operations.comment(board, Actor.from_environment(author), task_id, body)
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
    stored = card_operations.attach(
        board, Actor.from_environment(author), task_id, name or os.path.basename(path), content, content_type
    )
    output.say(f"Attached {stored.filename} to {task_id}")
