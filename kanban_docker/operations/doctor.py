"""`doctor`: checks all that a card needs to run, and proves the sandbox with a real card on a throwaway board."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal, NamedTuple

from kanban_docker.board import catalog, creation, events, runs, wakeup
from kanban_docker.board.store import Board
from kanban_docker.dispatch import disk, status
from kanban_docker.dispatch.inputs import missing_secrets
from kanban_docker.errors import KanbanError
from kanban_docker.lanes import hermes, loader
from kanban_docker.lanes.model import Config
from kanban_docker.operations.explain import SUSPENDED
from kanban_docker.operations.throwaway import run_until_idle, throwaway_board
from kanban_docker.operations.waiting import Listen
from kanban_docker.runtimes import shared_folder
from kanban_docker.runtimes.docker import builders, capabilities, images
from kanban_docker.runtimes.docker.engine import Engine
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
_NODES_TIMEOUT = 180.0


class Check(NamedTuple):
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def examine(home: Path, board_name: str | None, listen: Listen) -> Iterator[Check]:
    """Run every check. One that fails does not stop the others."""
    with ExitStack() as stack:
        board = None
        try:
            board = stack.enter_context(Board(catalog.choose(home, board_name)))
            yield from _board(board)
        except KanbanError as error:
            yield Check("board", "failed", str(error))
        yield from _lanes_and_engine(home, board, listen)


def _lanes_and_engine(home: Path, board: Board | None, listen: Listen) -> Iterator[Check]:
    config = Config()
    try:
        config = loader.load(home)
        names = ", ".join(config.lanes)
        yield Check("lanes", "ok" if names else "warning", names or "There are none. Run `kanban-docker init`.")
    except KanbanError as error:
        yield from (Check("lanes", "failed", mistake) for mistake in str(error).splitlines())
    if board and (shortage := disk.shortage(board.paths, config.dispatcher)):
        yield Check("disk", "failed", shortage)
    for name, lane in config.lanes.items():
        if missing_secrets(lane.spec) and not (board and wakeup.is_served(board.paths)):
            yield Check(f"lane {name}", "warning", f"If started from this shell, {missing_secrets(lane.spec)}")
        if lane.spec.runs_hermes and not shutil.which("hermes", path=lane.env.get("PATH")):
            yield Check(f"lane {name}", "warning", "It has no command, so it runs `hermes`, which is not on PATH.")
        if lane.auto_pr and not shutil.which("gh"):
            yield Check(f"lane {name}", "warning", "It opens pull requests with `gh`, which is not on PATH.")
    if hermes.installation(home):
        yield Check("hermes", "ok", f"Shares this board. Its profiles: {', '.join(sorted(hermes.profiles(home)))}")
        yield from (Check("hermes", "warning", caution) for caution in hermes.cautions(home))
    needs_engine = not config.lanes or any(lane.in_container for lane in config.lanes.values())
    try:
        with closing(Engine()) as engine:
            yield from _engine(engine, config, board, listen)
    except KanbanError as error:
        yield Check("engine", "failed" if needs_engine else "warning", str(error))


def _board(board: Board) -> Iterator[Check]:
    damage = board.damage()
    yield Check("board", "failed" if damage else "ok", damage or str(board.paths.database))
    is_served, known = wakeup.is_served(board.paths), status.read(board)
    if not is_served:
        yield Check("dispatcher", "warning", "None is running, so no card will start. Run `kanban-docker serve`.")
    elif wakeup.is_suspended(board.paths):
        yield Check("dispatcher", "failed", SUSPENDED)
    else:
        yield Check("dispatcher", "ok", "`serve` is running.")
    for name, lane in known.lanes.items():
        problem = lane.problem or lane.check_problem
        if not problem or problem == known.low_disk:
            continue
        if is_served:
            yield Check(f"lane {name}", "failed" if lane.is_halted else "warning", problem)
        elif lane.is_halted:  # The key may have been replaced since.
            yield Check(f"lane {name}", "warning", f"When `serve` last ran, {problem}")


def _engine(engine: Engine, config: Config, board: Board | None, listen: Listen) -> Iterator[Check]:
    name = capabilities.name(engine.info)
    yield Check("engine", "ok", f"{name} at {engine.endpoint} (context: {engine.context})")
    yield from map(_as_check, capabilities.describe(engine.info, engine.endpoint))
    yield _builder(engine, config)
    used = [source for lane in config.lanes.values() if lane.in_container for source in images.needed_by(lane.spec)]
    if capabilities.needs_own_image(engine.info):
        used.append(images.shipped("worker"))
    present = []
    for source in dict.fromkeys([images.shipped("worker"), *used]):
        try:
            if images.find(engine, source):
                present.append(source.tag)
                yield Check("image", "ok", source.tag)
            elif source in used:
                yield Check("image", "warning", f"{source.tag} is not here yet. Run `kanban-docker images build`.")
        except KanbanError as error:
            yield Check("image", "failed", str(error))
    if not present:
        yield Check("probe", "warning", "There is no image to try the sandbox with. Run `kanban-docker images build`.")
    elif board:
        yield from _probe_here(board, listen, present[0], capabilities.has_security_option(engine.info, "rootless"))
    if board and any(lane.kind.is_remote for lane in config.lanes.values()):
        yield from _probe_nodes(board, listen)


def _as_check(capability: capabilities.Capability) -> Check:
    return Check("engine", "ok" if capability.is_handled else "warning", capability.text)


def _builder(engine: Engine, config: Config) -> Check:
    if capabilities.is_podman(engine.info):
        return Check("builder", "ok", "Podman's own.")
    if not (obstacle := builders.buildkit_obstacle()):
        return Check("builder", "ok", "BuildKit.")
    builds = any(lane.build for lane in config.lanes.values())
    return Check("builder", "warning" if builds else "ok", f"The legacy one, for want of BuildKit. {obstacle}")


def _probe_here(real_board: Board, listen: Listen, image: str, is_rootless: bool) -> Iterator[Check]:
    """Run a probe on a board inside this home, so that its mounts come from the same disk."""
    real_board.paths.make_state()  # A restored backup comes without it.
    config = {"dispatcher": _ON_ANY_DISK, "lanes": {"probe": {**_LANE, "image": image}}}
    with throwaway_board(config, inside=real_board.paths.state) as board:
        with closing(Runtimes(board)) as runtimes:
            yield from map(_as_check, capabilities.describe_route(runtimes.docker.passes_sockets()))
        task_id = _add_card(board, "probe")
        run_until_idle(board, listen)
        yield from _probe_results(board, task_id, image, is_rootless)


def _probe_nodes(real_board: Board, listen: Listen) -> Iterator[Check]:
    """Run a probe on each node of the Swarm that takes jobs."""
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
        run_until_idle(board, listen, _NODES_TIMEOUT)
        for node in found:
            name, about = f"node {node.hostname}", f"Docker {node.version}, id {node.id[:12]}"
            if node.id in probes:
                results = list(_probe_results(board, probes[node.id], "the built-in image", is_rootless=False))
                shown = [check for check in results if check.result != "ok"] or results[-1:]
                yield from (Check(name, check.result, f"{about}: {check.detail}") for check in shown)
            elif problem := problems.get(node.id):
                yield Check(name, "failed", f"{about}: {problem}. See the set-up in docs/scaling.md.")
            else:
                state = "drained, paused or not Linux" if node.is_up else "down"
                yield Check(name, "warning", f"{about}: it gets no jobs, as it is {state}.")


def _add_card(board: Board, lane: str) -> str:
    return creation.create(board, creation.NewCard("probe", assignee=lane, max_retries=1)).id


def _probe_results(board: Board, task_id: str, image: str, is_rootless: bool) -> Iterator[Check]:
    run = runs.of_card(board, task_id)[-1]
    if run.outcome != "completed":
        unplaced = events.latest(board, task_id, "unplaced")
        cause = run.error or run.summary
        if not cause:
            cause = unplaced.payload["reason"] if unplaced else "it is still starting"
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
        cure = f"Set {capabilities.ROUTE_VARIABLE}=volume."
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
