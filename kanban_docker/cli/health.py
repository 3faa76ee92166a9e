"""Verbs that show how the work is going."""

from typing import Annotated, Any

import typer

from kanban_docker.board import cards
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.cli.show import aimed
from kanban_docker.lanes import loader
from kanban_docker.lanes.file import LanesError
from kanban_docker.lanes.model import Config
from kanban_docker.operations.diagnostics import Severity, find
from kanban_docker.operations.ps import measure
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
    found = find(board, config.dispatcher.stranded_threshold, cards.resolve(board, task) if task else None, severity)
    if as_json:
        by_card: dict[str, dict[str, Any]] = {}
        for diagnostic in found:
            card = diagnostic.card
            facts = {"task_id": card.id, "title": card.title, "status": card.status, "assignee": card.assignee}
            entry = by_card.setdefault(card.id, {**facts, "diagnostics": []})
            entry["diagnostics"].append(diagnostic._replace(why=aimed(diagnostic.why)).to_json())
        return output.as_json(list(by_card.values()))
    for diagnostic in found:
        print(
            output.status(diagnostic.severity),
            output.line(f" {diagnostic.card.id}  {diagnostic.kind}  {diagnostic.card.title}"),
        )
        advice = f"{diagnostic.title}. {diagnostic.why.cause}\n{diagnostic.why.cure or ''}"
        output.say(output.aimed(advice.strip()), indent="    ")
    if not found:
        output.hint("Nothing needs attention.")
    return None


def ps(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the workers that are running, with their CPU and memory."""
    workers, outages = measure(common.open_board(ctx))
    for outage in outages:
        output.warn(outage)
    if as_json:
        return output.as_json([worker._asdict() for worker in workers])
    rows = (
        (
            worker.task_id,
            worker.run_id,
            worker.lane,
            (worker.container_id or worker.runtime)[:12],
            format_duration(worker.seconds),
            "-" if worker.cpu_percent is None else f"{worker.cpu_percent:.0f}%",
            "-" if worker.memory_bytes is None else format_size(worker.memory_bytes),
            worker.title,
        )
        for worker in workers
    )
    return output.table(
        ("ID", "RUN", "LANE", "WHERE", "UP", "CPU", "MEMORY", "TITLE"), rows, empty="Nothing is running."
    )
