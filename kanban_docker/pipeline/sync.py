"""Notices what people do in git: commits on a card's branch, changes merged by hand, and landings undone.

`base` records what it finds. `preview` only looks, for commands that read.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from kanban_docker.board import branches, cards, claims, submissions
from kanban_docker.board.branches import Base, Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.errors import Conflict, Invalid
from kanban_docker.pipeline import code, flow, stages, upgrade
from kanban_docker.workspaces.git import landed
from kanban_docker.workspaces.git.store import Store, Work
lazy from kanban_docker.workspaces.git import landing


class _News(NamedTuple):
    """An event for a card, with its submission and branch as they were when git was looked at."""

    submission: Submission
    branch: Branch
    event: stages.Event
    edited: Branch | None = None


def base(board: Board, target: Base) -> str | None:
    """Bring the stages of a base's cards up to date with git. Return the base's tip, unless it has none."""
    upgrade.fetch_old_branches(board)
    flow.catch_up(board)
    seen = branches.base_tips(board).get(target)
    store = code.store_for(board, target.repo)
    work = _open_work(board).get(target, [])
    if any(submission.stage == "landing" for submission, _ in work):
        with suppress(Conflict):  # The queue meets the same trouble, and reports it.
            landing.finish_interrupted(store)
    tip, found = _look(board, store, target, seen, work)
    for news in found:
        if news.edited:
            code.keep(store, news.edited)
    if tip is None or (tip == seen and not found):
        return tip
    with board.write():
        if (newest := branches.base_tips(board).get(target)) != seen:  # Someone else has looked since.
            return newest
        current = [news for news in found if _is_current(board, news)]
        for _, branch, event, edited in current:
            if edited:
                branches.replace(board, branch, edited)
            flow.apply(board, branch.task_id, event)
        if current == found:  # Otherwise the next look must go over the same commits again.
            branches.set_base_tip(board, target, tip)
    return tip


def _is_current(board: Board, news: _News) -> bool:
    latest = submissions.latest(board, news.branch.task_id)
    return bool(latest and latest.id == news.submission.id) and branches.find(board, news.branch.task_id) == news.branch


def everything(board: Board) -> None:
    """Do `base` for every base whose repository can be used."""
    flow.catch_up(board)
    for target in branches.base_tips(board):
        with suppress(Invalid):
            base(board, target)


def card(board: Board, task_id: str) -> None:
    """Bring one card up to date before acting on it. Raises Invalid if a person's commits conflict with its work."""
    flow.catch_up(board, task_id)
    if not (branch := branches.find(board, task_id)):
        return
    has_moved = code.store_for(board, branch.repo).source.tip(branch.base) != branches.base_tips(board)[branch.target]
    if has_moved or not branch.base_commit or flow.current(board, task_id).stage == "landing":
        base(board, branch.target)  # Only then, as it looks at every card of the base.
    submission, branch = flow.current(board, task_id), branches.find(board, task_id) or branch
    if submission.stage not in ("landed", "checking", "reviewing") and not claims.active_on(board, task_id):
        branch = code.take_in_edits(board, branch)
        is_done = cards.get(board, task_id).status == "done"
        if branch.head != submission.content.revision and (submission.is_open or (is_done and branch.has_change)):
            flow.apply(board, task_id, stages.Edited(flow.content_of(branch)))


def preview(board: Board, task_id: str | None) -> Iterator[tuple[Submission, Branch]]:
    """The submissions and branches that `base` would change, as they would then be: one card's, or every card's."""
    upgrade.fetch_old_branches(board)
    bases, open_work = branches.base_tips(board), _open_work(board, task_id)
    if task_id:
        own = branches.find(board, task_id)
        bases = {own.target: bases.get(own.target)} if own else {}
    for target, seen in bases.items():
        with suppress(Invalid, OSError):  # `land` says what is wrong with a repository.
            _, found = _look(board, code.store_for(board, target.repo), target, seen, open_work.get(target, []))
            for submission, branch, event, edited in found:
                yield stages.advance(submission, event, stages.Rules()), edited or branch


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
    board: Board, store: Store, target: Base, seen: str | None, work: list[tuple[Submission, Branch]]
) -> tuple[str | None, list[_News]]:
    """The base's tip, and what has happened since it was at `seen`. If nothing has, this is one git call."""
    tips = store.source.tips([target.name, *(branch.name for _, branch in work)])
    if (tip := tips.get(target.name)) is None:
        return None, []
    found = []
    if tip != seen:
        tip = store.fetch(target.name)
        found = [*_landed(store, seen, tip, work), *_undone(board, store, target, seen, tip)]
    has_landed = {news.branch.task_id for news in found}
    for submission, branch in work:
        is_edited = tips.get(branch.name) not in (None, branch.tip, branch.head)
        if not (is_edited or branch.head != submission.content.revision) or branch.task_id in has_landed:
            continue
        if submission.stage in ("checking", "reviewing") or _has_worker(board, branch):
            continue  # Edits are taken in when that has ended.
        with suppress(Invalid):  # They conflict with the card's own work, which `review approve` and `land` say.
            edited = code.with_edits(store, branch, tips.get(branch.name))
            found.append(_News(submission, branch, stages.Edited(flow.content_of(edited)), edited))
    return tip, found


def _has_worker(board: Board, branch: Branch) -> bool:
    claim = claims.active_on(board, branch.task_id)
    return claim is not None and claim.step is None


def _landed(store: Store, seen: str | None, tip: str, work: list[tuple[Submission, Branch]]) -> Iterator[_News]:
    waiting = {each.task_id: code.work_of(each.content) for each, _ in work if each.content.has_change}
    commits = landed.find_landed(store, seen, tip, waiting) if waiting else {}
    for child, _ in work:
        # Merging the top of a stack brings its parents' work too, even where the child has edited that.
        if child.task_id in commits and child.content.parents:
            base_commit, _, head = code.work_of(child.content)
            whole = landed.find_landed(store, seen, tip, {child.task_id: Work(base_commit, base_commit, head)})
            as_built_on = (each for each in waiting if child.content.parents.get(each) == waiting[each].head)
            commits = {**dict.fromkeys(as_built_on if whole else (), commits[child.task_id]), **commits}
    for submission, branch in work:
        if commit := commits.get(submission.task_id):
            yield _News(submission, branch, stages.Landed(commit))


def _undone(board: Board, store: Store, target: Base, seen: str | None, tip: str) -> Iterator[_News]:
    for submission in submissions.landed_as(board, landed.lost_commits(store, seen, tip) if seen else []):
        branch = branches.find(board, submission.task_id)
        if branch and branch.target == target and submission.landed and submission.content.base_commit:
            change = code.work_of(submission.content).change
            commit = landed.still_landed(store, tip, submission.task_id, change, submission.landed)
            undone = stages.Undone(is_done=cards.get(board, branch.task_id).status == "done")
            yield _News(submission, branch, stages.Landed(commit) if commit else undone)
