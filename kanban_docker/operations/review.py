"""What people do with a card's work: look at it, judge it, and have it checked or written again."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext

from kanban_docker.board import (
    branches,
    cards,
    claims,
    comments,
    lifecycle,
    limits,
    line_comments,
    runs,
    steps,
    transitions,
)
from kanban_docker.board.cards import Card
from kanban_docker.board.line_comments import LineComment, Place
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN, Submission
from kanban_docker.dispatch import agent_sessions
from kanban_docker.errors import Conflict, Forbidden, Invalid, NotFound
from kanban_docker.lanes.model import Config
from kanban_docker.operations import changes
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import clones, code, feedback, flow, plans, queue, recheck, results, stages, sync
from kanban_docker.workspaces.git.clone import sources_of
from kanban_docker.workspaces.untrusted import remove_tree


def revision(board: Board, task_id: str) -> str:
    """Name the card's work as it now is."""
    if branch := changes.branch_now(board, task_id):
        return branch.head
    return clones.plain_content(board, task_id).revision


def approve(
    board: Board,
    config: Config,
    actor: Actor,
    task_id: str,
    *,
    note: str | None = None,
    follow_up: str | None = None,
    commit: str | None = None,
) -> Submission:
    """Approve the work as it now is. With `commit`, refuse if that is not where it is."""
    actor.require_not_worker_of(task_id, "approve")
    _take_in_work(board, task_id)
    with _outside_a_landing(board, task_id), board.write():
        card, submission = _require_judgeable(board, task_id, "approve", commit)
        if actor.name.lower() in runs.workers(board, task_id):
            raise Forbidden(f"lane '{actor.name}' worked on {task_id}, so it cannot approve it. Someone else must.")
        approval = stages.Approved(
            HUMAN,
            actor.name,
            _new_reviewers(config, submission),
            is_final=card.status == "done",
            has_follow_up=follow_up is not None,
        )
        submission = results.approve(board, config, task_id, approval, note)
        if follow_up is not None:
            comments.add(board, task_id, actor.name, f"Follow-up: {limits.required('follow-up', follow_up)}")
        return submission


def request_changes(
    board: Board, config: Config, actor: Actor, task_id: str, reason: str, *, commit: str | None = None
) -> Card:
    """Send the work back, with the line comments that wait. If there are any, it needs no other reason."""
    _take_in_work(board, task_id)
    with _outside_a_landing(board, task_id), board.write():
        _require_judgeable(board, task_id, "request changes to", commit)
        request = stages.ChangesRequested(HUMAN, actor.name)
        if not reason.strip():
            if not feedback.unsent(board, task_id):
                raise Invalid("the reason is empty. Say what to change, or comment on a line first.")
            reason = "see the comments on its lines."
        results.request_changes(board, config, task_id, request, limits.required("reason", reason))
        return cards.get(board, task_id)


def comment(
    board: Board, actor: Actor, task_id: str, place: Place, text: str, *, seen: changes.Diff | None = None
) -> LineComment:
    """Comment on lines of the diff that was seen, or else of the work as it now is. The next verdict sends it."""
    actor.require_not_worker_of(task_id, "review")
    diff = seen or changes.diff(board, changes.require_branch(board, task_id))
    _require_unlanded(flow.current(board, task_id), "comment on")
    return feedback.add(board, task_id, actor.name, place, text, diff.change)


def comment_warning(board: Board, task_id: str) -> str | None:
    """What to tell someone who has commented on work that is approved already."""
    if flow.current(board, task_id).is_accepted and (unsent := feedback.left_unsent(board, task_id)):
        return f"{task_id} is approved already, and `land` now refuses it, as {unsent}."
    return None


def delete_comment(board: Board, actor: Actor, task_id: str, comment_id: int) -> None:
    """Take back a line comment that no verdict has sent yet."""
    actor.require_not_worker_of(task_id, "review")
    with board.write():
        if not 0 < comment_id < 2**63 or not line_comments.delete_unsent(board, task_id, comment_id):
            raise NotFound(f"{task_id} has no unsent line comment {comment_id}. One that has been sent stays.")


def ask_lane(board: Board, config: Config, actor: Actor, task_id: str, lane: str | None) -> None:
    """Have a reviewer container look at a card that awaits review."""
    _take_in_work(board, task_id)
    with board.write():
        card, submission = _require_judgeable(board, task_id, "review")
        if card.status == "done":
            raise Conflict(
                f"cannot review {task_id}: it is done, and a reviewer lane takes only cards that await review. "
                'To have the next ones wait, set reviewer = "human" on its lane.'
            )
        pending = [*_new_reviewers(config, submission), *stages.pending_reviewers(submission)]
        if not (reviewer := cards.assignee_name(lane) or next((name for name in pending if name != HUMAN), None)):
            raise Invalid(f"{task_id} has no reviewer lane left to run. Name one with --lane.")
        if problem := config.unfit_to_review(reviewer, runs.workers(board, task_id)):
            raise Invalid(problem)
        flow.apply(board, task_id, stages.ReviewAsked(reviewer), config)


def check_again(board: Board, config: Config, actor: Actor, task_id: str) -> Submission:
    """Check the card's work as it now is, on today's base, with no worker. Its reviewers follow."""
    actor.require_not_worker_of(task_id, "recheck")
    sync.card(board, task_id)
    card, submission = cards.get(board, task_id), flow.current(board, task_id)
    _require_unlanded(submission, "recheck")
    if card.status not in ("ready", "blocked", "review", "done") or not cards.last_workspace(board, task_id):
        raise Conflict(
            f"cannot recheck {task_id}: it is {card.status}, with no finished run. See `kanban-docker why {task_id}`."
        )
    with board.write():
        steps.forget_failed_checks(board)
    return recheck.recheck(board, config, task_id, must_check=True)


