"""Checks everything that a card needs in order to run."""

import shutil
from collections.abc import Iterator
from contextlib import closing

import typer

from kanban_docker.board import wakeup
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output, probing
from kanban_docker.cli.common import AsJson
from kanban_docker.cli.probing import Check
from kanban_docker.dispatch import disk, status
from kanban_docker.dispatch.inputs import missing_secrets
from kanban_docker.errors import KanbanError
from kanban_docker.lanes import hermes, loader
from kanban_docker.lanes.model import Config
from kanban_docker.operations.explain import SUSPENDED
from kanban_docker.runtimes.docker import capabilities, images
from kanban_docker.runtimes.docker.engine import Engine


def doctor(ctx: typer.Context, as_json: AsJson = False) -> None:
    """Check the board, lanes.toml, the engine and images, and prove the sandbox with a real container."""
    checks = list(_checks(ctx))
    if as_json:
        output.as_json([check._asdict() for check in checks])
    else:
        rows = ((name, result, output.aimed(detail)) for name, result, detail in checks)
        output.table(("CHECK", "RESULT", "DETAIL"), rows, cut=False)
    raise typer.Exit(any(check.result == "failed" for check in checks))


def _checks(ctx: typer.Context) -> Iterator[Check]:
    home, config, board = common.home_of(ctx), Config(), None
    try:
        board = common.open_board(ctx, make_home=True)
        yield from _board(board)
    except KanbanError as error:
        yield Check("board", "failed", str(error))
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
    if hermes.installation(home):
        yield Check("hermes", "ok", f"Shares this board. Its profiles: {', '.join(sorted(hermes.profiles(home)))}")
        yield from (Check("hermes", "warning", caution) for caution in hermes.cautions(home))
    needs_engine = not config.lanes or any(lane.in_container for lane in config.lanes.values())
    try:
        with closing(Engine()) as engine:
            yield from _engine(engine, config, board)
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


def _engine(engine: Engine, config: Config, board: Board | None) -> Iterator[Check]:
    yield Check(
        "engine", "ok", f"Docker {engine.info['ServerVersion']} at {engine.endpoint} (context: {engine.context})"
    )
    for capability in capabilities.describe(engine.info, engine.endpoint):
        yield Check("engine", "ok" if capability.is_handled else "warning", capability.text)
    used = [source for lane in config.lanes.values() if lane.in_container for source in images.needed_by(lane.spec)]
    if capabilities.uses_socket_volume(engine.info):
        used.append(images.shipped("worker"))  # The relay runs in it.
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
        yield from probing.local(board, present[0], capabilities.has_security_option(engine.info, "rootless"))
    if board and any(lane.kind.is_remote for lane in config.lanes.values()):
        yield from probing.nodes(board)
