"""Files: our own static ones, and workers' logs, patches and attachments, which a browser must never run."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from kanban_docker.board import attachments, cards
from kanban_docker.errors import NotFound
from kanban_docker.plain_text import clean
from kanban_docker.server.dashboard.rendering import STATIC
from kanban_docker.server.dashboard.site import OurSite, Site

router = APIRouter()
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_LOG_BYTES = 128 * 1024
_UNFINISHED = re.compile(rb"(?:\x1b(?:\[[0-?]{0,32})?|\r)\Z")


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in STATIC:
        raise NotFound("there is no such file. Reload the page.")
    return Response(STATIC[name], media_type=_TYPES[Path(name).suffix], headers={"Cache-Control": "max-age=86400"})


def _download(path: Path, folder: Path, name: str) -> Response:
    """Other programs write paths to the board too, so only a file in the board's own folder is served."""
    if not (path.resolve().is_relative_to(folder.resolve()) and path.is_file()):
        raise NotFound(f"'{name}' is not in {folder}. `kanban-docker gc` may have removed it.")
    headers = {"Content-Security-Policy": "sandbox; default-src 'none'"}
    return FileResponse(path, 200, headers, "application/octet-stream", filename=name, stat_result=path.stat())


@router.get("/cards/{task_id}/attachments/{number}")
def attachment(site: OurSite, task_id: str, number: int) -> Response:
    for found in attachments.of_card(site.board, task_id):
        if found.id == number:
            return _download(Path(found.stored_path), site.board.paths.attachments, found.filename)
    raise NotFound(f"{task_id} has no such attachment. See `kanban-docker attachments {task_id}`.")


def _log_of(site: Site, task_id: str) -> Path:
    return site.board.paths.log(cards.get(site.board, task_id).id)


@router.get("/cards/{task_id}/log")
def whole_log(site: OurSite, task_id: str) -> Response:
    reply = _download(_log_of(site, task_id), site.board.paths.logs, f"{task_id}.log")
    del reply.headers["content-length"]  # The log may outgrow it while it is sent, which would break the download off.
    return reply


@router.get("/cards/{task_id}/log/news")
async def log_news(site: OurSite, task_id: str, size: Annotated[int, Query(ge=-1)] = -1, after: int = 0) -> Any:
    """Wait until the log is no longer `size` bytes long, and return what follows `after`."""
    path = await run_in_threadpool(_log_of, site, task_id)
    await site.wait_until(lambda: _size(path) != size)
    return await run_in_threadpool(_read_from, path, after)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _read_from(path: Path, after: int) -> dict[str, Any]:
    size, data = _size(path), b""
    start = max(after if 0 <= after <= size else 0, size - _LOG_BYTES)  # Shorter than before: it was set aside.
    if size:
        with open(path, "rb") as file:
            file.seek(start)
            data = _UNFINISHED.sub(b"", file.read(size - start))
    text, used = codecs.utf_8_decode(data, "replace", False)  # Half a character is left for the next call.
    return {"text": clean(text), "after": start + used, "size": size, "is_cut": start > 0 and start != after}
