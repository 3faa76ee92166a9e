"""Verbs that look at one card."""

import json
from typing import Annotated, Literal

import typer

from kanban_docker.board import attachments as stored_attachments
from kanban_docker.board import details
from kanban_docker.board import runs as stored_runs
from kanban_docker.board.context import render
from kanban_docker.board.details import CardDetails
from kanban_docker.board.events import Event
from kanban_docker.board.runs import Run
from kanban_docker.board.spending import Spent
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, CardId
from kanban_docker.errors import Invalid
from kanban_docker.operations import queries, steering
from kanban_docker.operations.explain import Explanation, explain
from kanban_docker.units import format_cost, format_dollars, format_duration, format_size

_EVENTS_SHOWN = 20
_TOKENS = "{total:,} ({input:,} in, of which {cache_writes:,} written to the cache; {output:,} out; {cached:,} cached)"
StateType = Annotated[Literal["status", "outcome"] | None, typer.Option(help="With --state-name: filter runs by this.")]
StateName = Annotated[str | None, typer.Option(help="The value to keep, such as crashed.")]


def _filtered(found: list[Run], field: str | None, value: str | None) -> list[Run]:
    if (field is None) != (value is None):
        raise Invalid("--state-type and --state-name go together. Give both, or neither.")
    return [run for run in found if field is None or getattr(run, field) == value]


def show(
    ctx: typer.Context,
    task_id: CardId,
    as_json: AsJson = False,
    state_type: StateType = None,
    state_name: StateName = None,
) -> None:
    """Show a card with its thread, runs and events."""
    board, task_id = common.open_card(ctx, task_id)
    whole = queries.show(board, task_id)
    reason = explain(board, task_id, whole)
    shown_runs = _filtered(whole.runs, state_type, state_name)
    steers = steering.steers(board, whole)
    if as_json:
        listed = {"runs": [run._asdict() for run in shown_runs], "steers": [each._asdict() for each in steers]}
        return output.as_json({**whole.to_json(), **listed, "why": aimed(reason)._asdict()})
    _print_facts(whole, reason)
    for title, text in (("Body", whole.card.body), ("Result", whole.card.result)):
        if text:
            _section(title)
            output.say(text.rstrip(), indent="  ")
    _print_made(whole)
    if whole.comments:
        _section("Comments")
    for comment in whole.comments:
        output.say(f"  {output.line(comment.author)}, {output.when(comment.created_at)}")
        output.say(comment.body, indent="    ")
    _print_steers(steers)
    if shown_runs:
        _section("Runs")
    for run in shown_runs:
        _print_run(run, board.now())
    _section("Events" if len(whole.events) <= _EVENTS_SHOWN else f"Events (the last {_EVENTS_SHOWN}; --json has all)")
    for event in whole.events[-_EVENTS_SHOWN:]:
        print_event(event)
    return None


def _section(title: str) -> None:
    output.say()
    output.heading(title)


def _print_steers(steers: list[steering.Steer]) -> None:
    if steers:
        _section("Steers")
    for sent in steers:
        if sent.delivered_at:
            state = f"delivered {output.when(sent.delivered_at)}"
        else:
            state = "not delivered yet" if sent.is_pending else "that run ended first"
        output.say(f"  {output.line(sent.author)}, {output.when(sent.created_at)}, to run {sent.run_id}: {state}")
        output.say(sent.text, indent="    ")


def _print_facts(whole: CardDetails, reason: Explanation) -> None:
    card, branch = whole.card, whole.branch
    output.heading(f"{card.id}  {card.title}")
    print(f"  status     {output.status(whole.label)}")
    facts = {
        "why": None if reason.cure is None else reason.cause,
        "next": aimed(reason).cure,
        "lane": card.assignee,
        "tenant": card.tenant,
        "priority": card.priority,
        "workspace": f"{card.workspace_kind} {card.workspace_path or ''}".strip(),
        "commit": f"{branch.head[:12]} on {branch.name}, for {branch.base}" if branch else None,
        "landed": (whole.landed or "")[:12],
        "pr": branch.pr_url if branch else None,
        "cost": _cost(whole.spent) if whole.spent.tokens else None,
        "created": f"{output.when(card.created_at)} by {card.created_by or 'someone'}",
        "completed": output.when(card.completed_at),
        "parents": " ".join(whole.parents),
        "children": " ".join(whole.children),
        "files": ", ".join(attachment.filename for attachment in whole.attachments),
    }
    for name, value in facts.items():
        if value:
            output.say(f"  {name:10} {output.line(value)}")


def _print_made(whole: CardDetails) -> None:
    if whole.made:
        _section("Cards that it made")
    for card in whole.made:
        print(f"  {card.id}  {output.status(card.status)}  {output.line(card.assignee)}  {output.line(card.title)}")
        if card.body and whole.awaiting_review:  # They are what is under review.
            output.say(card.body.rstrip(), indent="    ")


