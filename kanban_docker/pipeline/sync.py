"""Notices what people do in git: commits on a card's branch, changes merged by hand, and landings undone.

`base` records what it finds. `pending` only looks, for commands that read.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from kanban_docker.board import branches, cards, claims, submissions
from kanban_docker.board.branches import Base, Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.errors import Conflict, Invalid
from kanban_docker.pipeline import flow, stages

if TYPE_CHECKING:
    from kanban_docker.workspaces.git.store import Store


class Latest(NamedTuple):
    """A card's latest submission, and its branch."""

    submission: Submission | None
    branch: Branch | None


class _News(NamedTuple):
    before: Latest
    event: stages.Event
    edited: Branch | None = None


def base(board: Board, target: Base) -> str | None:
    """Bring the stages of a base's cards up to date with git. Return the base's tip, unless it has none."""
    from kanban_docker.pipeline import code, upgrade
    from kanban_docker.workspaces.git import landing

    upgrade.fetch_old_branches(board)
    flow.catch_up(board)
    seen = branches.base_tips(board).get(target)
    store = code.store_for(board, target.repo)
    work = _open_work(board).get(target, [])
    if any(submission.stage == "landing" for submission, _ in work):
        with suppress(Conflict):  # The queue meets the same trouble, and reports it.
            landing.finish_interrupted(store, target.name)
    tip, found = _look(board, store, target, seen, work)
    for news in found:
        if news.edited:
            code.keep(store, news.edited)
    if tip is None or (tip == seen and not found):
        return tip
    with board.write():
        if branches.base_tips(board).get(target) != seen:  # Someone else has looked since.
            return branches.base_tips(board).get(target)
        for before, event, edited in found:
            if before.submission and _is_unchanged(board, before):
                if edited:
                    branches.amend(board, edited, **edited._asdict())
                flow.apply(board, before.submission.task_id, event)
        branches.set_base_tip(board, target, tip)
    return tip


def everything(board: Board) -> None:
    """Do `base` for every base whose repository can be used."""
    flow.catch_up(board)
    for target in branches.base_tips(board):
        with suppress(Invalid):
            base(board, target)


def card(board: Board, task_id: str) -> None:
    """Bring one card up to date before acting on it. Raises Invalid if a person's commits conflict with its work."""
    from kanban_docker.pipeline import code

    flow.catch_up(board, task_id)
    if not (branch := branches.find(board, task_id)):
        return
    base(board, branch.target)
    submission, branch = flow.current(board, task_id), branches.find(board, task_id) or branch
    if submission.stage not in ("landed", "checking", "reviewing") and not claims.active_on(board, task_id):
        branch = code.take_in_edits(board, branch)
        is_done = cards.get(board, task_id).status == "done"
        if branch.head != submission.content.revision and (submission.is_open or (is_done and branch.has_change)):
            flow.apply(board, task_id, stages.Edited(flow.content_of(branch)))


def _is_unchanged(board: Board, before: Latest) -> bool:
    task_id = before.submission.task_id if before.submission else ""
    now = submissions.latest(board, task_id)
    return bool(now and before.submission and now.id == before.submission.id) and (
        branches.find(board, task_id) == before.branch
    )


def pending(board: Board, task_id: str | None = None, *, in_git: bool = True) -> dict[str, Latest]:
    """The cards whose stored stage is out of date, as they will be once the board has caught up."""
    found: dict[str, Latest] = {}
    for moved_id, moves in flow.unheard_moves(board, task_id).items():
        if moves:
            stored = submission = flow.current(board, moved_id)
            for move in moves:
                submission = stages.advance(submission, move, stages.Rules())
            if submission != stored:
                found[moved_id] = Latest(submission, branches.find(board, moved_id))
    for before, event, edited in _news_in_git(board, task_id) if in_git else ():
        if before.submission and (changed_id := before.submission.task_id) not in found:
            found[changed_id] = Latest(
                stages.advance(before.submission, event, stages.Rules()), edited or before.branch
            )
    return found


