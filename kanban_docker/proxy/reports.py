"""Tells a policy what happened, off the event loop. A report that fails is logged and breaks no connection."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

_log = logging.getLogger(__name__)


class Reports:
    def __init__(self) -> None:
        self._pending: set[asyncio.Task[Any]] = set()

    def send[**Arguments, Result](
        self, callback: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Awaitable[Result | None]:
        """Run the callback on a thread, even if the caller does not wait for it or is cancelled. None if it fails."""

        def report() -> Result | None:
            try:
                return callback(*args, **kwargs)
            except Exception:
                _log.exception("cannot record a worker's traffic")
                return None

        task = asyncio.create_task(asyncio.to_thread(report))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        return asyncio.shield(task)

    async def finish(self) -> None:
        await asyncio.gather(*self._pending)
