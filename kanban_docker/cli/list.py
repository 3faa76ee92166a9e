"""Verbs that look at many cards."""

from typing import Annotated, Any, get_args

import typer

from kanban_docker.board import cards
from kanban_docker.board.submissions import Stage
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, Assignee, Tenant
from kanban_docker.operations import queries
from kanban_docker.units import format_cost, format_duration
lazy from kanban_docker.lanes import file, hermes


def list_(
    ctx: typer.Context,
    mine: Annotated[bool, typer.Option("--mine", help="Cards assigned to $HERMES_PROFILE.")] = False,
    assignee: Assignee = None,
    status: Annotated[cards.Status | None, typer.Option(case_sensitive=False, help="Only this column.")] = None,
    stage: Annotated[
        Stage | None, typer.Option(case_sensitive=False, help="Only cards whose work is at this stage.")
    ] = None,
    tenant: Tenant = None,
    archived: Annotated[bool, typer.Option("--archived", help="Archived cards too.")] = False,
    sort: Annotated[cards.Order, typer.Option(help="The order.")] = "priority",
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List cards."""
    board = common.open_board(ctx)
    assignee = assignee or (common.author() if mine else None)
    found = queries.list_cards(
        board, assignee=assignee, status=status, stage=stage, tenant=tenant, archived=archived, order=sort, limit=limit
    )
    if as_json:
        return output.as_json_list(each.to_json() for each in found)
    rows = (
        (each.card.id, each.label, each.card.assignee or "-", each.card.priority, each.card.title) for each in found
    )
    return output.table(
        ("ID", "STATUS", "LANE", "PRIORITY", "TITLE"), rows, empty="No cards. To make one: kanban-docker create TITLE"
    )


def stats(ctx: typer.Context, as_json: AsJson = False) -> None:
    """Count cards by status and by lane, the work on its way by stage, and what agents have spent."""
    counted = queries.stats(common.open_board(ctx))
    if as_json:
        return output.as_json(counted)
    asking = counted["blocked_for_review"]
    groups = [
        (name, _with_reviews(counts, asking.get(name, 0))) for name, counts in sorted(counted["by_assignee"].items())
    ]
    totals = _with_reviews(counted["by_status"], sum(asking.values()))
    usual = ("todo", "ready", "running", "blocked", "done")
    columns = [name for name in dict.fromkeys([*get_args(cards.Status), *totals]) if totals.get(name) or name in usual]
    output.table(
        ("LANE", *(output.line(name).upper() for name in columns)),
        ((name, *(counts.get(column, 0) for column in columns)) for name, counts in [*groups, ("(all)", totals)]),
    )
    if by_stage := counted["by_stage"]:
        output.say()
        output.table(("STAGE", "CARDS"), ((stage, by_stage[stage]) for stage in get_args(Stage) if stage in by_stage))
    _print_spending(counted)
    if (age := counted["oldest_ready_age_seconds"]) is not None:
        output.say(f"\nThe oldest ready card was made {format_duration(age)} ago.")
    return None


def _print_spending(counted: dict[str, Any]) -> None:
    if by_lane := counted["cost_by_lane"]:
        output.say()
        rows = ((lane, *_spent(spans["today"]), *_spent(spans["total"])) for lane, spans in by_lane.items())
        output.table(("LANE", "TOKENS TODAY", "COST TODAY", "TOKENS IN ALL", "COST IN ALL"), rows)
    if by_day := counted["cost_by_day"]:
        output.say()
        output.table(("DAY (UTC)", "TOKENS", "COST"), ((day, *_spent(spent)) for day, spent in by_day.items()))


def _spent(spent: dict[str, Any]) -> tuple[str, str]:
    return f"{spent['tokens']:,}", format_cost(spent["cost_usd"], spent["unpriced_tokens"])


def _with_reviews(counts: dict[str, int], awaiting_review: int) -> dict[str, int]:
    """Count the blocked cards that await review under `review`, since they are not stuck."""
    moved = {"blocked": counts.get("blocked", 0) - awaiting_review, "review": counts.get("review", 0) + awaiting_review}
    return counts | moved


def assignees(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List lanes, Hermes profiles and every other name that has cards."""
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
