import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from kanban_docker.workspaces.untrusted import remove_tree
from tests.support.engine import connect
from tests.support.operator import Operator


def scaled(full, *, quick=1):
    """A size. BENCH=quick only shows that a part still runs."""
    return quick if os.environ.get("BENCH") == "quick" else full


def timed(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def side_by_side(*measures, rounds):
    """The median of each, taken in turns so that a busy moment falls on all alike. A first round warms up."""
    taken = [[measure() for measure in measures] for _ in range(scaled(rounds) + 1)][1:]
    return [statistics.median(column) for column in zip(*taken, strict=True)]


@contextmanager
def folder():
    path = Path(tempfile.mkdtemp())
    try:
        yield path
    finally:
        remove_tree(path)


@contextmanager
def operator():
    with folder() as path, connect() as engine, Operator(path / "home") as made:
        made.engine = engine
        yield made
