"""What every request shares."""

import threading
import time
from collections.abc import Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from kanban_docker.board.search import SearchIndex
from kanban_docker.board.store import Board
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.model import Config
from kanban_docker.operations import access
from kanban_docker.operations.access import Session
from kanban_docker.operations.actors import Actor
from kanban_docker.server.dashboard.tickets import Tickets
from kanban_docker.server.dashboard.watcher import Watcher


class SignedIn(NamedTuple):
    """What is known of a signed-in request."""

    session: Session
    version: str  # From before the page's own reads, so that no change is missed.
    began: float


class Site:
    def __init__(
        self,
        paths: BoardPaths,
        lanes: LiveConfig,
        reconcile_count: Callable[[], int],
        closing: threading.Event,
        host_names: set[str],
        public_url: str | None,
    ) -> None:
        self._lanes, self.reconcile_count = lanes, reconcile_count
        self.host_names, self.public_url = host_names, public_url
        # Not the dispatcher's connection, so that a slow search never holds up a pass.
        self.board = Board(paths)
        self.watcher = Watcher(paths, closing)
        self.search = SearchIndex(paths)
        self.tickets = Tickets(self.board)
        # Boards may take turns on one port, so a browser stores a session for each.
        self.storage_key = f"kanban-{access.public_id(self.board)}"
        self._last_pass = reconcile_count(), time.monotonic()

    @property
    def config(self) -> Config:
        return self._lanes.current

    def runs_scripts(self, lane_name: str | None) -> bool:
        """Whether a lane's cards have a script for a body, which is not to be read as Markdown."""
        lane = self.config.spec_of(lane_name)
        return bool(lane and "KANBAN_BODY" in " ".join(lane.command or ()))

    def seconds_stalled(self) -> float:
        """For how long callers of this have seen the dispatcher finish no pass."""
        if self.reconcile_count() != self._last_pass[0]:
            self._last_pass = self.reconcile_count(), time.monotonic()
        return time.monotonic() - self._last_pass[1]


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _operator(request: Request) -> Actor:
    return Actor(request.state.signed_in.session.name, may_name_paths=False)


OurSite = Annotated[Site, Depends(_site)]
Operator = Annotated[Actor, Depends(_operator)]