def latest(board: Board, task_id: str, *, in_git: bool = True) -> Latest:
    """A card's submission and branch as they now are, without writing to the board."""
    return pending(board, task_id, in_git=in_git).get(task_id) or Latest(
        submissions.latest(board, task_id), branches.find(board, task_id)
    )


def _news_in_git(board: Board, task_id: str | None) -> Iterator[_News]:
    bases = branches.base_tips(board)
    if task_id:
        own = branches.find(board, task_id)
        bases = {own.target: bases.get(own.target)} if own else {}
    if not bases:
        return
    from kanban_docker.pipeline import code, upgrade

    upgrade.fetch_old_branches(board)
    open_work = _open_work(board, task_id)
    for target, seen in bases.items():
        with suppress(Invalid, OSError):  # `land` says what is wrong with a repository.
            yield from _look(board, code.store_for(board, target.repo), target, seen, open_work.get(target, []))[1]


def _open_work(board: Board, task_id: str | None = None) -> dict[Base, list[tuple[Submission, Branch]]]:
    """The submissions of code cards that are still on their way, by base."""
    if task_id:
        found = [each for each in [submissions.latest(board, task_id)] if each and each.is_open]
    else:
        found = [*submissions.under_review(board), *submissions.awaiting_landing(board)]
    known = branches.of_cards(board, [each.task_id for each in found])
    grouped: dict[Base, list[tuple[Submission, Branch]]] = {}
    for submission in found:
        if (branch := known.get(submission.task_id)) and submission.content.base_commit:
            grouped.setdefault(branch.target, []).append((submission, branch))
    return grouped


def _look(
    board: Board, store: "Store", target: Base, seen: str | None, work: list[tuple[Submission, Branch]]
) -> tuple[str | None, list[_News]]:
    """The base's tip, and what has happened since it was at `seen`. If nothing has, this is one git call."""
    from kanban_docker.pipeline import code

    tips = store.source.tips([target.name, *(branch.name for _, branch in work)])
    if (tip := tips.get(target.name)) is None:
        return None, []
    found = []
    if tip != seen:
        tip = store.fetch(target.name)
        found = [*_landed(store, seen, tip, work), *_undone(board, store, target, seen, tip)]
    has_landed = {news.before.branch.task_id for news in found if news.before.branch}
    for submission, branch in work:
        is_edited = tips.get(branch.name) not in (None, branch.tip, branch.head)
        if not (is_edited or branch.head != submission.content.revision) or branch.task_id in has_landed:
            continue
        if submission.stage in ("checking", "reviewing") or _has_worker(board, branch):
            continue  # Edits are taken in when that has ended.
        with suppress(Invalid):  # They conflict with the card's own work, which `review approve` and `land` say.
            edited = code.with_edits(store, branch, tips.get(branch.name))
            found.append(_News(Latest(submission, branch), stages.Edited(flow.content_of(edited)), edited))
    return tip, found


def _has_worker(board: Board, branch: Branch) -> bool:
    claim = claims.active_on(board, branch.task_id)
    return claim is not None and claim.step is None


def _landed(store: "Store", seen: str | None, tip: str, work: list[tuple[Submission, Branch]]) -> Iterator[_News]:
    from kanban_docker.pipeline import code
    from kanban_docker.workspaces.git import landed

    waiting = {each.task_id: code.work_of(each.content) for each, _ in work if each.content.has_change}
    commits = landed.find_landed(store, seen, tip, waiting) if waiting else {}
    for submission, branch in work:
        if commit := commits.get(submission.task_id):
            yield _News(Latest(submission, branch), stages.Landed(commit))


def _undone(board: Board, store: "Store", target: Base, seen: str | None, tip: str) -> Iterator[_News]:
    from kanban_docker.pipeline import code
    from kanban_docker.workspaces.git import landed

    for submission in submissions.landed_as(board, landed.lost_commits(store, seen, tip) if seen else []):
        branch = branches.find(board, submission.task_id)
        if branch and branch.target == target and submission.landed and submission.content.base_commit:
            change = code.work_of(submission.content).change
            commit = landed.still_landed(store, tip, submission.task_id, change, submission.landed)
            yield _News(Latest(submission, branch), stages.Landed(commit) if commit else stages.Undone())
