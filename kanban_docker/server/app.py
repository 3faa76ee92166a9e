"""Gives each server and proxy what it needs of the dispatcher, and runs them all on one event loop."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

from starlette.types import ASGIApp

from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.errors import Invalid
from kanban_docker.operations.worker import Workers
from kanban_docker.proxy import egress
from kanban_docker.proxy.live_comments import LiveComments
from kanban_docker.proxy.model_proxy import ModelProxy
from kanban_docker.proxy.policies import HostPolicy, ProviderPolicy
from kanban_docker.proxy.upstream import Upstream
from kanban_docker.server.addresses import Address, Listeners, host_names
from kanban_docker.server.http_server import HttpServer, OnDemand
from kanban_docker.server.swarm_reports import SwarmReports
lazy from kanban_docker.server import api
lazy from kanban_docker.server.dashboard import app as dashboard  # Most boards are served without one.
lazy from kanban_docker.server.dashboard.site import Site

log = logging.getLogger(__name__)
_THREADS = 32  # For the proxies' calls to the board. The default is the number of cores plus four.


def run(
    dispatcher: Dispatcher,
    listeners: Listeners,
    address: Address | None,
    public_url: str | None,
    closing: threading.Event,
) -> None:
    """Serve on the calling thread until `closing` is set."""
    board, lanes, credentials = dispatcher.board, dispatcher.lanes, dispatcher.supervisor.credentials

    def reconcile_count() -> int:
        return dispatcher.passes

    def make_api() -> ASGIApp:
        return api.make_app(Workers(board, lanes, credentials), reconcile_count, closing)

    # A run that is starting may be waiting for the egress proxy, which must not queue behind FastAPI's import.
    worker_api = OnDemand(make_api) if dispatcher.jobs.busy() and not address else make_api()
    servers = [
        HttpServer(worker_api, listeners.api),
        HttpServer(SwarmReports(lambda: dispatcher.runtimes.swarm.jobs), listeners.swarm),
    ]
    if address and listeners.tcp:
        site = Site(board.paths, lanes, reconcile_count, closing, host_names(address, public_url), public_url)
        servers.append(HttpServer(dashboard.make_app(site, worker_api), listeners.tcp, address))
    host_policy = HostPolicy(board, lanes, credentials, dispatcher.supervisor.setups)
    provider_policy = ProviderPolicy(board, lanes, credentials)

    async def serve() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        async with AsyncExitStack() as proxies:
            try:
                upstream = Upstream()
            except Invalid as error:  # Lanes that need a proxy are held for the same reason, and the rest work.
                log.info("the proxies are off: %s", error)
                listeners.egress.close()
                listeners.model.close()
            else:
                egress_proxy = await egress.serve(listeners.egress, host_policy, upstream)
                model_proxy = ModelProxy(provider_policy, upstream, LiveComments(board, credentials).add_to)
                proxies.push_async_callback(egress_proxy.aclose)
                proxies.push_async_callback(model_proxy.aclose)
                servers.append(HttpServer(model_proxy, listeners.model))
            closed = asyncio.ensure_future(asyncio.to_thread(closing.wait))
            await asyncio.gather(*(server.serve_until(closed) for server in servers))

    if not closing.is_set():  # The imports are slow, and the sockets may have been closed meanwhile.
        asyncio.run(serve())
