"""Verbs that print logs and events."""

import codecs
import math
import time
from pathlib import Path
from typing import Annotated

import typer

from kanban_docker.board import cards, events
from kanban_docker.cli import common, output
from kanban_docker.cli.common import Assignee, CardId, Tenant
from kanban_docker.cli.show import print_event
from kanban_docker.errors import NotFound


def _a_number(value: float) -> float:
    if math.isnan(value):  # It passes any range check.
        raise typer.BadParameter("it is not a number.")
    return value


Interval = Annotated[float, typer.Option(min=0.01, max=3600, callback=_a_number, help="Seconds between looks.")]
_EARLIER_OUTPUT = 16 * 1024


class _LogPrinter:
    def __init__(self, path: Path, last_bytes: int | None) -> None:
        self._path = path
        self._position = max(0, path.stat().st_size - last_bytes) if path.exists() and last_bytes is not None else 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._line_is_open = False

    def print_news(self) -> None:
        if not self._path.exists():
            return
        with open(self._path, "rb") as file:
            file.seek(self._position if self._position <= file.seek(0, 2) else 0)  # Shorter: it was set aside.
            while text := self._decoder.decode(file.read(2**20) + file.readline(2**20)):
                output.say(text, end="")
                self._line_is_open = not text.endswith("\n")
            self._position = file.tell()

    def end_line(self) -> None:
        if self._line_is_open:
            output.say()
        self._line_is_open = False


def log(
    ctx: typer.Context,
    task_id: CardId,
    tail: Annotated[int | None, typer.Option(min=0, help="Only the last so many bytes.")] = None,
) -> None:
    """Print what a card's workers wrote to stdout and stderr."""
    board, task_id = common.open_card(ctx, task_id)
    if not board.paths.log(task_id).exists():
        raise NotFound(f"{task_id} has no log yet. See `kanban-docker why {task_id}`.")
    printer = _LogPrinter(board.paths.log(task_id), tail)
    printer.print_news()
    printer.end_line()


def tail(ctx: typer.Context, task_id: CardId, interval: Interval = 0.2) -> None:
    """Follow a card's events and output, until it is done or archived."""
    board, task_id = common.open_card(ctx, task_id)
    printer, seen = _LogPrinter(board.paths.log(task_id), _EARLIER_OUTPUT), 0
    while True:
        with board.read():
            card, news = cards.get(board, task_id), events.of_card(board, task_id, seen)
        # A run's output belongs between its start and whatever was recorded after that.
        start = max((index + 1 for index, event in enumerate(news) if event.kind == "spawned"), default=0)
        for index, event in enumerate(news):
            if index == start:
                printer.print_news()
            printer.end_line()
            print_event(event)
            seen = event.id
        printer.print_news()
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
