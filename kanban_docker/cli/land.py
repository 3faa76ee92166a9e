"""`diff`, `land` and `pr`."""

import sys
import tempfile
from typing import Annotated

import typer

from kanban_docker.board import branches, cards, wakeup
from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.cli import common, output
from kanban_docker.cli.common import CardId
from kanban_docker.errors import Invalid
from kanban_docker.operations import changes
from kanban_docker.operations.actors import Actor
lazy from kanban_docker.lanes import loader
lazy from kanban_docker.lanes.model import Config
lazy from kanban_docker.operations import landing


def diff(
    ctx: typer.Context,
    task_id: CardId,
    stat: Annotated[bool, typer.Option("--stat", help="Only the files and their counts of lines.")] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Exact bytes, control characters too, into a file or pipe.")
    ] = False,
    since_review: Annotated[
        bool,
        typer.Option("--since-review", help="Only what is new since your last review, without the base's changes."),
    ] = False,
    number: Annotated[
        int | None, typer.Option("--round", metavar="N", help="An earlier round. The first is 1.")
    ] = None,
    since: Annotated[int | None, typer.Option(metavar="N", help="Only what is new since this round.")] = None,
    author: common.Author = None,
) -> None:
    """Print what a code card has changed."""
    raw = raw and not sys.stdout.isatty()
    board, task_id = common.open_card(ctx, task_id)
    branch = changes.require_branch(board, task_id)
    if since_review and since is not None:
        raise Invalid("give --since-review or --since, but not both.")
    shown = changes.diff(board, branch, number=number, since=since)
    if since_review:
        shown = _since_review(board, branch, shown.shown.number, Actor.from_environment(author).name)
    _warn_about(shown)
    form: changes.Form = "binary" if raw else "patch"
    with tempfile.TemporaryFile() as patch:
        shown.write(patch, form="stat" if stat else form)
        patch.seek(0)
        for line in patch:
            if raw:
                sys.stdout.buffer.write(line)
            else:
                output.diff_line(line.decode(errors="backslashreplace").removesuffix("\n"))
    work = shown.shown.content
    output.hint(f"Commit {work.revision[:12]} on {branch.name}" + ("" if work.has_change else ", with no changes"))


def _since_review(board: Board, branch: Branch, number: int, name: str) -> changes.Diff:
    """What a round has added since that person's last review, or else since anyone's."""
    rounds = changes.rounds(board, branch.task_id, branch)[:number]
    for whose in (name, None):
        if review := changes.last_review(board, branch.task_id, rounds, whose):
            output.note(f"Round {number}, since {review.author} reviewed round {review.round.number}.")
            return changes.diff(board, branch, number=number, since=review.round.number)
    output.note("No person has reviewed it yet, so this is the whole change.")
    return changes.diff(board, branch, number=number)


def _warn_about(diff: changes.Diff) -> None:
    if diff.since and not diff.files:
        output.note(f"Nothing has changed since round {diff.since.number}.")
    if diff.conflicts:
        output.note(f"That round conflicts with the base in {', '.join(diff.conflicts)}. This shows the resolution.")
    for file in diff.files:
        if file.warning:
            output.warn(f"{file.name} {file.warning}")


def land(
    ctx: typer.Context,
    task_ids: common.OptionalCardIds = None,
    every: Annotated[bool, typer.Option("--all", help="Every card that is ready to land.")] = False,
    wait: Annotated[bool, typer.Option("--wait/--no-wait", help="With --no-wait, leave the queue to `serve`.")] = True,
    message: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The commit's text, instead of the card's title and summary.")
    ] = None,
) -> None:
    """Put accepted cards on their base branch, once the result has passed their lanes' checks."""
    if not (task_ids or every):
        raise Invalid("give the ids of the cards to land, or --all. `kanban-docker review list` shows which are ready.")
    if task_ids and every:
        raise Invalid("give the ids of the cards to land, or --all, but not both.")
    if message is not None and (every or len(task_ids or ()) > 1 or not message.strip()):
        raise Invalid("--message is the text of one card's commit. Give it some text, and one id.")
    board = common.open_board(ctx)
    config = loader.load(board.paths.home)
    wanted = list(dict.fromkeys(cards.resolve(board, typed) for typed in task_ids or ()))
    if every:
        wanted, undone = landing.ready(board)
        for task_id in undone:
            output.warn(
                f"{task_id} is left out, as its landing was undone. To land it again: kanban-docker land {task_id}"
            )
        if not wanted:
            output.say("Nothing is ready to land.")
    taken, refused = landing.request(board, config, Actor.from_environment(), wanted, message=message)
    for error in refused.values():
        output.error(str(error))
    failed: list[str] = []
    if wait:
        failed = _follow(board, config, taken)
    else:
        _say_queued(board, taken)
    raise typer.Exit(bool(refused or failed))


def _say_queued(board: Board, task_ids: list[str]) -> None:
    for submission in landing.progress(board, task_ids):
        if submission.awaits_landing:
            output.say(f"{submission.task_id} is queued to land")
        else:
            _report(board, submission)
    if task_ids and not wakeup.is_served(board.paths):
        output.warn("nothing lands until a dispatcher runs: kanban-docker serve")


def _follow(board: Board, config: Config, task_ids: list[str]) -> list[str]:
    """Report each card as its request ends, and return those that did not land."""
    failed = []

    def report(submission: Submission) -> None:
        if not _report(board, submission):
            failed.append(submission.task_id)

    def announce(lane: str, task_id: str) -> None:
        output.note(f"Running the check of lane '{lane}'; its output: kanban-docker log {task_id}")

    landing.follow(board, config, Actor.from_environment(), task_ids, common.listen, report, announce)
    return failed


def _report(board: Board, submission: Submission) -> bool:
    """Say how a request ended, and return whether the base has the card's work."""
    task_id, branch = submission.task_id, branches.find(board, submission.task_id)
    base = branch.base if branch else "its base"
    if submission.landed:
        output.say(f"{task_id} has landed on {base} as {submission.landed[:12]}")
    elif branch and not branch.has_change:
        output.say(f"{task_id} changed no file, so {base} is as it was")
    else:
        reason = submission.reason or "it was moved meanwhile"
        output.error(f"{task_id} did not land: {reason}\n{_what_follows(submission)}")
        return False
    return True


def _what_follows(submission: Submission) -> str:
    if submission.stage == "queued":
        return "It stays in the queue, which `kanban-docker serve` moves on."
    if submission.stage == "rejected" and not submission.hold:
        return f"It has gone back to lane '{submission.lane}'."
    return f"See `kanban-docker why {submission.task_id}`."


def pr(
    ctx: typer.Context,
    task_id: CardId,
    remote: Annotated[
        str | None, typer.Option(help="Where to push. By default, where it was last pushed, or `origin`.")
    ] = None,
    draft: Annotated[
        bool, typer.Option("--draft", help="Open it as a draft. The card may still await review.")
    ] = False,
) -> None:
    """Push the commit that `land` would make, and open or update the card's pull request with `gh`."""
    board, task_id = common.open_card(ctx, task_id)
    stack = landing.publish(
        board, loader.load(board.paths.home), Actor.from_environment(), task_id, remote, draft=draft
    )
    for parent in stack[:-1]:
        output.note(f"It builds on {parent.task_id}: {parent.pr_url}")
    output.say((stack[-1].pr_url or "") if stack else f"{task_id} has landed")
