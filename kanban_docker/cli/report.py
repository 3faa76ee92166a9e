"""The `report` verb."""

import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.operations.report import CardCost, Cost, Entry, FailingBase, Report, build
from kanban_docker.units import format_cost, format_duration

_MOST_LISTED, _DEAREST = 50, 5
_MOST_LINES, _LONGEST_LINE = 30, 1000


def report(
    ctx: typer.Context,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="A local time or date, or a duration: 18:00, 12h. Else 18:00 yesterday."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what needs a person, and what has landed, failed and been spent since last night."""
    found = build(common.open_board(ctx), since)
    if as_json:
        return output.as_json(_aim_commands(found.to_json()))
    start = time.strftime("%a %Y-%m-%d %H:%M %Z", time.localtime(found.since))
    needs = {0: "Nothing needs you", 1: "1 thing needs you"}.get(
        found.needs_person, f"{found.needs_person} things need you"
    )
    output.heading(
        f"{needs}. Since {start}: {len(found.landed)} landed, {len(found.finished)} finished with no change."
    )
    _print_needs(found)
    _print_news(found)
    return _print_cost(found)


def _aim_commands(value: Any) -> Any:
    """Give each command the --home and --board that were typed, and leave all other text alone."""
    if isinstance(value, list):
        return [_aim_commands(each) for each in value]
    if isinstance(value, dict):
        return {
            name: output.aimed(each) if name == "command" and isinstance(each, str) else _aim_commands(each)
            for name, each in value.items()
        }
    return value


def _print_needs(found: Report) -> None:
    if found.problems:
        _heading("Cannot work", len(found.problems))
    for problem in found.problems:
        held = f" ({_count(problem.cards, 'card')} held up)" if problem.cards else ""
        output.say(output.aimed(output.line(problem.cause)) + held, indent="  ")
        if problem.command:
            _command(problem.command)
    if found.failing_bases:
        _heading("Failing bases", len(found.failing_bases))
    for base in found.failing_bases:
        _print_base(base)
    _section("Questions and other blocks", found.questions, _in_full)
    _section("Failures", found.failures, _in_full)
    _section("Awaiting review", found.awaiting_review, _in_full)
    _section("Stuck on the way to landing", found.stuck_landing, _in_full)
    _section("Ready to land", found.ready_to_land, _in_brief)
    if len(found.ready_to_land) > 1:
        _command("kanban-docker land --all")
    elif found.ready_to_land:
        _command(found.ready_to_land[0].actions[0].command)


def _print_news(found: Report) -> None:
    _section("Landed", found.landed, _in_brief)
    _section("Finished with no change to land", found.finished, _with_summary)
    _section("Failed and tried again", found.retried, _in_full)
    _section("In progress", found.in_progress, _in_full)
    if found.backlog:
        _heading("Ready to start", sum(each.cards for each in found.backlog))
    for lane, cards, cause in found.backlog:
        output.say(output.line(f"{lane or 'no lane'}: {_count(cards, 'card')}. The first: {cause}"), indent="  ")


def _print_cost(found: Report) -> None:
    _heading("Cost")
    lanes = [(lane or "by hand", cost) for lane, cost in found.cost_by_lane.items()]
    if len(lanes) > 1:
        lanes.append(("in all", found.cost))
    rows = [
        (f"  {lane}", cost.runs, cost.checks, cost.failed, format_duration(cost.seconds), *_spent(cost))
        for lane, cost in lanes
    ]
    output.table(("  LANE", "RUNS", "CHECKS", "FAILED", "TIME", "TOKENS", "COST"), rows)
    if not rows:
        output.say("  Nothing ran.")
    if dearest := found.cost_by_card[:_DEAREST]:
        output.say()
        by_card = ((f"  {each.task_id}", *_spent(each), each.title) for each in dearest)
        output.table(("  COSTLIEST", "TOKENS", "COST", "TITLE"), by_card)
    counts = ", ".join(f"{count:,} {status}" for status, count in found.cards_by_status.items())
    output.say(output.line(f"On the board: {counts or 'no cards'}."), indent="\n")


def _spent(cost: Cost | CardCost) -> tuple[str, str]:
    return f"{cost.tokens:,}", format_cost(cost.cost_usd, cost.unpriced_tokens)


def _print_base(base: FailingBase) -> None:
    where = f"{base.base} ({base.commit[:12]}) of {base.repo}"
    waiting = f"{_count(len(base.cards), 'card')} will be checked again when it moves."
    output.say(output.line(f"The check fails on {where}. Fix it there: {waiting}"), indent="  ")
    _quote(base.text)
    _command(base.command)
    _list(base.cards, _in_brief)


def _heading(title: str, count: int | None = None) -> None:
    output.say()
    output.heading(title if count is None else f"{title} ({count:,})")


def _section(title: str, entries: Sequence[Entry], show: Callable[[Entry], None]) -> None:
    if entries:
        _heading(title, len(entries))
        _list(entries, show)


def _list(entries: Sequence[Entry], show: Callable[[Entry], None]) -> None:
    for entry in entries[:_MOST_LISTED]:
        show(entry)
    if len(entries) > _MOST_LISTED:
        output.say(f"  And {len(entries) - _MOST_LISTED:,} more, which --json lists.")


def _in_brief(entry: Entry) -> None:
    facts = []
    if entry.size:
        facts.append(f"{_count(entry.size.files, 'file')}, +{entry.size.added:,} -{entry.size.removed:,}")
    if entry.check:
        facts.append(f"check {entry.check}")
    if entry.base:
        facts.append(f"commit {entry.commit[:12]} for {entry.base}" if entry.commit else f"for {entry.base}")
    if entry.at:
        facts.append(f"{format_duration(time.time() - entry.at)} ago")
    details = f"  ({'; '.join(facts)})" if facts else ""
    output.say(output.line(f"{entry.task_id}  {output.line(entry.title)[:100]}{details}"), indent="  ")
    if entry.cause:
        output.say(output.line(entry.cause), indent="    ")


def _with_summary(entry: Entry) -> None:
    _in_brief(entry)
    _quote((entry.text or "").strip().partition("\n")[0])


def _in_full(entry: Entry) -> None:
    _in_brief(entry)
    _quote(entry.text)
    if entry.hosts_refused:
        output.say(output.line(f"It was refused {', '.join(entry.hosts_refused[:5])}."), indent="    ")
    for action in entry.actions:
        _command(action.command)


def _quote(text: str | None) -> None:
    """Mark every line of someone else's text, so that none can pass for a command of ours."""
    lines = (text or "").strip().splitlines()
    if len(lines) > _MOST_LINES:  # A check's cause is at its end.
        half = _MOST_LINES // 2
        lines = [*lines[:half], f"[{len(lines) - 2 * half:,} lines are left out, which --json has]", *lines[-half:]]
    for line in lines:
        output.say(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…", indent="    > ")


def _command(command: str) -> None:
    output.say(output.aimed(output.line(command)), indent="    $ ")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
