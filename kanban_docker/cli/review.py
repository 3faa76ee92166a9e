from typing import Annotated

import typer

from kanban_docker.board import cards, deliveries, lifecycle, overview, runs, work
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, Author, CardId, own_run
from kanban_docker.cli.show import print_reason
from kanban_docker.errors import Forbidden, KanbanError
from kanban_docker.lanes import loader
from kanban_docker.operations.explain import explain
from kanban_docker.pipeline import flow, pull_requests
from kanban_docker.pipeline import review as reviewing

review = typer.Typer(no_args_is_help=True, help="Judge the work on cards that await review.")


@review.command("list")
def list_(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List cards that await review, and accepted ones that have not landed."""
    board = common.open_board(ctx)
    pull_requests.refresh_all(board, output.warn)
    blocked = cards.search(board, status="blocked")
    states = {card.id: overview.AWAITING_REVIEW for card in blocked if lifecycle.awaits_review(board, card)}
    states |= {step.task_id: "in review" for step in deliveries.under_way(board) if step.step == "review"}
    states |= {commits.task_id: overview.READY_TO_LAND for commits in work.awaiting_landing(board)}
    found = [(cards.get(board, task_id), state, work.find(board, task_id)) for task_id, state in states.items()]
    if as_json:
        return output.as_json(
            [
                {**card.to_json(), "state": state.replace(" ", "_"), "work": commits and commits.to_json()}
                for card, state, commits in found
            ]
        )
    rows = (
        (card.id, state, card.assignee, commits.head[:12] if commits else "-", card.title)
        for card, state, commits in found
    )
    return output.table(("ID", "STATE", "LANE", "COMMIT", "TITLE"), rows, empty="Nothing awaits review or landing.")


@review.command()
def approve(
    ctx: typer.Context,
    task_id: CardId,
    note: Annotated[list[str] | None, typer.Argument(help="Kept with the approval.")] = None,
    follow_up: Annotated[
        str | None, typer.Option(help="Start the worker again with this comment. Unchanged work needs no new review.")
    ] = None,
    commit: Annotated[str | None, typer.Option(help="Refuse if the work is no longer at this commit.")] = None,
    author: Author = None,
) -> None:
    """Approve a card's work as it now is."""
    board, task_id = common.open_card(ctx, task_id)
    if own_run(task_id):
        raise Forbidden(f"a worker cannot approve its own card. Someone else must review {task_id}.")
    config, text = loader.load(board.paths.home), " ".join(note or ()) or None
    card, revision = reviewing.approve(
        board, config, task_id, common.author(author), note=text, follow_up=follow_up, commit=commit
    )
    output.say(f"Approved {flow.short(revision)}; {task_id} is {card.status}")
    if work.awaiting_landing(board, task_id):
        output.hint(f"To merge it: kanban-docker land {task_id}")


@review.command()
def request_changes(
    ctx: typer.Context,
    task_id: CardId,
    reason: Annotated[list[str], typer.Argument(help="What to change. The next run reads it.")],
    author: Author = None,
) -> None:
    """Send a card back to its lane."""
    board, task_id = common.open_card(ctx, task_id)
    card = reviewing.request_changes(
        board, loader.load(board.paths.home), task_id, common.author(author), " ".join(reason)
    )
    output.say(f"{task_id} is {card.status}")


@review.command()
def run(
    ctx: typer.Context,
    task_id: CardId,
    lane: Annotated[
        str | None, typer.Option(help="The reviewer. Else the card's next one.", autocompletion=common.complete_lane)
    ] = None,
) -> None:
    """Have a reviewer container judge a card, and wait for its verdict."""
    from kanban_docker.cli.seeing_through import see_through

    board, task_id = common.open_card(ctx, task_id)
    earlier = len(runs.of_card(board, task_id))
    reviewing.ask_lane(board, loader.load(board.paths.home), task_id, lane)
    see_through(board, task_id)
    reviews = [run for run in runs.of_card(board, task_id)[earlier:] if run.step_key == "review"]
    for each in reviews:
        output.say(f"{each.profile}: {each.outcome}")
        if said := each.summary or each.error:
            output.say(said, indent="  ")
    print_reason(explain(board, task_id))
    if not any(each.outcome in ("approved", "changes_requested", "blocked") for each in reviews):
        raise KanbanError(
            "no reviewer gave a verdict. One must run `kanban approve` or `kanban request-changes REASON`, which "
            f"need python3 in its image, or write $KANBAN_RESULT. See `kanban-docker log {task_id}`."
        )
