"""A card on a Python and Node project with a database: a warm setup cache against a cold one."""

import itertools

from tests.bench.containers import CLOCK, clock_of, since
from tests.bench.measuring import operator, side_by_side
from tests.support.index import Index
from tests.support.shop import TOKEN, shop


def run():
    with operator() as kanban, Index(TOKEN) as index:
        repo, lane = shop(kanban.home.parent / "shop", index)
        del lane["check"]
        kanban.configure(coder={**lane, "command": CLOCK})
        kanban.env["INDEX_TOKEN"] = TOKEN
        kanban.serve()
        numbers = itertools.count()

        def warm():
            return since(lambda: clock_of(kanban, kanban.add(lane="coder")))

        def cold():
            repo.commit({"requirements.txt": f"pricing==1.0  # {next(numbers)}\n"})
            return warm()

        yield (
            "A card with setup and PostgreSQL to its first instruction, warm cache",
            *side_by_side(cold, warm, rounds=7)[::-1],
            "cold cache",
        )
