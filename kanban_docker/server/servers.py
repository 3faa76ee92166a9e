"""Serves one socket each, on the calling thread, until told to close. Each loads only what it needs."""

import logging
import socket
import threading
from collections.abc import Callable, Coroutine
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kanban_docker.errors import Invalid

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from kanban_docker.dispatch.reconcile import Dispatcher

log = logging.getLogger(__name__)
_loading = threading.Lock()  # Two threads that import the same large packages can deadlock.
Front = Callable[["ASGIApp", threading.Event], "ASGIApp"]  # Given the API, makes an app that serves more beside it.


def api(
    dispatcher: "Dispatcher",
    closing: threading.Event,
    certificate: Path | None,
    key: Path | None,
    listener: socket.socket,
    front: Front | None = None,
) -> None:
    with _loading:
        from kanban_docker.server.api import make_app

        app: ASGIApp = make_app(dispatcher, closing.is_set)
        app = front(app, closing) if front else app
    _run(_http(app, listener, closing, ssl_certfile=certificate, ssl_keyfile=key))


@cache
def require_way_out() -> None:
    """Raises Invalid if the operator's proxy or CA settings would keep ours from starting."""
    with _loading:
        from kanban_docker.proxy.upstream import Upstream

    Upstream()


def egress(dispatcher: "Dispatcher", closing: threading.Event, listener: socket.socket) -> None:
    with _loading:
        from kanban_docker.proxy.egress import serve
        from kanban_docker.proxy.policies import HostPolicy

    async def until_closed() -> None:
        proxy = await serve(listener, HostPolicy(dispatcher))
        await _set(closing)
        await proxy.aclose()

    _run(until_closed())


def model(dispatcher: "Dispatcher", closing: threading.Event, listener: socket.socket) -> None:
    with _loading:
        from kanban_docker.proxy.model_proxy import ModelProxy
        from kanban_docker.proxy.policies import ProviderPolicy

    async def until_closed() -> None:
        proxy = ModelProxy(ProviderPolicy(dispatcher))
        await _http(proxy, listener, closing)
        await proxy.aclose()

    _run(until_closed())


def jobs(dispatcher: "Dispatcher", closing: threading.Event, listener: socket.socket) -> None:
    with _loading:
        from kanban_docker.server.jobs import JobDesk

    _run(_http(JobDesk(dispatcher.runtimes.swarm.jobs), listener, closing))


async def _http(app: "ASGIApp", listener: socket.socket, closing: threading.Event, **tls: Any) -> None:
    with _loading:
        import asyncio

        import uvicorn

        from kanban_docker.server.crowding import bounded_protocol

    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        http=bounded_protocol(),
        timeout_graceful_shutdown=2,
        **tls,
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    await _set(closing)
    server.should_exit = True
    await serving


async def _set(event: threading.Event) -> None:
    import asyncio

    await asyncio.to_thread(event.wait)


def _run(work: Coroutine[Any, Any, None]) -> None:
    import asyncio

    try:
        asyncio.run(work)
    except Invalid as error:
        log.error("the proxy cannot start: %s", error)
