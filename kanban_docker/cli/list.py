"""Verbs that look at many cards."""

from collections.abc import Container
from typing import Annotated, get_args

import typer

from kanban_docker.board import cards, details, lifecycle, overview, work
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, Assignee, Tenant
from kanban_docker.units import format_duration


def shown_status(board: Board, card: Card, unlanded: Container[str]) -> str:
    is_asking = card.status == "blocked" and lifecycle.awaits_review(board, card)
    return overview.label(card.status, is_asking, card.id in unlanded)


def list_(
    ctx: typer.Context,
    mine: Annotated[bool, typer.Option("--mine", help="Cards assigned to $HERMES_PROFILE.")] = False,
    assignee: Assignee = None,
    status: Annotated[cards.Status | None, typer.Option(case_sensitive=False, help="Only this column.")] = None,
    tenant: Tenant = None,
    archived: Annotated[bool, typer.Option("--archived", help="Archived cards too.")] = False,
    sort: Annotated[cards.Order, typer.Option(help="The order.")] = "priority",
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List cards."""
    board = common.open_board(ctx)
    assignee = assignee or (common.author() if mine else None)
    found = cards.search(
        board, assignee=assignee, status=status, tenant=tenant, archived=archived, order=sort, limit=limit
    )
    if as_json:
        return output.as_json(details.listed(board, found))
    unlanded = {commits.task_id for commits in work.awaiting_landing(board)}
    rows = (
        (card.id, shown_status(board, card, unlanded), card.assignee or "-", card.priority, card.title)
        for card in found
    )
    return output.table(
        ("ID", "STATUS", "LANE", "PRIORITY", "TITLE"), rows, empty="No cards. To make one: kanban-docker create TITLE"
    )


def stats(ctx: typer.Context, as_json: AsJson = False) -> None:
    """Count cards by status and by lane."""
    counted = cards.stats(common.open_board(ctx))
    if as_json:
        return output.as_json(counted)
    totals = counted["by_status"]
    usual = ("todo", "ready", "running", "blocked", "done")
    columns = [name for name in dict.fromkeys([*get_args(cards.Status), *totals]) if name in totals or name in usual]
    groups = [*sorted(counted["by_assignee"].items()), ("(all)", totals)]
    output.table(
        ("LANE", *(output.line(name).upper() for name in columns)),
        ((name, *(counts.get(column, 0) for column in columns)) for name, counts in groups),
    )
    if counted["tokens"]:
        output.say()
        spent = ((lane, f"{used['today']:,}", f"{used['total']:,}") for lane, used in counted["tokens"].items())
        output.table(("LANE", "TOKENS TODAY", "IN ALL"), spent)
    if (age := counted["oldest_ready_age_seconds"]) is not None:
        output.say(f"\nThe oldest ready card was made {format_duration(age)} ago.")
    return None


def assignees(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List lanes, Hermes profiles and every other name that has cards."""
    from kanban_docker.lanes import file, hermes

    board = common.open_board(ctx)
    counts, home = cards.stats(board)["by_assignee"], board.paths.home
    kinds = {**dict.fromkeys(hermes.profiles(home), "Hermes profile"), **dict.fromkeys(file.lane_names(home), "lane")}
    names = sorted({*kinds, *counts})
    if as_json:
        return output.as_json(
            [{"name": name, "on_disk": name in kinds, "counts": counts.get(name, {})} for name in names]
        )
    rows = ((name, kinds.get(name, "unknown"), describe_counts(counts.get(name, {}))) for name in names)
    return output.table(("NAME", "KIND", "CARDS"), rows, empty="No lanes. To make one: kanban-docker init")


def describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number} {status}" for status, number in counts.items()) or "-"
