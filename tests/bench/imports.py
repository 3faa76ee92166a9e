"""`import`, as a whole process, of a long plan beside a short one."""

import itertools

from tests.bench.measuring import operator, side_by_side, timed

_BODY = "Change the module so that it does what the title says.\n\n- Add a test.\n- Keep the manual true.\n"


def run():
    with operator() as kanban:
        kanban.configure()
        names = itertools.count()

        def importing(count):
            waits = {n: f"after: Step {n - 1}\n" for n in range(1, count, 5)}
            plan = f"# Plan {next(names)}\n" + "".join(
                f"## Step {n}\n{waits.get(n, '')}{_BODY}\n" for n in range(count)
            )
            return timed(lambda: kanban.run("import", "-", "--assignee", "sh", input=plan))

        five, many, most = side_by_side(*(lambda n=n: importing(n) for n in (5, 500, 5000)), rounds=9)
    yield "A plan of 500 cards", many, five, "a plan of 5"
    yield "A plan of 5,000 cards", most, many, "a plan of 500"
