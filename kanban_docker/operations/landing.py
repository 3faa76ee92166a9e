"""Asking for cards to land or to be published, and following the request."""

from collections.abc import Callable
from typing import NamedTuple

from kanban_docker.board import branches, cards, pull_requests, steps, submissions, wakeup
from kanban_docker.board.branches import Branch
from kanban_docker.board.overview import label
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.errors import Conflict, KanbanError
from kanban_docker.lanes.model import Config
from kanban_docker.operations import changes
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.waiting import Listen, wait_while
from kanban_docker.pipeline import code, flow, parents, queue, stages, sync
from kanban_docker.pipeline.forge import news, publisher
from kanban_docker.pipeline.forge.github import GitHub


class Ready(NamedTuple):
    """The accepted cards that have not landed, but for those that a pull request is to deliver."""

    task_ids: list[str]
    undone: list[str]  # Someone took their landing back, so they land again only by name.


def ready(board: Board) -> Ready:
    sync.everything(board)
    found = submissions.awaiting_landing(board)
    known = branches.of_cards(board, [each.task_id for each in found])
    found = [each for each in found if not pull_requests.delivers(board, known[each.task_id])]
    return Ready(
        [each.task_id for each in found if not each.was_undone], [each.task_id for each in found if each.was_undone]
    )


def request(
    board: Board,
    config: Config,
    actor: Actor,
    task_ids: list[str],
    *,
    message: str | None = None,
    commit: str | None = None,
) -> tuple[list[str], dict[str, KanbanError]]:
    """Queue cards for landing, with the approved cards that they build on.

    Return the cards that were taken, parents first, and why each of the others was refused.
    """
    refused: dict[str, KanbanError] = {}
    for task_id in task_ids:
        try:
            actor.require_not_worker_of(task_id, "land")
            _look_again(board, config, task_id)
            _require_local_base(board, task_id)
        except KanbanError as error:
            refused[task_id] = error
    taken: list[str] = []
    with board.write():  # All at once, so that they share a check.
        steps.forget_failed_checks(board)
        for task_id in (each for each in task_ids if each not in refused):
            try:
                submission = _require_accepted(board, task_id, "land")
                changes.require_revision(submission, commit)
                wanted = [*_approved_parents(board, submission, "land", named=task_ids), task_id]
            except KanbanError as error:
                refused[task_id] = error
                continue
            for each in wanted:
                flow.apply(
                    board, each, stages.Queued(submissions.next_position(board), message if each == task_id else None)
                )
                branches.note_news(board, each)
            taken += wanted
    return list(dict.fromkeys(taken)), refused


def _require_local_base(board: Board, task_id: str) -> None:
    branch = branches.find(board, task_id)
    if branch and branch.has_change and not flow.current(board, task_id).landed and branch.base_is_remote:
        cure = f"Merge {branch.pr_url}" if branch.pr_url else f"Open one: `kanban-docker pr {task_id}`"
        raise Conflict(f"cannot land {task_id}: its base, {branch.base}, is reached by pull request. {cure}.")


def advance(board: Board, config: Config, task_ids: list[str]) -> None:
    """Move these cards' queues as far as they can go without a check."""
    for target in {branch.target for branch in branches.of_cards(board, task_ids).values()}:
        queue.advance(board, config, target)


def follow(
    board: Board,
    config: Config,
    actor: Actor,
    task_ids: list[str],
    listen: Listen,
    on_end: Callable[[Submission], None],
    on_check: Callable[[str, str], None],
) -> None:
    """Wait until each card's request has ended. With no `serve`, advance the queues here. Ctrl-C cancels the rest.

    `on_end` also gets other cards that land with these. `on_check` gets each check's lane, and the card with its log.
    """
    waiting, others, announced = list(task_ids), _queued_beside(board, task_ids), set[tuple[str, str]]()

    def is_waiting() -> bool:
        for submission in progress(board, waiting):
            if not _is_under_way(submission):
                waiting.remove(submission.task_id)
                on_end(submission)
        for step in steps.due(board) if waiting else ():
            if step.kind == "land" and (step.revision, step.lane) not in announced:
                announced.add((step.revision, step.lane))
                on_check(step.lane, step.task_id)
        return bool(waiting)

    try:
        if not wakeup.is_served(board.paths):
            advance(board, config, task_ids)
        wait_while(board, is_waiting, waiting, listen)
    except KeyboardInterrupt:
        _cancel(board, actor, waiting)
        is_waiting()
        raise
    finally:
        for submission in filter(lambda each: each.landed, progress(board, others)):
            on_end(submission)


def _cancel(board: Board, actor: Actor, task_ids: list[str]) -> None:
    for task_id, branch in branches.of_cards(board, task_ids).items():
        with queue.lock(board, branch.repo):
            sync.card(board, task_id)  # The base may have moved just now.
            flow.apply(board, task_id, stages.Dequeued(f"{actor.name} interrupted its landing"))


def _queued_beside(board: Board, task_ids: list[str]) -> list[str]:
    """The other cards that wait in these cards' queues."""
    targets = {branch.target for branch in branches.of_cards(board, task_ids).values()}
    queued = (each for target in targets for each in queue.entries(board, target) if each.awaits_landing)
    return [each.task_id for each in queued if each.task_id not in task_ids]


