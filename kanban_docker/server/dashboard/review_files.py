"""The parts of a diff that the review page fetches as they are needed, and comments on its lines.

Each address names a round and its commit, so that nothing is shown or said of other work than the page began with.
"""

import tempfile
from collections.abc import Iterator
from typing import IO, Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, Request, Response
from fastapi.responses import StreamingResponse

from kanban_docker.board.line_comments import Place
from kanban_docker.errors import Conflict, Invalid, NotFound, TooLarge
from kanban_docker.operations import changes, review
from kanban_docker.operations.changes import Diff, FileChange
from kanban_docker.server.dashboard import colouring, patches
from kanban_docker.server.dashboard.actions import Field, Reply
from kanban_docker.server.dashboard.downloads import NEVER_RUN
from kanban_docker.server.dashboard.rendering import card_url, page
from kanban_docker.server.dashboard.site import Operator, OurSite

_ROUND = "/cards/{task_id}/rounds/{number}/{commit}"
_LARGEST_PICTURE = 32 * 2**20
router = APIRouter()
downloads = APIRouter(prefix=_ROUND)
Side = Literal["old", "new"]


def round_url(task_id: str, shown: changes.Round) -> str:
    return f"{card_url(task_id)}/rounds/{shown.number}/{quote(shown.content.revision, safe='')}"


def _diff(site: OurSite, task_id: str, number: int, commit: str, since: int = 0) -> Diff:
    diff = changes.diff(site.board, changes.require_branch(site.board, task_id), number=number, since=since or None)
    if diff.shown.content.revision != commit:
        raise Conflict("the work has changed since this page was loaded. Reload it.")
    return diff


SeenDiff = Annotated[Diff, Depends(_diff)]


def _files(diff: Diff, keys: list[str]) -> list[FileChange]:
    by_key = {patches.key_of(file.name): file for file in diff.files}
    if not by_key.keys() >= set(keys):
        raise NotFound("the change has no such file. Reload the page.")
    return [by_key[key] for key in keys]


@router.post(f"{_ROUND}/files")
def files(
    request: Request,
    diff: SeenDiff,
    task_id: str,
    wanted: Annotated[list[patches.Wanted], Body(max_length=20)],
    split: Annotated[bool, Body()] = False,
) -> Response:
    """The lines of some files. This only reads; it is a POST for the sake of its body."""
    bodies = patches.read(diff, list(zip(_files(diff, [each.key for each in wanted]), wanted, strict=True)))
    colouring.colour(bodies)
    return page(
        request,
        "review_files.html",
        url=card_url(task_id),
        round_url=round_url(task_id, diff.shown),
        since=diff.since.number if diff.since else 0,
        bodies=bodies,
        side_by_side=patches.side_by_side if split else None,
        markup=colouring.markup,
    )


@router.post(f"{_ROUND}/comments")
def comment(
    site: OurSite,
    operator: Operator,
    diff: SeenDiff,
    task_id: str,
    key: Annotated[str, Body(alias="file")],
    side: Annotated[Side, Body()],
    lines: Field,
    text: Field,
) -> Reply:
    [file] = _files(diff, [key])
    try:
        place = Place.parse(f"file:{lines.strip()}", removed=side == "old")
    except Invalid as error:
        raise Invalid("give the lines as a number such as 12, or a range such as 12-15.") from error
    place = place._replace(path=file.old_path if side == "old" else file.path)
    review.comment(site.board, operator, task_id, place, text, seen=diff)
    warning = review.comment_warning(site.board, task_id)
    return {"say": warning} if warning else {}


@router.post("/cards/{task_id}/line-comments/{number}/delete")
def delete_comment(site: OurSite, operator: Operator, task_id: str, number: int) -> Reply:
    review.delete_comment(site.board, operator, task_id, number)
    return {"say": "Comment deleted."}


@downloads.get("/pictures/{key}/{side}")
def picture(diff: SeenDiff, key: str, side: Side) -> Response:
    [file] = _files(diff, [key])
    entry = file.old if side == "old" else file.new
    if not (entry and entry.id in file.blobs and file.picture_type):
        raise NotFound(f"the {side} side of {file.name} is not a picture. Reload the page.")
    if diff.sizes([file])[entry.id] > _LARGEST_PICTURE:
        raise TooLarge(f"{file.name} is too large to show. Look at it on the card's branch.")
    return Response(diff.content(entry.id), 200, NEVER_RUN, file.picture_type)


@downloads.get("/patch")
def patch(diff: SeenDiff, task_id: str, commit: str) -> Response:
    """The change with its binary files, for `git apply`."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 - `_chunks` closes it.
    diff.write(spool, form="binary")
    headers = {**NEVER_RUN, "Content-Disposition": f'attachment; filename="{quote(task_id)}-{commit[:12]}.patch"'}
    return StreamingResponse(_chunks(spool), 200, headers, "application/octet-stream")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")
