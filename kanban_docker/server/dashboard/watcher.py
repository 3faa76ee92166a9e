"""Looks out for changes on behalf of every open page at once."""

import asyncio
import os
import threading
from contextlib import suppress
from typing import NamedTuple

from fastapi.concurrency import run_in_threadpool

from kanban_docker.board.log_files import CardLog
from kanban_docker.board.store import Board
from kanban_docker.errors import Unavailable
from kanban_docker.home import BoardPaths

_INTERVAL = 0.04  # Hermes and workers' logs send no signal.
_LONGEST_WAIT = 10.0  # Proxies end a request that stays silent.


class Seen(NamedTuple):
    """What a page has been shown."""

    version: str
    log: CardLog | None
    log_size: int


class Watcher:
    """One task watches while any page waits, and none otherwise."""

    def __init__(self, paths: BoardPaths, closing: threading.Event) -> None:
        self._board = Board(paths)  # SQLite counts only other connections' commits, so this one never writes.
        self._life = os.urandom(4).hex()
        self._closing = closing
        self._waiting: dict[asyncio.Event, Seen] = {}
        self._task: asyncio.Task[None] | None = None

    def version(self) -> str:
        """A value that changes whenever the board does, whoever wrote to it."""
        return f"{self._life}-{self._board.outside_version()}"

    async def wait(self, seen: Seen) -> None:
        """Wait until there is more to see, or until it is time to answer anyway."""
        has_news = asyncio.Event()
        self._waiting[has_news] = seen
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._watch())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(has_news.wait(), _LONGEST_WAIT)
        finally:
            del self._waiting[has_news]

    async def _watch(self) -> None:
        while self._waiting:
            for has_news in await run_in_threadpool(self._out_of_date, dict(self._waiting)):
                has_news.set()
            await asyncio.sleep(_INTERVAL)

    def _out_of_date(self, waiting: dict[asyncio.Event, Seen]) -> list[asyncio.Event]:
        if self._closing.is_set():
            return list(waiting)
        try:
            version = self.version()
            return [
                has_news
                for has_news, seen in waiting.items()
                if seen.version != version or (seen.log and seen.log.size() != seen.log_size)
            ]
        except Unavailable, OSError:  # Each request meets the same error, and reports it.
            return list(waiting)
