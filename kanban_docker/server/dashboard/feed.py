"""The change feed, from which every open page learns that the board has changed or that its card's log has grown.

A page asks with what it has seen, and is answered once there is more. Each reply is whole, unlike a stream's, so it
passes through a reverse proxy that buffers.
"""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool

from kanban_docker.board import cards
from kanban_docker.board.log_files import CardLog
from kanban_docker.operations import access
from kanban_docker.plain_text import clean
from kanban_docker.server.dashboard.site import OurSite, Site
from kanban_docker.server.dashboard.watcher import Seen

router = APIRouter()
_LOG_BYTES = 128 * 1024
_UNFINISHED = re.compile(rb"(?:\x1b(?:\[[0-?]{0,32})?|\r)\Z")


@router.get("/changes")
async def changes(
    request: Request,
    site: OurSite,
    version: str = "",
    log: str = "",
    size: Annotated[int, Query(ge=-1)] = -1,
    after: Annotated[int, Query(ge=0)] = 0,
) -> dict[str, Any]:
    """Wait until the board is no longer at `version`, or the log of the card `log` is no longer `size` bytes long."""
    seen = Seen(version, await run_in_threadpool(_log_of, site, log) if log else None, size)
    await site.watcher.wait(seen)
    return await run_in_threadpool(_news, site, request.state.signed_in.session.id, seen, after)


def _log_of(site: Site, task_id: str) -> CardLog:
    return CardLog(site.board.paths.log(cards.get(site.board, task_id).id))


def _news(site: Site, session_id: str, seen: Seen, after: int) -> dict[str, Any]:
    version = site.watcher.version()
    if not access.is_signed_in(site.board, session_id):
        raise HTTPException(401, "you have been signed out")
    return {"version": version, "log": _log_news(seen.log, seen.log_size, after) if seen.log else None}


def _log_news(log: CardLog, seen_size: int, after: int) -> dict[str, Any] | None:
    """What follows `after`, or the end of that if it is long."""
    if (size := log.size()) == seen_size:
        return None
    start = max(after if after <= size else 0, size - _LOG_BYTES)  # Shorter than before: it was set aside.
    data = _UNFINISHED.sub(b"", _read(log.path, start, size))
    text, used = codecs.utf_8_decode(data, "replace", False)  # Half a character is left for the next call.
    is_cut = start != after or (seen_size < 0 and log.current_part() > 1)
    return {"text": clean(text), "after": start + used, "size": size, "is_cut": is_cut}


def _read(path: Path, start: int, end: int) -> bytes:
    if start == end:  # There may be no file yet.
        return b""
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(end - start)
