"""Verbs for a code card's commits."""

import graphlib
import sys
import tempfile
from typing import Annotated

import typer

from kanban_docker.board import cards, links
from kanban_docker.cli import common, output
from kanban_docker.cli.common import CardId, CardIds
from kanban_docker.pipeline import code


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
    commits = code.require(*common.open_card(ctx, task_id))
    with tempfile.TemporaryFile() as patch:
        code.write_diff(commits, patch, form="stat" if stat else "binary" if raw else "patch")
        patch.seek(0)
        for line in patch:
            if raw:
                sys.stdout.buffer.write(line)
            else:
                output.diff_line(line.decode(errors="backslashreplace").removesuffix("\n"))
    output.hint(
        f"Commit {commits.head[:12]} on {commits.branch}"
        + (", with no changes" if commits.head == commits.start else "")
    )


def land(ctx: typer.Context, task_ids: CardIds) -> None:
    """Merge accepted cards into their base branch, once the merged result has passed the lane's check."""
    from kanban_docker.cli.seeing_through import see_through
    from kanban_docker.lanes import loader
    from kanban_docker.pipeline import finishing

    board = common.open_board(ctx)
    config, wanted = loader.load(board.paths.home), [cards.resolve(board, typed) for typed in task_ids]
    parents_first = graphlib.TopologicalSorter({card: set(links.parents(board, card)) & set(wanted) for card in wanted})

    def land_one(task_id: str) -> None:
        commits = finishing.land(board, config, task_id, lambda card: see_through(board, card))
        if commits.head == commits.start:
            output.say(f"{task_id} changed no file, so {commits.base} is as it was")
        else:
            output.say(f"{task_id} has landed on {commits.base} as {(commits.landed or '')[:12]}")

    common.for_each(board, parents_first.static_order(), land_one)


def pr(
    ctx: typer.Context,
    task_id: CardId,
    remote: Annotated[str, typer.Option(help="Where to push.")] = "origin",
    draft: Annotated[bool, typer.Option("--draft", help="Open it as a draft.")] = False,
) -> None:
    """Push an accepted card's branch, and open or update its pull request with `gh`."""
    from kanban_docker.pipeline import pull_requests

    commits = pull_requests.publish(*common.open_card(ctx, task_id), remote, draft=draft)
    output.say(f"{commits.task_id} has landed" if commits.landed else commits.pr_url or "")
