"""Verbs that show how the work is going."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Annotated, Any

import typer

from kanban_docker.board import cards, claims
from kanban_docker.board.claims import Claim
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.cli.show import aimed
from kanban_docker.lanes import loader
from kanban_docker.lanes.file import LanesError
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.operations.diagnostics import Severity, find
from kanban_docker.runtimes.protocol import Unreachable, Usage
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.units import format_duration, format_size


def diagnostics(
    ctx: typer.Context,
    severity: Annotated[Severity, typer.Option(help="Only this severity and worse.")] = "warning",
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only this card.")] = None,
    as_json: AsJson = False,
) -> None:
    """List cards that have no lane, or are stranded, out of attempts or long blocked."""
    board = common.open_board(ctx)
    try:
        config = loader.load(board.paths.home)
    except LanesError as error:
        output.warn(str(error))
        config = Config()
    findings = find(board, config.dispatcher.stranded_threshold, task and cards.resolve(board, task), severity)
    if as_json:
        by_card: dict[str, dict[str, Any]] = {}
        for finding in findings:
            card = finding.card
            facts = {"task_id": card.id, "title": card.title, "status": card.status, "assignee": card.assignee}
            entry = by_card.setdefault(card.id, {**facts, "diagnostics": []})
            entry["diagnostics"].append(finding._replace(why=aimed(finding.why)).to_json())
        return output.as_json(list(by_card.values()))
    for finding in findings:
        print(output.status(finding.severity), output.line(f" {finding.card.id}  {finding.kind}  {finding.card.title}"))
        advice = f"{finding.title}. {finding.why.cause}\n{finding.why.cure or ''}"
        output.say(output.aimed(advice.strip()), indent="    ")
    return None if findings else output.hint("Nothing needs attention.")


def ps(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the workers that are running, with their CPU and memory."""
    board = common.open_board(ctx)
    runtimes = ctx.with_resource(closing(Runtimes(board)))

    outages: set[str] = set()

    def measure(claim: Claim) -> Usage | None:
        try:
            return runtimes[claim.runtime].usage(claim.run_id)
        except Unreachable as error:
            outages.add(str(error))
            return None

    def describe(claim: Claim) -> dict[str, Any]:
        usage, card = measure(claim), cards.find(board, claim.task_id)
        return {
            "task_id": claim.task_id,
            "run_id": claim.run_id,
            "lane": claim.lane,
            "runtime": claim.runtime,
            "container_id": claim.handle if kind_of(claim.runtime).in_local_container else None,
            "seconds": round(board.clock() - (claim.started_at or board.clock())),
            "cpu_percent": usage and round(usage.cpu_percent, 1),
            "memory_bytes": usage and usage.memory,
            "title": card and card.title,
        }

    with ThreadPoolExecutor(64) as pool:  # The engine takes a second or two over each measurement.
        workers = list(pool.map(describe, claims.active(board)))
    for outage in outages:
        output.warn(outage)
    if as_json:
        return output.as_json(workers)
    rows = (
        (
            worker["task_id"],
            worker["run_id"],
            worker["lane"],
            (worker["container_id"] or worker["runtime"])[:12],
            format_duration(worker["seconds"]),
            "-" if worker["cpu_percent"] is None else f"{worker['cpu_percent']:.0f}%",
            "-" if worker["memory_bytes"] is None else format_size(worker["memory_bytes"]),
            worker["title"],
        )
        for worker in workers
    )
    return output.table(
        ("ID", "RUN", "LANE", "WHERE", "UP", "CPU", "MEMORY", "TITLE"), rows, empty="Nothing is running."
    )
