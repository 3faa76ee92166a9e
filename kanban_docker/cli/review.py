"""`review`, `recheck` and `rerun`."""

import re
from typing import Annotated

import typer

from kanban_docker.board import cards, runs
from kanban_docker.board.line_comments import Place
from kanban_docker.board.overview import label
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, Author, CardId, CardIds
from kanban_docker.cli.show import print_reason
from kanban_docker.errors import Invalid, KanbanError
from kanban_docker.lanes import loader
from kanban_docker.operations import changes, queries, waiting
from kanban_docker.operations import review as reviews
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.explain import explain, explain_stored

review = typer.Typer(no_args_is_help=True, help="Judge the work on cards that await review.")
_BY_PULL_REQUEST = {"awaiting_pull_request": "awaiting a pull request", "awaiting_merge": "awaiting a merge"}


@review.command("list")
def list_(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List cards that await review, and accepted ones that have not landed."""
    board = common.open_board(ctx)
    found = queries.review_list(board)
    if as_json:
        return output.as_json(found)
    rows = (
        (
            card["id"],
            _BY_PULL_REQUEST.get(card["state"]) or label(card["status"], card["stage"], has_change=True),
            card["assignee"],
            card["work"]["commit"][:12] if card["work"] else "-",
            card["title"],
        )
        for card in found
    )
    return output.table(("ID", "STATE", "LANE", "COMMIT", "TITLE"), rows, empty="Nothing awaits review or landing.")


@review.command()
def approve(
    ctx: typer.Context,
    words: CardIds,
    note: Annotated[str | None, typer.Option(help="Kept with the approval. Words after the ids do the same.")] = None,
    follow_up: Annotated[
        str | None, typer.Option(help="Start the worker again with this comment. Unchanged work needs no new review.")
    ] = None,
    commit: Annotated[str | None, typer.Option(help="Refuse if the work is no longer at this commit.")] = None,
    author: Author = None,
) -> None:
    """Approve the work on cards as it now is."""
    board = common.open_board(ctx)
    typed_ids, rest = _split_ids(board, words)
    if commit and len(typed_ids) > 1:
        raise Invalid("--commit names the work of one card. Approve the cards one at a time.")
    config, actor = loader.load(board.paths.home), Actor.from_environment(author)
    note = " ".join(filter(None, [*rest, note])) or None

    def approve_one(task_id: str) -> None:
        approved = reviews.approve(board, config, actor, task_id, note=note, follow_up=follow_up, commit=commit)
        revision, has_change = approved.content.revision, approved.content.has_change
        work = revision[:12] if approved.content.start else "the work"
        state = label(cards.get(board, task_id).status, approved.stage, has_change)
        why = explain_stored(board, task_id) if approved.stage == "accepted" and has_change else None
        output.say(f"Approved {work}; {task_id} is {_BY_PULL_REQUEST.get(why.code, state) if why else state}")
        if why and why.code == "awaiting_pull_request":
            output.hint(f"To push it: {why.cure}")
        elif why and why.code != "awaiting_merge":
            output.hint(f"To land it: kanban-docker land {task_id}")

    common.for_each(board, typed_ids, approve_one)


def _split_ids(board: Board, words: list[str]) -> tuple[list[str], list[str]]:
    """Part the leading ids from the note. A word that could be either is refused."""
    count = 1
    while count < len(words) and re.fullmatch(r"t_\w+|[0-9a-f]{8}", words[count].lower()):
        count += 1
    word = words[count].lower() if count < len(words) else ""
    if re.fullmatch(r"[0-9a-f]{2,7}", word) and cards.ids_starting(board, f"t_{word}", 1):
        raise Invalid(f"'{word}' could be a card or a note. Write the card as t_{word}, or give the note with --note.")
    return words[:count], words[count:]


@review.command()
def request_changes(
    ctx: typer.Context,
    task_id: CardId,
    reason: Annotated[
        list[str] | None, typer.Argument(help="What to change. The next run reads it, and the line comments.")
    ] = None,
    author: Author = None,
) -> None:
    """Send a card back to its lane."""
    board, task_id = common.open_card(ctx, task_id)
    config, actor = loader.load(board.paths.home), Actor.from_environment(author)
    card = reviews.request_changes(board, config, actor, task_id, " ".join(reason or ()))
    output.say(f"{task_id} is {card.status}")


@review.command()
def comment(
    ctx: typer.Context,
    task_id: CardId,
    place: Annotated[str, typer.Argument(metavar="PATH:LINE", help="A line, or a range such as src/app.py:12-15.")],
    text: Annotated[list[str], typer.Argument(help="What to say about it.")],
    removed: Annotated[
        bool, typer.Option("--removed", help="The work removed these lines, so they have their old numbers.")
    ] = False,
    author: Author = None,
) -> None:
    """Comment on lines of a card's work. The next verdict sends the comment to the worker."""
    board, task_id = common.open_card(ctx, task_id)
    actor = Actor.from_environment(author)
    added = reviews.comment(board, actor, task_id, Place.parse(place, removed=removed), " ".join(text))
    output.say(f"Comment {added.id} on {added.place}")
    output.say(added.quote, indent="  | ")
    if warning := reviews.comment_warning(board, task_id):
        output.warn(warning)
    else:
        output.hint(f"To send it: kanban-docker review request-changes {task_id}")


@review.command()
def comments(
    ctx: typer.Context,
    task_id: CardId,
    delete: Annotated[int | None, typer.Option(metavar="N", help="First take back this unsent comment.")] = None,
    as_json: AsJson = False,
) -> None:
    """List a card's line comments, at the lines where they now are."""
    board, task_id = common.open_card(ctx, task_id)
    if delete is not None:
        reviews.delete_comment(board, Actor.from_environment(), task_id, delete)
    found = changes.diff(board, changes.require_branch(board, task_id)).comments()
    if as_json:
        return output.as_json([each.to_json() for each in found])
    rows = (
        (
            comment.id,
            place,
            "changed" if has_changed else "sent" if comment.is_sent else "unsent",
            comment.author,
            comment.body,
        )
        for comment, place, has_changed in found
    )
    return output.table(("N", "PLACE", "STATE", "AUTHOR", "COMMENT"), rows, empty="It has no line comments.", cut=False)


@review.command()
def run(
    ctx: typer.Context,
    task_id: CardId,
    lane: Annotated[
        str | None, typer.Option(help="The reviewer. Else the card's next one.", autocompletion=common.complete_lane)
    ] = None,
) -> None:
    """Have a reviewer container judge a card, and wait for its verdict."""
    board, task_id = common.open_card(ctx, task_id)
    earlier = len(runs.of_card(board, task_id))
    reviews.ask_lane(board, loader.load(board.paths.home), Actor.from_environment(), task_id, lane)
    outcomes = {run.outcome for run in _wait_for_steps(board, task_id, earlier) if run.step_key == "review"}
    if not outcomes & {"approved", "changes_requested", "blocked"}:
        raise KanbanError(
            "no reviewer gave a verdict. One must run `kanban approve` or `kanban request-changes REASON`, which "
            f"need python3 in its image, or write $KANBAN_RESULT. See `kanban-docker log {task_id}`."
        )


def recheck(ctx: typer.Context, task_id: CardId) -> None:
    """Check a card's work as it now is, on today's base, with no worker. Its reviewers follow."""
    board, task_id = common.open_card(ctx, task_id)
    earlier = len(runs.of_card(board, task_id))
    submission = reviews.check_again(board, loader.load(board.paths.home), Actor.from_environment(), task_id)
    if submission.stage == "rejected":
        output.say(f"{submission.reason} It needs its worker.")
    _wait_for_steps(board, task_id, earlier)
    raise typer.Exit(queries.show(board, task_id).stage == "rejected")


def rerun(
    ctx: typer.Context,
    task_id: CardId,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Drop its work, workspace and agent's conversation first.")
    ] = False,
) -> None:
    """Run a card's worker again. A running one is stopped."""
    board, task_id = common.open_card(ctx, task_id)
    card = reviews.rerun(board, Actor.from_environment(), task_id, fresh=fresh)
    output.say(f"{task_id} is {card.status}")


def _wait_for_steps(board: Board, task_id: str, earlier: int) -> list[runs.Run]:
    """Wait for a card's checks and reviews, print them and where the card then is, and return their runs."""
    ended = waiting.wait_for_steps(board, task_id, earlier, common.listen)
    for each in ended:
        output.say(f"{each.profile if each.step_key == 'review' else each.step_key}: {each.outcome}")
        if said := each.summary or each.error:
            output.say(said, indent="  ")
    print_reason(explain(board, task_id))
    return ended
