"""Tells a policy what happened, off the event loop. A report that fails is logged and breaks no connection."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import ParamSpec

_log = logging.getLogger(__name__)
_Arguments = ParamSpec("_Arguments")


class Reports:
    def __init__(self) -> None:
        self._pending: set[asyncio.Task[None]] = set()

    def send(
        self, callback: Callable[_Arguments, None], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Awaitable[None]:
        """Run the callback on a thread, even if the caller does not wait for it or is cancelled."""

        def report() -> None:
            try:
                callback(*args, **kwargs)
            except Exception:
                _log.exception("cannot record a worker's traffic")

        task = asyncio.create_task(asyncio.to_thread(report))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        return asyncio.shield(task)

    async def finish(self) -> None:
        await asyncio.gather(*self._pending)