def _is_under_way(submission: Submission) -> bool:
    """Whether a request to land it has yet to succeed, fail, or get stuck behind another card."""
    return submission.stage == "landing" or (submission.stage == "queued" and not submission.reason)


def progress(board: Board, task_ids: list[str]) -> list[Submission]:
    with board.read():
        return [flow.current(board, task_id) for task_id in task_ids]


def publish(
    board: Board, config: Config, actor: Actor, task_id: str, remote: str | None = None, *, draft: bool = False
) -> list[Branch]:
    """Open or update the pull request of a card, after those of the cards that it builds on.

    Return their branches in that order, or none if the card has landed. Only a draft may hold unapproved work.
    """
    actor.require_not_worker_of(task_id, "publish")
    _look_again(board, config, task_id)
    for parent_id in publisher.built_on(board, flow.current(board, task_id)):
        _look_again(board, config, parent_id)
    submission = _require_publishable(board, task_id, draft=draft)
    if submission.stage == "landed":
        return []
    if not submission.content.has_change:
        raise Conflict(f"cannot publish {task_id}: it changed nothing.")
    _approved_parents(board, submission, "publish", named=[], may_be_unapproved=draft)
    stack = publisher.built_on(board, submission)
    for parent_id in stack:
        actor.require_not_worker_of(parent_id, "publish")
        _require_publishable(board, parent_id, draft=draft)
    forge, beneath, published = GitHub(), publisher.Request(remote, draft, is_named=False), []
    for parent_id in stack:
        is_open = pull_requests.get(board, parent_id).state == "open"
        try:
            published.append(publisher.publish(board, config, forge, parent_id, None if is_open else beneath))
        except Conflict as error:
            raise Conflict(f"{task_id} builds on {parent_id}, which has to be published first: {error}") from error
    return [*published, publisher.publish(board, config, forge, task_id, publisher.Request(remote, draft))]


def _require_publishable(board: Board, task_id: str, *, draft: bool) -> Submission:
    flow.catch_up(board, task_id)
    submission = flow.current(board, task_id)
    if submission.stage != "awaiting_review" or not submission.content.has_change:
        return _require_accepted(board, task_id, "publish")
    if not draft:
        raise Conflict(
            f"cannot publish {task_id}: it is awaiting review, and has not been approved. Approve it, or have it "
            f"reviewed on the forge: `kanban-docker pr {task_id} --draft`."
        )
    if not publisher.can_be_published(board, submission):
        raise Conflict(f"cannot publish {task_id}: its check has not passed. Run `kanban-docker recheck {task_id}`.")
    return submission


def _look_again(board: Board, config: Config, task_id: str) -> None:
    """Bring the card's stage up to date with its repository and its pull request."""
    branch = branches.find(board, task_id) or changes.require_branch(board, task_id)
    lane = config.spec_of(cards.get(board, task_id).assignee)
    source = code.store_for(board, branch.repo).source
    if not source.tip(branch.base):
        branch = code.follow_base(board, branch, lane.repo if lane else None, lane.base if lane else None)
        source.require_tip(branch.base)
    sync.card(board, task_id)
    news.notice_ending(board, GitHub(), task_id)


def _require_accepted(board: Board, task_id: str, verb: str) -> Submission:
    """By our own record of approvals, never by the status `done`."""
    flow.catch_up(board, task_id)
    card, submission, branch = cards.get(board, task_id), flow.current(board, task_id), branches.find(board, task_id)
    if submission.stage == "landed" or (card.status == "done" and branch and not branch.has_change):
        return submission
    if card.status != "done":
        shown = label(card.status, submission.stage, submission.content.has_change)
        raise Conflict(f"cannot {verb} {task_id}: it is {shown}, not accepted. See `kanban-docker why {task_id}`.")
    if not (submission.is_accepted and branch and branch.head == submission.content.revision):
        raise Conflict(
            f"cannot {verb} {task_id}: commit {branch.head[:12] if branch else ''} has not been approved. Read "
            f"`kanban-docker diff {task_id}`, then `kanban-docker review approve {task_id}`."
        )
    return submission


def _approved_parents(
    board: Board, submission: Submission, verb: str, named: list[str], *, may_be_unapproved: bool = False
) -> list[str]:
    """The unlanded cards that a submission builds on. Raises Conflict unless each may land with it."""
    found = parents.before_landing(board, submission) if submission.awaits_landing else []
    for parent_id in found:
        flow.catch_up(board, parent_id)
        parent, standing = flow.current(board, parent_id), parents.standing(board, parent_id)
        refusal = f"cannot {verb} {submission.task_id}: it builds on commits of {parent_id}"
        without = f"To do without them: `kanban-docker recheck {submission.task_id}`."
        if standing == "unapproved" and parent.position is None and not may_be_unapproved:
            raise Conflict(f"{refusal}, which are not approved. Approve that card first.")
        if standing == "withdrawn" and not parent.awaits_landing:
            raise Conflict(f"{refusal}, which were withdrawn. {without}")
        if standing == "withdrawn" and parent_id not in named:
            raise Conflict(f"{refusal}, whose landing was undone. To bring them back, land that card too. {without}")
    return found
