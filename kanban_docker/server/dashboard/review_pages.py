"""The review page and the review queue, and what their forms do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import BaseModel

from kanban_docker.board.details import CardDetails
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Content
from kanban_docker.errors import Conflict
from kanban_docker.operations import changes, landing, opinions, queries, review, review_queue
from kanban_docker.operations.changes import Round
from kanban_docker.operations.explain import explain
from kanban_docker.server.dashboard import patches
from kanban_docker.server.dashboard.actions import Field, Reply
from kanban_docker.server.dashboard.rendering import card_url, page
from kanban_docker.server.dashboard.review_files import round_url
from kanban_docker.server.dashboard.site import Operator, OurSite

router = APIRouter()
_MOST_LISTED = 200


class View(BaseModel):
    """What a review page shows. An open page keeps its diff, so it asks again with all of these filled in."""

    round: int | None = None
    since: int | None = None  # 0 for the whole change. If it is left out, the reader's last review.
    revision: str | None = None
    submission: int = 0  # The card's latest, when the page was loaded
    run: int = 0  # The worker's run that this came from
    is_earlier: bool = False  # The reader chose a round that was not the last.


class _Shown(NamedTuple):
    round: Round
    view: View
    is_stale: bool


def _first_look(board: Board, whole: CardDetails, rounds: list[Round], view: View) -> _Shown:
    if whole.branch:
        shown = rounds[-1] if view.round is None else changes.pick_round(rounds, view.round)
    else:
        shown = Round(len(rounds), Content(review.revision(board, whole.card.id)), whole.submission)
    latest = whole.submission
    pinned = View(
        round=shown.number,
        since=view.since,
        revision=shown.content.revision,
        submission=latest.id or 0 if latest else 0,
        run=latest.run_id or 0 if latest else 0,
        is_earlier=shown.number < len(rounds),
    )
    return _Shown(shown, pinned, False)


def _later_look(whole: CardDetails, rounds: list[Round], view: View) -> _Shown:
    """Find the round that an open page shows, and whether there is newer work."""
    latest, seen = whole.submission, Content(view.revision or "")
    if whole.branch:
        is_same = rounds[-1].content.revision == seen.revision
    else:  # A folder is too dear to read at each refresh. A verdict reads it, and makes a new submission of a change.
        is_same = not latest or latest.id == view.submission or latest.content.revision == seen.revision
    is_same = is_same and (latest.run_id or 0 if latest else 0) == view.run
    if is_same and not view.is_earlier:
        return _Shown(rounds[-1] if whole.branch else Round(len(rounds), seen, latest), view, False)
    known = (each for each in rounds if (each.number, each.content.revision) == (view.round, seen.revision))
    return _Shown(next(known, Round(view.round or 0, seen, None)), view, not view.is_earlier)


@router.get("/cards/{task_id}/review")
def review_page(
    request: Request, site: OurSite, operator: Operator, task_id: str, view: Annotated[View, Query()]
) -> Response:
    board, is_refresh = site.board, view.revision is not None and "x-after" in request.headers
    whole = queries.show(board, task_id)
    whole = whole._replace(branch=changes.branch_now(board, task_id))
    rounds = changes.rounds(board, task_id, whole.branch)
    shown, view, is_stale = _later_look(whole, rounds, view) if is_refresh else _first_look(board, whole, rounds, view)
    reviewed = changes.last_review(board, task_id, rounds[: view.round], operator.name)
    last_reviewed = reviewed.round.number if reviewed and reviewed.round.number != view.round else 0
    if view.since is None:
        view.since = last_reviewed
    if not 0 < view.since < shown.number:
        view.since = 0
    since = changes.pick_round(rounds, view.since) if view.since else None
    diff = changes.Diff(board, whole.branch, shown, since) if whole.branch else None
    comments = diff.comments() if diff else []
    return page(
        request,
        "review.html",
        whole=whole,
        card=whole.card,
        why=explain(board, task_id, whole),
        is_script=site.runs_scripts(whole.card.assignee),
        view=view,
        refresh=urlencode(view.model_dump()),
        is_refresh=is_refresh,
        is_stale=is_stale,
        rounds=rounds,
        shown=shown,
        last_reviewed=last_reviewed,
        round_url=round_url(task_id, shown),
        diff=diff,
        key_of=patches.key_of,
        line_comments=comments,
        file_keys=patches.keys_by_name(diff.files) if diff and comments else {},
        checks=opinions.checks(whole, rounds, shown),
        opinions=opinions.of_reviewers(whole, rounds),
        yet_to_approve=opinions.yet_to_approve(whole),
        lands_with=review_queue.lands_with(board, whole.submission),
        position=review_queue.position(board, task_id),
    )


@router.get("/review")
def queue_page(request: Request, site: OurSite, follow: str = "") -> Response:
    """An open page goes on listing the approved cards that it has shown, so that it can tell how each landing ended."""
    landings = review_queue.landings(site.board, follow.split()[:_MOST_LISTED])
    return page(
        request,
        "review_queue.html",
        awaiting=review_queue.awaiting(site.board),
        landings=landings,
        most=_MOST_LISTED,
        refresh=urlencode({"follow": " ".join(each.tile.id for each in landings[:_MOST_LISTED])}),
    )


@contextmanager
def _as_seen() -> Iterator[None]:
    """Word a refusal for someone who has a page, and no terminal."""
    try:
        yield
    except changes.WorkChanged as error:
        raise Conflict("the work has changed since this page was loaded, so nothing was done. Look again.") from error


def _next_review(board: Board, task_id: str) -> str | None:
    following = review_queue.position(board, task_id).next
    return f"{card_url(following.id)}/review" if following else None


@router.post("/cards/{task_id}/approve")
def approve(
    site: OurSite,
    operator: Operator,
    task_id: str,
    commit: Annotated[str, Body(min_length=12)],
    note: Field = "",
    go_on: bool = False,
) -> Reply:
    """The commit is the one that the page showed, so nobody approves what they have not seen."""
    with _as_seen():
        approved = review.approve(site.board, site.config, operator, task_id, note=note.strip() or None, commit=commit)
    said = {"say": f"Approved {commit[:12] if approved.content.start else 'the work'} of {task_id}."}
    return said | {"go": _next_review(site.board, task_id) or "/review"} if go_on else said


@router.post("/cards/{task_id}/request-changes")
def request_changes(site: OurSite, operator: Operator, task_id: str, note: Field, commit: Field = "") -> Reply:
    with _as_seen():
        review.request_changes(site.board, site.config, operator, task_id, note, commit=commit or None)
    return {"say": f"{task_id} was sent back.", "go": _next_review(site.board, task_id) or card_url(task_id)}


@router.post("/cards/{task_id}/land")
def land(site: OurSite, operator: Operator, task_id: str, commit: Field = "") -> Reply:
    """The dispatcher takes it from here, and the page follows."""
    taken, refused = landing.request(site.board, site.config, operator, [task_id], commit=commit or None)
    if refused:
        with _as_seen():
            if commit:  # Before any other cause, since new work is unapproved too.
                changes.require_revision(landing.progress(site.board, [task_id])[0], commit)
            raise refused[task_id]
    [submission] = landing.progress(site.board, [task_id])
    if submission.stage == "accepted" and not submission.content.has_change:
        return {"say": f"{task_id} changed nothing, so there is nothing to land."}
    with_parents = f", with {', '.join(taken[:-1])}, whose work it builds on" if taken[:-1] else ""
    return {"say": f"{task_id} {'has landed' if submission.landed else 'is queued to land'}{with_parents}."}


@router.post("/cards/land")
def land_all(site: OurSite, operator: Operator) -> Reply:
    """Queue every approved card, as `land --all --no-wait` does."""
    wanted, undone = landing.ready(site.board)
    taken, refused = landing.request(site.board, site.config, operator, wanted)
    left_out = [*map(str, refused.values()), *(f"{each} is left out, as its landing was undone." for each in undone)]
    if not taken:
        raise Conflict("\n".join(left_out[:10]) or "nothing is ready to land. Approve a card first.")
    queued = f"{len(taken)} {'card is' if len(taken) == 1 else 'cards are'} queued to land."
    return {"say": "\n".join([queued, *left_out[:10]])}
