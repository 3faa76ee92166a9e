"""Proves the sandbox for `doctor`, with a real card on a throwaway board: here, and on each node of a Swarm."""

from collections.abc import Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from kanban_docker.board import creation, events, runs
from kanban_docker.board.store import Board
from kanban_docker.cli.throwaway import run_until_idle, throwaway_board
from kanban_docker.runtimes import shared_folder
from kanban_docker.runtimes.docker import capabilities
from kanban_docker.runtimes.registry import Runtimes

_SCRIPT = r"""
    echo here > proof
    echo "uid=$(id -u)"
    sed -n 's/^\(CapBnd\|NoNewPrivs\):[[:space:]]*/\1=/p' /proc/self/status
    awk '$2 == "/" { print "root=" substr($4, 1, 2) }' /proc/mounts
    echo "routes=$(sed 1d /proc/net/route | wc -l)"
    if command -v python3 >/dev/null; then echo python=yes; kanban heartbeat; fi
"""
_LANE = {"entrypoint": [], "command": _SCRIPT, "on_success": "complete", "max_runtime": "30s", "memory": "64m"}
_LOCKED_DOWN = {"CapBnd": "0" * 16, "NoNewPrivs": "1", "root": "ro", "routes": "0"}
_ON_ANY_DISK = {"min_free_disk": 1}  # `doctor` checks the free space itself.
_PATIENCE_WITH_NODES = 180.0


class Check(NamedTuple):
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def local(real_board: Board, image: str, is_rootless: bool) -> Iterator[Check]:
    """On a board inside this home, so that its mounts come from the same disk."""
    real_board.paths.make_state()  # A restored backup comes without it.
    config = {"dispatcher": _ON_ANY_DISK, "lanes": {"probe": {**_LANE, "image": image}}}
    with throwaway_board(config, inside=real_board.paths.state) as board:
        task_id = _add_card(board, "probe")
        run_until_idle(board)
        yield from _findings(board, task_id, image, is_rootless)


def nodes(real_board: Board) -> Iterator[Check]:
    with closing(Runtimes(real_board)) as runtimes:
        found = runtimes.swarm.cluster.view().nodes.values()
    lanes = {node.id: {**_LANE, "runtime": "swarm", "constraints": [f"node.id=={node.id}"]} for node in found}
    config = {"dispatcher": {"max_running": len(lanes), "deferral_limit": 1, **_ON_ANY_DISK}, "lanes": lanes}
    real_board.paths.make_state()
    with throwaway_board(config, inside=real_board.paths.state) as board, closing(Runtimes(board)) as runtimes:
        shared_folder.install(board.paths)
        runtimes.swarm.open_links(lambda _: None)
        problems = runtimes.swarm.links.problems(runtimes.swarm.cluster.view())
        probes = {node.id: _add_card(board, node.id) for node in found if node.takes_jobs and node.id not in problems}
        run_until_idle(board, _PATIENCE_WITH_NODES)
        for node in found:
            name, about = f"node {node.hostname}", f"Docker {node.version}, id {node.id[:12]}"
            if node.id in probes:
                findings = list(_findings(board, probes[node.id], "the built-in image", is_rootless=False))
                shown = [check for check in findings if check.result != "ok"] or findings[-1:]
                yield from (Check(name, check.result, f"{about}: {check.detail}") for check in shown)
            elif problem := problems.get(node.id):
                yield Check(name, "failed", f"{about}: {problem}. See the set-up in docs/scaling.md.")
            else:
                state = "drained, paused or not Linux" if node.is_up else "down"
                yield Check(name, "warning", f"{about}: it gets no jobs, as it is {state}.")


def _add_card(board: Board, lane: str) -> str:
    return creation.create(board, creation.NewCard("probe", assignee=lane, max_retries=1)).id


def _findings(board: Board, task_id: str, image: str, is_rootless: bool) -> Iterator[Check]:
    run = runs.of_card(board, task_id)[-1]
    if run.outcome != "completed":
        unplaced = events.latest(board, task_id, "unplaced")
        cause = run.error or run.summary or (unplaced.payload["reason"] if unplaced else "it is still starting")
        yield Check("probe", "failed", f"A container of {image} did not finish: {cause}")
        return
    seen = dict(line.partition("=")[::2] for line in board.paths.log(task_id).read_text().splitlines())
    if (board.paths.workspaces / task_id / "proof").exists():
        yield Check("mounts", "ok", "A file that the container wrote arrived on the host.")
    else:
        yield Check("mounts", "failed", "The engine does not see this home. Share the folder with it.")
    if events.latest(board, task_id, "heartbeat"):
        yield Check("socket", "ok", "The container reached the board's API.")
    elif "python" in seen:
        cure = f"If the engine is in a virtual machine, set {capabilities.ROUTE_VARIABLE}=volume."
        yield Check("socket", "warning", f"The container could not reach the API; only $KANBAN_RESULT works. {cure}")
    else:
        yield Check("socket", "warning", f"Not tried: {image} has no python3. Run `kanban-docker images build`.")
    gaps = [f"{name} is {seen.get(name)}" for name, wanted in _LOCKED_DOWN.items() if seen.get(name) != wanted]
    if seen.get("uid") == "0" and not is_rootless:
        gaps.append("the worker is root")
    if gaps:
        yield Check("sandbox", "failed", f"The engine did not apply it: {', '.join(gaps)}. Upgrade the engine.")
    else:
        yield Check("sandbox", "ok", f"uid {seen.get('uid')}, no capabilities, no network, read-only root.")
