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
from kanban_docker.dispatch.loop import serving
from kanban_docker.errors import KanbanError
from kanban_docker.home import BoardPaths, lanes_file
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.runtimes.protocol import Unreachable
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.server.listening import listening
from kanban_docker.workspaces.untrusted import remove_tree


@contextmanager
def throwaway_board(config: dict[str, Any], inside: Path | None = None) -> Iterator[Board]:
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


def run_until_idle(board: Board, patience: float = threading.TIMEOUT_MAX) -> None:
    logging.getLogger("kanban_docker").addHandler(logging.NullHandler())
    with serving(board) as server, listening(server.dispatcher):
        timer = threading.Timer(patience, server.stop)
        timer.start()
        try:
            server.run(until_idle=True)
        finally:
            timer.cancel()
        if server.dispatcher.disk.shortage:
            raise KanbanError(server.dispatcher.disk.shortage)
        for problem in server.dispatcher.readiness.problems.values():
            raise KanbanError(problem)
