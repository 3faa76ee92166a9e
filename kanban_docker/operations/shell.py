"""`shell`: a card's workspace in its lane's sandbox, without the lane's secrets or a token."""

import dataclasses
import os
from collections.abc import Callable
from contextlib import closing

from kanban_docker.board import branches, cards
from kanban_docker.board.store import Board
from kanban_docker.dispatch import admission, inputs, workdirs
from kanban_docker.errors import Invalid
from kanban_docker.lanes.model import Config
from kanban_docker.runtimes import shared_folder
from kanban_docker.runtimes.protocol import RunFolder
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.workspaces import layers, setup_cache
from kanban_docker.workspaces.untrusted import remove_tree


def open_shell(board: Board, config: Config, task_id: str, command: list[str], tell: Callable[[str], None]) -> int:
    """Run a command, or a shell, in the card's sandbox. Return its exit status."""
    with closing(Runtimes(board)) as runtimes:
        return _open_shell(board, config, runtimes, task_id, command, tell)


def _open_shell(
    board: Board, config: Config, runtimes: Runtimes, task_id: str, command: list[str], tell: Callable[[str], None]
) -> int:
    card, runtime = cards.get(board, task_id), runtimes.local_containers
    lane = config.spec_of(card.assignee)
    if lane is None or not lane.in_container:
        raise Invalid(f"{task_id} is not on a container lane, so it has no sandbox. See `kanban-docker lanes`.")
    if not runtime.is_ready(lane):
        runtime.prepare(lane, tell)
    place = admission.place_of(board, config, card, runtimes.sockets(lane))
    branch = branches.find(board, task_id)
    if place.repo and not (branch and place.folder.is_dir() and not branch.clone_on_host):
        raise Invalid(f"{task_id} has no clone from a container run. See its work with `kanban-docker diff {task_id}`.")
    lane = workdirs.for_card(board, task_id, lane)
    if workdirs.missing(lane, [place.folder]):
        lane = dataclasses.replace(lane, workdir=None)
    shell_id = -os.getpid()  # No run has this id, so the dispatcher leaves the container alone.
    shared_folder.install(board.paths)
    try:
        launch = inputs.gather(board, task_id, card.assignee or "", lane, place.folder, shell_id)
        if branch:
            tell(f"The clone is read-only here. To change the work, commit to {branch.name} in {branch.repo}.")
        elif card.status in ("ready", "running"):
            tell(f"The card is {card.status}, so its workspace is read-only here. Block it to make changes.")
        launch = dataclasses.replace(launch, read_only=bool(branch) or card.status in ("ready", "running"))
        if branch and (key := setup_cache.given_to(board.paths, place.folder).key):
            setup_cache.Entry(board.paths, key).show_paths(
                place.folder, layers.Borrower(launch.folder.root, runtime.can_mount)
            )
        return runtime.open_shell(dataclasses.replace(launch, layers=layers.Layers.of(launch.folder.root)), command)
    finally:
        remove_tree(RunFolder.of(board.paths, shell_id).root)
