"""Costs that must not grow faster than the work: counted in SQLite's steps and in memory, never in time."""

import json
import random
import subprocess
import sys

import pytest

from kanban_docker.board import cards, creation
from kanban_docker.operations import moves
from kanban_docker.operations.actors import Actor

ORDERS = {
    "first to last": list,
    "last to first": lambda ids: ids[::-1],
    "shuffled": lambda ids: random.Random(0).sample(ids, len(ids)),
    "every other one first": lambda ids: ids[1::2] + ids[::2],
}
# The kernel's own figure takes in SQLite's memory. That of getrusage would start from the parent's.
PEAK_MEMORY = """
import atexit, re, sys
from pathlib import Path
from kanban_docker.cli.main import main

atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1], file=sys.stderr))
main()
"""


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_completing_the_parents_of_one_card_is_linear(board, order):
    def steps_per_parent(count):
        steps = []
        with board.write():
            parents = [creation.create(board, creation.NewCard("parent")).id for _ in range(count)]
            child = creation.create(board, creation.NewCard("child", parents=parents)).id
            board._db.set_progress_handler(lambda: bool(steps.append(1)), 1)
            for parent in order(parents):
                assert cards.get(board, child).status == "todo"
                moves.complete(board, Actor(), parent)
            board._db.set_progress_handler(None)
        assert cards.get(board, child).status == "ready"
        return len(steps) / count

    assert steps_per_parent(600) < 1.1 * steps_per_parent(50)


def add_cards(board, count):
    with board.write():
        board.execute(
            """
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
            INSERT INTO tasks (id, title, body, status, priority, created_at)
            SELECT 't_' || lower(hex(randomblob(8))), 'Card ' || n, hex(zeroblob(500)), 'ready', n % 3, n FROM numbers
            """,
            count,
        )


@pytest.mark.parametrize("words", [["list", "--json"], ["list"]], ids=" ".join)
def test_listing_takes_no_more_memory_on_a_larger_board(operator, words):
    def peak_mib(listed):
        command = [sys.executable, "-c", PEAK_MEMORY, "--home", operator.home, *words]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        rows = json.loads(done.stdout) if "--json" in words else done.stdout.splitlines()[1:]
        assert len(rows) == listed
        return int(done.stderr) / 1024

    add_cards(operator.board, 6_000)
    small = peak_mib(6_000)
    add_cards(operator.board, 34_000)

    assert peak_mib(40_000) < small + 10  # The bodies of the new cards alone are 32 MiB.
