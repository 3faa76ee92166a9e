"""What every request shares."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from kanban_docker.board import identity
from kanban_docker.board.sessions import Pass
from kanban_docker.board.store import Board
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.lanes.model import Config

_POLL = 0.04
_LONGEST_WAIT = 10.0  # Pages show ages, which change although the board does not.


class Visit(NamedTuple):
    """A signed-in request."""

    operator: Pass
    slug: str
    version: str  # From before the page's own reads, so that no change is missed.
    began: float


class Site:
    def __init__(
        self, dispatcher: Dispatcher, closing: threading.Event, host_names: set[str], public_url: str | None
    ) -> None:
        self.dispatcher, self.closing = dispatcher, closing
        self.host_names, self.public_url = host_names, public_url
        # Not the dispatcher's connection, so that a slow search never holds up a pass.
        self.board = Board(dispatcher.board.paths)
        # SQLite counts only other connections' commits, so this one never writes.
        self._watcher = Board(dispatcher.board.paths)
        self._life = os.urandom(4).hex()
        # Browsers share cookies between the ports of a host, so each board has its own.
        self.cookie = f"kanban_{identity.instance(self.board)}"
        self._last_pass = dispatcher.passes, time.monotonic()

    @property
    def config(self) -> Config:
        return self.dispatcher.lanes.current

    def version(self) -> str:
        """Changes whenever the board does, whoever wrote to it."""
        return f"{self._life}-{self._watcher.outside_version()}"

    def seconds_stalled(self) -> float:
        """For how long callers of this have seen the dispatcher finish no pass."""
        if self.dispatcher.passes != self._last_pass[0]:
            self._last_pass = self.dispatcher.passes, time.monotonic()
        return time.monotonic() - self._last_pass[1]

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        """Or until it is time to answer anyway."""
        give_up = time.monotonic() + _LONGEST_WAIT
        while not (self.closing.is_set() or time.monotonic() > give_up or await run_in_threadpool(condition)):
            await asyncio.sleep(_POLL)


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _operator(request: Request) -> str:
    return str(request.state.visit.operator.name)


OurSite = Annotated[Site, Depends(_site)]
Operator = Annotated[str, Depends(_operator)]
