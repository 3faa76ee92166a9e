"""On a real Swarm of two engines: a card against a bare job, and the dispatcher under 1,000 simulated runs."""

import asyncio
import json
import signal
import statistics
import time

import psutil
from docker.types import RestartPolicy

from kanban_docker.board import claims
from kanban_docker.lanes.model import Lane
from kanban_docker.runtimes.swarm.jobs import Jobs, Place
from tests.bench.measuring import operator, scaled, side_by_side, timed
from tests.support.operator import SH_IMAGE
from tests.support.swarm import SWARM_SH, two_nodes
from tests.support.waiting import wait_for

RUNS, SECONDS = scaled(1000, quick=10), scaled(20, quick=3)
OUTPUT = b"a line of output, as a test suite or an agent might write one, of about a hundred bytes in all.....\n"


def cards(swarm, kanban):
    api = swarm.manager.api

    def bare():
        made = swarm.manager.services.create(SH_IMAGE, ["true"], restart_policy=RestartPolicy("none"))
        wait_for(lambda: [task for task in made.tasks() if task["Status"]["State"] == "complete"])
        return made.id

    def theirs():
        made = []
        taken = timed(lambda: made.append(bare()))
        api.remove_service(made[0])
        return settled(taken)

    def ours():
        return settled(timed(lambda: kanban.wait_status(kanban.add(), "done")))

    def settled(taken):
        wait_for(lambda: not any(engine.api.containers(all=True, filters={"ancestor": SH_IMAGE}) for engine in engines))
        return taken

    engines = swarm.manager, swarm.node
    yield "An empty card on a Swarm, stored to done", *side_by_side(ours, theirs, rounds=15), "a bare one-shot service"
    with kanban.board.write():
        made = [kanban.add() for _ in range(scaled(80, quick=4))]
    taken = timed(lambda: [kanban.wait_status(card, "done") for card in made])
    yield "Empty cards a second on that Swarm, 8 at a time", len(made) / taken * 1000, None, ""


def simulated(kanban):
    """Runs that the board holds and that a task has taken, with no container behind them."""
    jobs, new_run = (
        Jobs(kanban.paths),
        claims.NewRun("sh", "swarm", Lane(**SWARM_SH).spec.to_json(), "/", 0, None, 900, True),
    )
    for _ in range(RUNS):
        with kanban.board.write():
            claim = claims.take(kanban.board, kanban.add(), new_run)
            claims.mark_started(kanban.board, claim, "task", None, time.time())
        order = {"environment": {"HERMES_KANBAN_CLAIM_LOCK": claim.lock}, "log_size": 2**24}
        job = jobs.offer(claim.run_id, order, kanban.home, "image")
        job.take(Place(task="task", node="node", hostname="node"))
        yield job.record.token


async def report(path, token, delays):
    reader, writer = await asyncio.open_unix_connection(path)
    offset = 0
    while True:
        started, body = time.perf_counter(), OUTPUT * 4
        head = (
            f"POST /report?offset={offset}&phase=working HTTP/1.1\r\nHost: board\r\nAuthorization: Bearer {token}\r\n"
        )
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        reply = json.loads((await reader.readuntil(b"}")).partition(b"\r\n\r\n")[2])
        delays.append((time.perf_counter() - started) * 1000)
        offset = reply["offset"]
        await asyncio.sleep(reply["pause"])


async def load(kanban, tokens):
    server, delays = psutil.Process(kanban.serve().pid), []
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(report(kanban.paths.job_socket, token, delays)) for token in tokens]
        await asyncio.to_thread(wait_for, lambda: len(delays) > 3 * RUNS)
        delays.clear()
        cpu = await asyncio.to_thread(server.cpu_percent, SECONDS)
        rows = [
            (f"Dispatcher's CPU with {RUNS:,} Swarm runs reporting, % of a core", cpu),
            ("Its memory then, MB", server.memory_info().rss / 1e6),
            ("Reports a second", len(delays) / SECONDS),
            ("Answer to a report, median", statistics.median(delays)),
            ("Answer to a report, 99th percentile", statistics.quantiles(delays, n=100)[-1]),
            ("An empty card beside them, stored to done", await asyncio.to_thread(one_card, kanban)),
        ]
        assert len(claims.active(kanban.board)) == RUNS, kanban.said()
        for task in tasks:
            task.cancel()
    return [(*row, None, "") for row in rows]


def one_card(kanban):
    return side_by_side(lambda: timed(lambda: kanban.wait_status(kanban.add(), "done")), rounds=5)[0]


def run():
    with two_nodes() as swarm:
        with operator() as kanban:
            kanban.env["DOCKER_HOST"] = swarm.url
            kanban.configure(sh=SWARM_SH)
            dispatcher = kanban.serve()
            yield from cards(swarm, kanban)
            kanban.kill(dispatcher, signal.SIGTERM)
        with operator() as kanban:
            kanban.env["DOCKER_HOST"] = swarm.url
            kanban.configure({"max_running": 2 * RUNS}, sh=SWARM_SH)
            yield from asyncio.run(load(kanban, list(simulated(kanban))))