def _print_run(run: Run, now: int) -> None:
    details = [f"{run.step_key or ''} on {run.profile}".strip() if run.profile else "by hand", _elapsed(run, now)]
    if run.exit_code is not None:
        details.append(f"exit {run.exit_code}")
    print(f"  {run.id}  {output.status(run.outcome or run.status)}  {output.line(', '.join(details))}")
    metadata = json.dumps(run.metadata, ensure_ascii=False) if run.metadata else None
    for text in (run.summary, run.error, metadata, _receipt(run)):
        if text:
            output.say(text, indent="    ")


def _receipt(run: Run) -> str:
    formats = {"memory": format_size, "seconds": format_duration, "cost_budget": format_dollars}
    names = {"seconds": "time", "token_budget": "tokens", "cost_budget": "cost"}
    limits = [
        f"{names.get(key, key)} {formats.get(key, str)(value)}" for key, value in (run.limits or {}).items() if value
    ]
    facts = {
        "image": (run.image_id or "").removeprefix("sha256:")[:12],
        "limits": ", ".join(limits),
        "commit": (run.commit or "")[:12],
        "tokens": _TOKENS.format(**run.tokens) if run.tokens else None,
        "cost": _cost(run.spent) if run.tokens else None,
        "reached": ", ".join(run.hosts_reached),
        "refused": ", ".join(run.hosts_refused),
    }
    return "\n".join(f"{name:8}{value}" for name, value in facts.items() if value)


def _cost(spent: Spent) -> str:
    return format_cost(spent.cost_usd, spent.unpriced_tokens)


def print_event(event: Event, prefix: str = "") -> None:
    payload = event.payload if isinstance(event.payload, dict) else {"payload": event.payload}
    facts = {"run": event.run_id, **payload}
    hidden = ("lock", "expires", "run_id", "result_len", "id")
    shown = (f"{name}={str(value)[:200]}" for name, value in facts.items() if value and name not in hidden)
    output.entry(event.created_at, event.kind, " ".join([prefix, *shown]).strip())


def _elapsed(run: Run, now: int) -> str:
    return format_duration((run.ended_at or now) - run.started_at)


def why(ctx: typer.Context, task_id: CardId, as_json: AsJson = False) -> None:
    """Say why a card is where it is, and give the command that moves it."""
    reason = explain(*common.open_card(ctx, task_id))
    if as_json:
        output.as_json(aimed(reason)._asdict())
    else:
        print_reason(reason)


def aimed(reason: Explanation) -> Explanation:
    return reason._replace(cure=output.aimed(reason.cure)) if reason.cure else reason


def print_reason(reason: Explanation) -> None:
    output.say(output.aimed(f"{reason.cause}\n  {reason.cure}" if reason.cure else reason.cause))


def runs(
    ctx: typer.Context,
    task_id: CardId,
    as_json: AsJson = False,
    state_type: StateType = None,
    state_name: StateName = None,
) -> None:
    """List a card's attempts."""
    board, task_id = common.open_card(ctx, task_id)
    found = _filtered(stored_runs.of_card(board, task_id), state_type, state_name)
    if as_json:
        return output.as_json([run._asdict() for run in found])
    rows = (
        (
            run.id,
            run.outcome or run.status,
            f"{run.profile} ({run.step_key})" if run.step_key else run.profile,
            output.when(run.started_at),
            _elapsed(run, board.now()),
            "-" if run.exit_code is None else run.exit_code,
            f"{run.tokens['total']:,}" if run.tokens else "-",
            _cost(run.spent),
            (run.summary or run.error or "").partition("\n")[0],
        )
        for run in found
    )
    headers = ("RUN", "OUTCOME", "LANE", "STARTED", "TOOK", "EXIT", "TOKENS", "COST", "SUMMARY")
    return output.table(headers, rows, empty=f"No runs yet. To see why: kanban-docker why {task_id}")


def context(ctx: typer.Context, task_id: CardId) -> None:
    """Print what the card's next worker would read."""
    board, task_id = common.open_card(ctx, task_id)
    output.say(render(details.read(board, task_id), details.handoffs(board, task_id)), end="")


def attachments(ctx: typer.Context, task_id: CardId, as_json: AsJson = False) -> None:
    """List the files kept on a card."""
    found = stored_attachments.of_card(*common.open_card(ctx, task_id))
    if as_json:
        return output.as_json([item._asdict() for item in found])
    rows = ((item.id, item.filename, format_size(item.size), item.uploaded_by, item.stored_path) for item in found)
    return output.table(("ID", "NAME", "SIZE", "BY", "PATH"), rows, empty="No attachments.", cut=False)
