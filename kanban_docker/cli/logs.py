"""Verbs that print logs and events."""

import codecs
import math
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from kanban_docker.board import cards, events, log_files
from kanban_docker.board.log_files import CardLog
from kanban_docker.cli import common, output
from kanban_docker.cli.common import Assignee, CardId, Tenant
from kanban_docker.cli.show import print_event
from kanban_docker.errors import NotFound
from kanban_docker.operations import queries


def _a_number(value: float) -> float:
    if math.isnan(value):  # It passes any range check.
        raise typer.BadParameter("it is not a number.")
    return value


Interval = Annotated[float, typer.Option(min=0.01, max=3600, callback=_a_number, help="Seconds between looks.")]
_EARLIER_OUTPUT = 16 * 1024


class _Printer:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._line_is_open = False

    def print(self, blocks: Iterable[bytes]) -> None:
        for text in filter(None, map(self._decoder.decode, blocks)):
            output.say(text, end="")
            self._line_is_open = not text.endswith("\n")

    def end_line(self) -> None:
        if self._line_is_open:
            output.say()
        self._line_is_open = False


class _Follower:
    """Reads what is added to a log, and goes on to the new file when a full one is set aside."""

    def __init__(self, path: Path, earlier_bytes: int) -> None:
        self._path = path
        self._file = self._open()
        if self._file:
            self._file.seek(max(0, self._file.seek(0, os.SEEK_END) - earlier_bytes))

    def news(self) -> Iterator[bytes]:
        newer = None if self._is_current() else self._open()
        yield from self._rest()
        if newer:
            self.close()
            self._file = newer
            yield from self._rest()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self) -> BinaryIO | None:
        return open(self._path, "rb") if self._path.is_file() else None

    def _is_current(self) -> bool:
        with suppress(FileNotFoundError):
            return self._file is not None and os.path.samestat(os.fstat(self._file.fileno()), self._path.stat())
        return False

    def _rest(self) -> Iterator[bytes]:
        while self._file and (block := self._file.read(2**20) + self._file.readline(2**20)):
            yield block


def log(
    ctx: typer.Context,
    task_id: CardId,
    tail: Annotated[int | None, typer.Option(min=0, help="Only the last so many bytes.")] = None,
    run: Annotated[int | None, typer.Option(metavar="N", help="Only this run, by its number in `runs`.")] = None,
) -> None:
    """Print what a card's workers wrote to stdout and stderr."""
    board, task_id = common.open_card(ctx, task_id)
    pieces = CardLog(board.paths.log(task_id)).whole() if run is None else queries.output_of_run(board, task_id, run)
    if not pieces:
        raise NotFound(f"{task_id} has no log yet. See `kanban-docker why {task_id}`.")
    printer = _Printer()
    printer.print(log_files.read(pieces if tail is None else log_files.last_bytes(pieces, tail)))
    printer.end_line()


def tail(ctx: typer.Context, task_id: CardId, interval: Interval = 0.2) -> None:
    """Follow a card's events and output, until it is done or archived."""
    board, task_id = common.open_card(ctx, task_id)
    follower = ctx.with_resource(closing(_Follower(board.paths.log(task_id), _EARLIER_OUTPUT)))
    printer, seen = _Printer(), 0
    while True:
        with board.read():
            card, news = cards.get(board, task_id), events.of_card(board, task_id, seen)
        # A run's output belongs between its start and whatever was recorded after that.
        start = max((index + 1 for index, event in enumerate(news) if event.kind == "spawned"), default=0)
        for index, event in enumerate(news):
            if index == start:
                printer.print(follower.news())
            printer.end_line()
            print_event(event)
            seen = event.id
        printer.print(follower.news())
        if card.status in ("done", "archived"):
            return printer.end_line()
        time.sleep(interval)


def watch(
    ctx: typer.Context,
    assignee: Assignee = None,
    tenant: Tenant = None,
    kinds: Annotated[str | None, typer.Option(help="Only these events, such as completed,blocked.")] = None,
    interval: Interval = 0.2,
) -> None:
    """Follow the events of the whole board."""
    board, assignee = common.open_board(ctx), cards.assignee_name(assignee)
    wanted, seen = set((kinds or "").replace(",", " ").lower().split()), events.last_id(board)
    output.note(f"Watching board '{board.paths.slug}'. Ctrl-C stops.")
    while True:
        for event in (news := events.since(board, seen)):
            seen, card = event.id, cards.find(board, event.task_id)
            is_wanted = card and assignee in (None, card.assignee) and tenant in (None, card.tenant)
            if card and is_wanted and (not wanted or event.kind in wanted):
                print_event(event, f"{card.id} lane={card.assignee or '-'}")
        if not news:
            time.sleep(interval)
