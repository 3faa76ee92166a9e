"""Files: our own static ones, and workers' logs, patches and attachments, which a browser must never run."""

from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, StreamingResponse

from kanban_docker.board import attachments, cards, log_files
from kanban_docker.errors import NotFound
from kanban_docker.server.dashboard.rendering import STATIC
from kanban_docker.server.dashboard.site import OurSite

router = APIRouter()
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
NEVER_RUN = {"Content-Security-Policy": "sandbox; default-src 'none'"}


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in STATIC:
        raise NotFound("there is no such file. Reload the page.")
    return Response(STATIC[name], media_type=_TYPES[Path(name).suffix], headers={"Cache-Control": "max-age=86400"})


def _require_inside(path: Path, folder: Path, name: str) -> None:
    """Refuse a file outside the board's own folder, since other programs write paths to the board too."""
    if not (path.resolve().is_relative_to(folder.resolve()) and path.is_file()):
        raise NotFound(f"'{name}' is not in {folder}. `kanban-docker gc` may have removed it.")


def _download(path: Path, folder: Path, name: str) -> Response:
    _require_inside(path, folder, name)
    return FileResponse(path, 200, NEVER_RUN, "application/octet-stream", filename=name, stat_result=path.stat())


@router.get("/cards/{task_id}/attachments/{number}")
def attachment(site: OurSite, task_id: str, number: int) -> Response:
    for found in attachments.of_card(site.board, task_id):
        if found.id == number:
            return _download(Path(found.stored_path), site.board.paths.attachments, found.filename)
    raise NotFound(f"{task_id} has no such attachment. See `kanban-docker attachments {task_id}`.")


@router.get("/cards/{task_id}/log")
def whole_log(site: OurSite, task_id: str) -> Response:
    path = site.board.paths.log(cards.get(site.board, task_id).id)
    pieces = log_files.CardLog(path).whole()
    for file in [piece.path for piece in pieces if isinstance(piece, log_files.Span)] or [path]:
        _require_inside(file, site.board.paths.logs, path.name)
    headers = {**NEVER_RUN, "Content-Disposition": f'attachment; filename="{quote(path.name)}"'}
    return StreamingResponse(log_files.read(pieces), 200, headers, "application/octet-stream")
