"""`diff`, `land` and `pr`."""

import sys
import tempfile
from typing import TYPE_CHECKING, Annotated

import typer

from kanban_docker.board import branches, cards, wakeup
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.cli import common, output
from kanban_docker.cli.common import CardId
from kanban_docker.errors import Invalid
from kanban_docker.operations import changes
from kanban_docker.operations.actors import Actor

if TYPE_CHECKING:
    from kanban_docker.lanes.model import Config


def diff(
    ctx: typer.Context,
    task_id: CardId,
    stat: Annotated[bool, typer.Option("--stat", help="Only the files and their counts of lines.")] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Exact bytes, control characters too, into a file or pipe.")
    ] = False,
) -> None:
    """Print what a code card has changed."""
    raw = raw and not sys.stdout.isatty()
    board, task_id = common.open_card(ctx, task_id)
    branch = changes.require_branch(board, task_id)
    form: changes.Form = "binary" if raw else "patch"
    with tempfile.TemporaryFile() as patch:
        changes.write_diff(board, branch, patch, form="stat" if stat else form)
        patch.seek(0)
        for line in patch:
            if raw:
                sys.stdout.buffer.write(line)
            else:
                output.diff_line(line.decode(errors="backslashreplace").removesuffix("\n"))
    output.hint(f"Commit {branch.head[:12]} on {branch.name}" + ("" if branch.has_change else ", with no changes"))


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
    from kanban_docker.lanes import loader
    from kanban_docker.operations import landing

    if bool(task_ids) == every:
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
    from kanban_docker.operations import landing

    for submission in landing.progress(board, task_ids):
        if submission.awaits_landing:
            output.say(f"{submission.task_id} is queued to land")
        else:
            _report(board, submission)
    if task_ids and not wakeup.is_served(board.paths):
        output.warn("nothing lands until a dispatcher runs: kanban-docker serve")


def _follow(board: Board, config: "Config", task_ids: list[str]) -> list[str]:
    """Report each card as its request ends, and return those that did not land."""
    from kanban_docker.operations import landing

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
    remote: Annotated[str, typer.Option(help="Where to push.")] = "origin",
    draft: Annotated[bool, typer.Option("--draft", help="Open it as a draft.")] = False,
) -> None:
    """Push an accepted card's branch, and open or update its pull request with `gh`."""
    from kanban_docker.lanes import loader
    from kanban_docker.operations import landing

    board, task_id = common.open_card(ctx, task_id)
    branch = landing.publish(
        board, loader.load(board.paths.home), Actor.from_environment(), task_id, remote, draft=draft
    )
    output.say((branch.pr_url or "") if branch else f"{task_id} has landed")
