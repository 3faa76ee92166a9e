"""Shows how far a pull or a build has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from kanban_docker.cli import output


@contextmanager
def shown() -> Iterator[Callable[[str], None]]:
    """Yield a function that takes the latest news. A terminal shows one line, which goes away; a pipe gets each."""
    console = Console(stderr=True)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield output.note
        return
    text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = SpinnerColumn(), TimeElapsedColumn(), text
    with Progress(*columns, console=console, transient=True, expand=True, redirect_stdout=sys.stdout.isatty()) as line:
        task = line.add_task("", total=None, visible=False)
        yield lambda news: line.update(task, description=output.line(news), visible=True, refresh=True)
