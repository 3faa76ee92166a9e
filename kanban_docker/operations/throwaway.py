"""A board that exists for one command, run by the real dispatcher."""

import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit

from kanban_docker.board.store import Board
from kanban_docker.dispatch.loop import open_loop
from kanban_docker.errors import KanbanError
from kanban_docker.home import BoardPaths, lanes_file
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.operations.waiting import Listen
from kanban_docker.runtimes.protocol import Unreachable
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.workspaces.untrusted import remove_tree


@contextmanager
def throwaway_board(config: dict[str, Any], inside: Path | None = None) -> Iterator[Board]:
    """Make a home with `config` as its lanes.toml. Afterwards remove it, and its workers."""
    home = Path(tempfile.mkdtemp(prefix="kanban-docker-", dir=inside)).resolve()
    try:
        lanes_file(home).write_text(tomlkit.dumps(config))
        with Board(BoardPaths(home)) as board, closing(Runtimes(board)) as runtimes:
            try:
                yield board
            finally:
                for name in {lane.get("runtime", "docker") for lane in config["lanes"].values()}:
                    with suppress(Unreachable):
                        for run_id in runtimes[name].list_workers():
                            runtimes[name].remove(run_id)
                        if kind_of(name).is_remote:
                            runtimes.swarm.links.close_if_unused()
    finally:
        remove_tree(home)


def run_until_idle(board: Board, listen: Listen, timeout: float = threading.TIMEOUT_MAX) -> None:
    """Run cards until none can start, or the time is up. Raises KanbanError if a lane or the disk stopped them."""
    logging.getLogger("kanban_docker").addHandler(logging.NullHandler())
    with open_loop(board) as loop, listen(loop.dispatcher):
        timer = threading.Timer(timeout, loop.stop)
        timer.start()
        try:
            loop.run(until_idle=True)
        finally:
            timer.cancel()
        if loop.dispatcher.disk.shortage:
            raise KanbanError(loop.dispatcher.disk.shortage)
        for problem in loop.dispatcher.readiness.problems.values():
            raise KanbanError(problem)