def rerun(board: Board, actor: Actor, task_id: str, *, fresh: bool = False) -> Card:
    """Run the card's worker again. `fresh` drops all of its work first, and keeps only its history."""
    actor.require_not_worker_of(task_id, "rerun")
    if branch := branches.find(board, task_id):
        sync.base(board, branch.target)  # It may have landed.
    with _outside_a_landing(board, task_id):
        return _rerun(board, actor, task_id, fresh=fresh)


def _outside_a_landing(board: Board, task_id: str) -> AbstractContextManager[None]:
    """Wait out a move of the base that may hold the card, and keep the next from starting."""
    branch = branches.find(board, task_id)
    is_queued = flow.current(board, task_id).position is not None
    return queue.lock(board, branch.repo) if branch and is_queued else nullcontext()


def _rerun(board: Board, actor: Actor, task_id: str, *, fresh: bool) -> Card:
    _require_unlanded(flow.current(board, task_id), "rerun")
    if (card := cards.get(board, task_id)).status == "archived":
        raise Conflict(f"cannot rerun {task_id}: it is archived. Make a new card.")
    if fresh:
        _drop_work(board, actor, card)
    with board.write():
        if (card := cards.get(board, task_id)).status == "running":
            lifecycle.reclaim(board, task_id, f"run again by {actor.name}")
        elif card.status not in ("ready", "todo"):
            clean = {"completed_at": None, "consecutive_failures": 0, "last_failure_error": None}
            card = transitions.move(
                board, card, "sent_back", {"cause": f"run again by {actor.name}"}, run_id=None, **clean
            )
            transitions.wait_for_parents(board, card)
        cards.set_extras(board, task_id, not_before=0)
        flow.catch_up(board, task_id)
        return cards.get(board, task_id)


def _drop_work(board: Board, actor: Actor, card: Card) -> None:
    branch = branches.find(board, card.id)
    if card.workspace_kind == "dir":
        raise Conflict(f"cannot start {card.id} afresh: it works in a folder of yours. Clear that yourself.")
    tip = code.store_for(board, branch.repo).source.tip(branch.name) if branch else None
    if branch and tip and (branch.has_edits or tip != branch.tip):
        raise Conflict(
            f"cannot start {card.id} afresh: {branch.name} holds a person's commits. Rename or delete it first."
        )
    with board.write():  # No worker can start on it meanwhile.
        if claims.active_on(board, card.id):
            raise Conflict(
                f"cannot start {card.id} afresh while it has a run. Block it, and try again once that stops."
            )
        if branch and branch.base_commit:
            start = branch.base_commit
            branch = branches.amend(board, branch, start=start, head=start, has_change=False, parents={})
            branches.amend(board, branch, has_edits=False, unsaved=False, clone_at=None)
        flow.apply(board, card.id, stages.Dropped())
        plans.drop(board, card.id)
        comments.add(board, card.id, actor.name, "The earlier work was dropped. Start afresh.")
        workspace = board.paths.workspaces / card.id
        for folder in (workspace, sources_of(workspace)):
            remove_tree(folder)
        agent_sessions.drop(board, card.id)


def _take_in_work(board: Board, task_id: str) -> None:
    """Make the card's latest submission the work as it now is, if a person may judge it."""
    sync.card(board, task_id)
    card, submission = cards.get(board, task_id), flow.current(board, task_id)
    is_judgeable = card.status == "done" or submission.stage == "awaiting_review"
    if not is_judgeable or submission.stage == "landed" or claims.active_on(board, task_id):
        return
    branch = branches.find(board, task_id)
    content = flow.content_of(branch) if branch else clones.plain_content(board, task_id)
    if content.revision != submission.content.revision or submission.stage in ("rejected", "superseded"):
        flow.apply(board, task_id, stages.Edited(content))


def _require_judgeable(board: Board, task_id: str, verb: str, commit: str | None = None) -> tuple[Card, Submission]:
    flow.catch_up(board, task_id)
    card, submission, claim = cards.get(board, task_id), flow.current(board, task_id), claims.active_on(board, task_id)
    _require_unlanded(submission, verb)
    has_no_reviewer_yet = submission.stage == "reviewing" and not claim
    if not (
        submission.stage == "awaiting_review"
        or has_no_reviewer_yet
        or (submission.is_accepted and card.status == "done")
    ):
        if claim and card.status == "done":
            raise Conflict(
                f"cannot {verb} {task_id}: its last run has not been collected. Run `kanban-docker dispatch`."
            )
        raise Conflict(f"cannot {verb} {task_id}: it is not awaiting review. See `kanban-docker why {task_id}`.")
    if claim and claim.step != "land":
        raise Conflict(f"cannot {verb} {task_id}: its last run has not been collected. Run `kanban-docker dispatch`.")
    changes.require_revision(submission, commit)
    return card, submission


def _require_unlanded(submission: Submission, verb: str) -> None:
    if submission.stage == "landed":
        raise Conflict(f"cannot {verb} {submission.task_id}: it has landed. Make a new card for more work.")


def _new_reviewers(config: Config, submission: Submission) -> list[str]:
    """The reviewers that the card's lane has gained while it waited. They judge it too."""
    lane = config.lanes.get(submission.lane)
    return list((Counter(lane.reviewer if lane else ()) - Counter(submission.reviewers)).elements())
