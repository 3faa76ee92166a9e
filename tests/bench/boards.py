"""Against `hermes kanban`, on the very same board file."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from kanban_docker.board import claims, creation, lifecycle
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.lanes.loader import LiveConfig
from tests.bench.filling import fill
from tests.bench.measuring import operator, scaled, side_by_side, timed
from tests.support.operator import SH

HERMES = Path(__file__).parents[2] / ".tools" / "hermes" / "bin"
OURS = Path(sys.executable).with_name("kanban-docker")
INSIDE_HERMES = """
import json, statistics, timeit
from hermes_cli import kanban_db as kb
connection = kb.connect()
def cycle():
    card = kb.create_task(connection, title="x", assignee="elsewhere")
    kb.claim_task(connection, card)
    kb.complete_task(connection, card, summary="done")
work = (lambda: kb.dispatch_once(connection), cycle)
print(json.dumps([1000 * statistics.median(timeit.repeat(each, number=1, repeat=7)) for each in work]))
"""


def cycle(board):
    card = creation.create(board, creation.NewCard("x", assignee="elsewhere"))
    claim = claims.take(board, card.id, claims.NewRun("elsewhere", "manual", "{}", "/nowhere", 0, None, 900, False))
    with board.write():
        claims.release(board, claim.run_id, 0)
        lifecycle.complete(board, card.id, summary="done")


def idle_pass(kanban):
    dispatcher = Dispatcher(kanban.board, LiveConfig(kanban.home), serving=True)
    with closing(dispatcher.runtimes):
        return side_by_side(lambda: timed(dispatcher.reconcile), rounds=50)[0]


def run():
    for count in (100, scaled(100_000, quick=200)):
        with operator() as kanban:
            kanban.configure(elsewhere={**SH, "max_running": 0})
            card, size = fill(kanban.board, count), f"{count:,} cards"
            env = {**kanban.env, "HERMES_HOME": str(kanban.home), "KANBAN_HOME": str(kanban.home)}

            def typed(*command, env=env):
                return lambda: timed(
                    lambda: subprocess.run(
                        command, env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                    )
                )

            for words in (
                ["show", card],
                ["create", "x", "--assignee", "elsewhere"],
                ["stats"],
                ["list"],
                ["list", "--json"],
            ):
                ours, theirs = side_by_side(
                    typed(OURS, *words), typed(HERMES / "hermes", "kanban", *words), rounds=9 if count < 1000 else 3
                )
                yield f"`{' '.join(words) if words[0] == 'list' else words[0]}`, {size}", ours, theirs, "Hermes"
            their_pass, their_cycle = json.loads(
                subprocess.check_output([HERMES / "python", "-c", INSIDE_HERMES], env=env)
            )
            yield f"Idle dispatcher pass, {size}", idle_pass(kanban), their_pass, "Hermes"
            [ours] = side_by_side(lambda: timed(lambda: cycle(kanban.board)), rounds=50)
            yield f"Create, claim and complete, fully synced, {size}", ours, their_cycle, "Hermes"
