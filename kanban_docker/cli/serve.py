"""`serve` and `dispatch`: the verbs that run cards."""

import dataclasses
import logging
import os
import resource
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from kanban_docker.board import cards, submissions
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, DryRun
from kanban_docker.dispatch.loop import open_loop
from kanban_docker.dispatch.single_pass import dispatch_once
from kanban_docker.errors import Invalid, NotFound
from kanban_docker.operations.explain import explain
from kanban_docker.server import addresses
from kanban_docker.server.listening import listening

log = logging.getLogger("kanban_docker")
_NAMED_AT_EXIT = 5


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.note(self.format(record))


def _report_to_stderr(*loggers: str) -> None:
    handler = _Notes()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.addHandler(logging.NullHandler())
    for name in loggers:
        logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).setLevel(logging.INFO)


def serve(
    ctx: typer.Context,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once nothing runs and nothing can start without a person.")
    ] = False,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Also serve the dashboard, and the API for pull lanes.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="A PEM certificate. Required off loopback.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its key, if that is in another file.")] = None,
    public_url: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="KANBAN_PUBLIC_URL", help="Where browsers reach it, if not at --listen."),
    ] = None,
) -> None:
    """Run cards as they become ready. When this stops, workers keep running for the next one to adopt."""
    if (tls_cert and not listen) or (tls_key and not tls_cert):
        raise Invalid("--tls-key needs --tls-cert, and both need --listen.")
    address = addresses.parse_address(listen, tls_cert, tls_key) if listen else None
    public_url = addresses.parse_public_url(public_url) if public_url else None
    _report_to_stderr("kanban_docker")
    with suppress(ValueError, OSError):  # Each worker costs several sockets, and the usual limit is 1,024.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2**16) if most > 0 else 2**13, most))
    if webhook_url := os.environ.get("KANBAN_WEBHOOK_URL", "").strip():
        from kanban_docker.server.webhook import notifying  # Before the servers' thread loads the same packages
    board = common.open_board(ctx, make_home=not until_idle)
    with open_loop(board) as loop, ExitStack() as stack:
        url = stack.enter_context(listening(loop.dispatcher, address, public_url))
        addresses.announce(board, (public_url or url) if url else None)
        if webhook_url:
            stack.enter_context(notifying(board, loop.dispatcher.lanes, webhook_url, addresses.announced(board)))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.stop())
        lanes = ", ".join(loop.dispatcher.lanes.current.lanes) or "none yet (`kanban-docker init` writes one)"
        log.info("serving board '%s' of %s; lanes: %s", board.paths.slug, board.paths.home, lanes)
        if url:
            log.info("listening on %s; the API is described at %s/docs", url, url)
            log.info("to open the dashboard: kanban-docker dashboard")
        loop.run(until_idle=until_idle, wait_for_pullers=bool(url))
        if until_idle:
            _say_what_waits(board)


def _say_what_waits(board: Board) -> None:
    """Name the cards that are stuck or have yet to land, since going idle looks like success."""
    waiting = [each.task_id for each in submissions.awaiting_landing(board)]
    for status in ("blocked", "ready"):
        waiting += [card.id for card in cards.search(board, status=status, limit=_NAMED_AT_EXIT + 1)]
    for task_id in waiting[:_NAMED_AT_EXIT]:
        with suppress(NotFound):  # Deleted meanwhile
            reason = explain(board, task_id)
            output.hint(f"{task_id}: {reason.cause}\n  {reason.cure or ''}".rstrip())
    if len(waiting) > _NAMED_AT_EXIT:
        output.hint("More cards wait: kanban-docker list")


def dispatch(
    ctx: typer.Context,
    dry_run: DryRun = False,
    max_running: Annotated[
        int | None, typer.Option("--max", min=0, help="Workers at once, instead of max_running.")
    ] = None,
    failure_limit: Annotated[int | None, typer.Option(min=1, help="Instead of the one in lanes.toml.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make one pass: collect workers that have ended, and start cards that are ready."""
    _report_to_stderr("kanban_docker.dispatch.readiness")
    result = dispatch_once(
        common.open_board(ctx), max_running=max_running, failure_limit=failure_limit, dry_run=dry_run
    )
    if as_json:
        output.as_json(dataclasses.asdict(result))
    elif result.served:
        output.say("`serve` is running on this board and starts cards by itself, so there is nothing to do.")
    else:
        report = {
            "Would start" if dry_run else "Started": [card["task_id"] for card in result.spawned],
            "Completed": result.completed,
            "Crashed": result.crashed,
            "Timed out": result.timed_out,
            "To be tried later": result.rate_limited,
            "Out of attempts": result.auto_blocked,
            "No assignee": result.skipped_unassigned,
            "No such lane": result.skipped_nonspawnable,
            "Lane is full": [card["task_id"] for card in result.skipped_per_profile_capped],
        }
        lines = [f"{name} ({len(ids)}): {' '.join(ids[:20])}" for name, ids in report.items() if ids]
        if result.reclaimed:
            lines.append(f"Reclaimed ({result.reclaimed})")
        output.say("\n".join(lines) or "Nothing to start.")
    for problem in result.problems:
        output.error(problem)
    raise typer.Exit(bool(result.problems))
