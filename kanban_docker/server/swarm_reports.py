"""Where Swarm jobs fetch their runs and report. Bare ASGI: a large cluster calls it hundreds of times a second."""

import asyncio
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.types import Receive, Scope, Send

from kanban_docker.guest import archive
from kanban_docker.guest.job import LARGEST_REPORT, LARGEST_RESULT
from kanban_docker.runtimes.swarm.jobs import Exit, Job, Jobs, Over, Place
from kanban_docker.web import bearer_token

_STALLED = 120.0  # A node that is cut off closes nothing.
_LARGEST_BODY = {
    "/report": LARGEST_REPORT,
    "/result": LARGEST_RESULT,
    "/session": archive.LARGEST_SESSION + 2**20,
    "/end": archive.MOST_BYTES + 2**20,
}


class SwarmReports:
    """An ASGI app. A job takes a 4xx reply as the order to end, and tries again after any other failure."""

    def __init__(self, jobs: Callable[[], Jobs]) -> None:
        self._jobs = jobs  # A function, so that a board with no Swarm lane never loads that runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            job = self._jobs().for_token(bearer_token(request.headers))
            if not 0 <= int(request.headers.get("content-length", -1)) <= _LARGEST_BODY.get(scope["path"], 0):
                raise ValueError("the request's length is missing or too large")
            response = await self._answer(job, request)
        except Over as error:
            response = JSONResponse({"error": str(error)}, 410)
        except (KeyError, ValueError) as error:
            response = JSONResponse({"error": str(error)}, 400)
        except (OSError, ClientDisconnect) as error:
            response = JSONResponse({"error": str(error)}, 503)
        await response(scope, receive, send)

    async def _answer(self, job: Job, request: Request) -> Response:
        reply: dict[str, Any] = {}
        match request.scope["path"]:
            case "/report":
                offset = job.append(int(request.query_params["offset"]), await request.body())
                job.enter(request.query_params["phase"])
                signals = {"signal": job.signal, "interrupted_at": job.interrupted_at}
                reply = {"offset": offset, "pause": self._jobs().pause, **signals}
            case "/take":
                reply = job.take(Place.model_validate(dict(request.query_params)))
            case "/payload":
                job.require_running()
                return FileResponse(job.payload)
            case "/parcel":
                parcel = await run_in_threadpool(job.pack_parcel, request.query_params["name"])
                return FileResponse(parcel, background=BackgroundTask(parcel.unlink, missing_ok=True))
            case "/result":
                job.store_result(await request.body())
            case "/session":
                await _receive_archive(job, request, job.store_session)
            case "/end":
                left = Exit.model_validate(dict(request.query_params))
                await _receive_archive(job, request, partial(job.come_back, left))
            case other:
                raise KeyError(other)
        return JSONResponse(reply)


async def _receive_archive(job: Job, request: Request, take: Callable[[Path], None]) -> None:
    job.require_running()
    with tempfile.NamedTemporaryFile(dir=job.root, suffix=".tar") as file:
        async with asyncio.timeout(_STALLED) as deadline:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
                deadline.reschedule(asyncio.get_running_loop().time() + _STALLED)
        file.flush()
        await run_in_threadpool(take, Path(file.name))
