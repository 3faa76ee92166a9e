"""Against `docker run` with its default flags, on the same engine and image."""

import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import docker
import psutil

from kanban_docker.board import cards, claims
from kanban_docker.runtimes.docker import images
from tests.bench.measuring import operator, scaled, side_by_side, timed
from tests.support.own_engine import bridged_engine
from tests.support.waiting import wait_for

IMAGE = images.shipped("worker").tag
CARDS = scaled(200, quick=4)
BARE = "bare engine calls, with no network, mount or limit"
CLOCK = ["date", "+%s%N"]


def lane(*command):
    return {"command": list(command), "on_success": "complete"}


def docker_run():
    """When its first and only instruction ran, in milliseconds."""
    return int(subprocess.check_output(["docker", "run", "--rm", IMAGE, *CLOCK])) / 1e6


def bare(command):
    """The least that the engine can do for a container and its output."""
    with closing(docker.from_env(version="1.41")) as client:
        api = client.api
        made = api.create_container(IMAGE, command, network_disabled=True, host_config={"NetworkMode": "none"})
        api.start(made)
        api.wait(made)
        output = api.logs(made)
        api.remove_container(made)
    return output


def clock_of(kanban, card):
    kanban.wait_status(card, "done")
    wait_for(lambda: not kanban.containers())
    return int(kanban.runs(card)[0].summary) / 1e6


def since(action):
    started = time.time() * 1000
    return action() - started


def starts(kanban):
    def chain():
        with kanban.board.write():
            parent = kanban.add(lane="clock")
            child = kanban.add(lane="clock", parents=[parent])
        return clock_of(kanban, child) - clock_of(kanban, parent)

    ours, theirs, floor = side_by_side(
        lambda: since(lambda: clock_of(kanban, kanban.add(lane="clock"))),
        lambda: since(docker_run),
        lambda: since(lambda: int(bare(CLOCK)) / 1e6),
        rounds=30,
    )
    yield "Stored card to its worker's first instruction", ours, theirs, "`docker run`"
    yield "The same", ours, floor, BARE
    ours, theirs = side_by_side(chain, lambda: -docker_run() + docker_run(), rounds=20)
    yield "Parent's last instruction to its child's first", ours, theirs, "two `docker run`s"


def deaths(kanban):
    stream, delays = kanban.engine.api.events(filters={"label": kanban.label, "event": "die"}, decode=True), []
    for _ in range(scaled(20)):
        card = kanban.add(lane="sleeper", max_retries=1)
        container = wait_for(lambda card=card: (claim := claims.active_on(kanban.board, card)) and claim.handle)
        kanban.engine.api.kill(container, "TERM")
        while kanban.card(card).status == "running":
            time.sleep(0.001)
        delays.append(time.time() * 1000 - next(stream)["timeNano"] / 1e6)
    stream.close()
    yield "The engine's `die` event to the ending recorded", statistics.median(delays), None, ""


def throughput():
    def ours():
        with operator() as kanban:
            kanban.configure({"max_running": 8}, empty=lane("true"))
            for _ in range(CARDS):
                kanban.add(lane="empty")
            taken = timed(lambda: kanban.run("serve", "--until-idle"))
            assert cards.totals(kanban.board) == {"done": CARDS}
            return taken

    def theirs():
        return timed(
            lambda: subprocess.check_call(f"seq {CARDS} | xargs -P8 -I@ docker run --rm {IMAGE} true", shell=True)
        )

    def floor():
        with ThreadPoolExecutor(8) as pool:
            return timed(lambda: list(pool.map(bare, [["true"]] * CARDS)))

    taken = [
        statistics.median(column)
        for column in zip(*[(ours(), theirs(), floor()) for _ in range(scaled(3))], strict=True)
    ]
    yield f"{CARDS} empty cards, 8 at a time, start-up included", *taken[:2], "`xargs -P8 docker run --rm`"
    yield "The same", taken[0], taken[2], BARE


def footprint(kanban, server):
    def cpu_percent(seconds):
        return server.cpu_percent(scaled(seconds)) or 0.001

    yield "CPU with nothing running, % of a core", cpu_percent(20), None, ""
    made = [kanban.add(lane="chatty") for _ in range(CARDS)]
    wait_for(lambda: all(kanban.log(card).count("\n") > 1 for card in made), timeout=300)
    yield f"CPU with {CARDS} containers each logging a line a second, % of a core", cpu_percent(10), None, ""
    yield "Memory then, MB", server.memory_info().rss / 1e6, None, ""


def run():
    with bridged_engine():
        yield from throughput()
        yield from served()


def served():
    with operator() as kanban:
        chatty = lane("sh", "-c", "while echo working; do sleep 1; done")
        kanban.configure({"max_running": 200}, clock=lane(*CLOCK), sleeper=lane("sleep", "600"), chatty=chatty)
        server = psutil.Process(kanban.serve().pid)
        yield from starts(kanban)
        yield from deaths(kanban)
        yield from footprint(kanban, server)
