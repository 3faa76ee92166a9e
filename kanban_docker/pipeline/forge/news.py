"""Acts on what happens to a pull request: a merge, a closing, failed checks and requests for changes."""

import hashlib
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from kanban_docker import plain_text
from kanban_docker.board import branches, card_options, cards, comments, events, limits, pull_requests, submissions
from kanban_docker.board.branches import Branch
from kanban_docker.board.line_comments import Place
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN, Submission
from kanban_docker.errors import Conflict, Invalid, NotFound, TooLarge
from kanban_docker.lanes.model import Config
from kanban_docker.pipeline import code, feedback, flow, results, stages
from kanban_docker.pipeline.forge import publisher, remote_branch
from kanban_docker.pipeline.forge.github import Check, GitHub, LineComment, Review, Status
from kanban_docker.workspaces.git import diffs
from kanban_docker.workspaces.git.store import Change, Store

_CHECKS_QUOTED, _LONGEST_OUTPUT = 10, 6000
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)


class _Round(NamedTuple):
    """What a pull request has for the worker that it has not been given before."""

    faults: dict[str, str]  # Failed checks and a conflict, each by a key that it is given only once under
    reviews: list[Review]
    line_comments: list[LineComment]

    @property
    def keys(self) -> list[str]:
        return [*self.faults, *(each.id for each in self.reviews), *(each.id for each in self.line_comments)]


def notice_ending(board: Board, forge: GitHub, task_id: str, *, or_closing: bool = False) -> bool:
    """Ask whether a card's pull request was merged, before acting on the card. Return whether it has just ended."""
    if flow.current(board, task_id).landed or not (url := pull_requests.open_urls(board).get(task_id)):
        return False
    [(_, status)] = forge.statuses([url])
    with publisher.lock(board):
        if status and (branch := _branch_with(board, task_id, url)):
            if status.state == "MERGED":
                _merged(board, branch, status)
            elif status.state == "CLOSED" and or_closing:
                _closed(board, branch)
    return pull_requests.get(board, task_id).state != "open"


def withdraw(board: Board, forge: GitHub, task_id: str, url: str) -> None:
    """Turn the pull request of a card that is no longer approved back into a draft, unless it is too late."""
    with publisher.lock(board):
        if publisher.is_withdrawn(board, task_id) and (branch := _branch_with(board, task_id, url)):
            [(_, status)] = forge.statuses([url])
            if status is None:
                raise NotFound("it is gone, or hidden from your `gh` login.")
            if status.state == "MERGED":
                _merged(board, branch, status)
            elif status.state == "OPEN" and not status.is_draft:
                forge.set_draft(status.repo.host, status.id, is_draft=True)
            pull_requests.amend(board, task_id, is_approved=False)


def take_in(board: Board, config: Config, forge: GitHub, task_id: str, url: str, status: Status) -> None:
    """Move a card as its pull request's status asks. Its details are read only when that has changed."""
    with publisher.lock(board):
        flow.catch_up(board, task_id)
        if not (branch := _branch_with(board, task_id, url)):
            return
        if status.state == "MERGED":
            _merged(board, branch, status)
        elif status.state == "CLOSED":
            _closed(board, branch)
        else:
            _still_open(board, config, forge, branch, status)


def _branch_with(board: Board, task_id: str, url: str) -> Branch | None:
    branch = branches.find(board, task_id)
    return branch if branch and branch.pr_url == url and pull_requests.get(board, task_id).state == "open" else None


def _holds_the_work(board: Board, branch: Branch, submission: Submission, status: Status) -> bool:
    """Whether the pull request's head is the card's latest work, perhaps with other people's commits on top."""
    if branch.pushed_revision != submission.content.revision:
        return False
    if status.head == branch.pushed:
        return True
    return status.head not in remote_branch.known_commits(code.store_for(board, branch.repo), branch)


def _merged(board: Board, branch: Branch, status: Status) -> None:
    task_id, submission = branch.task_id, flow.current(board, branch.task_id)
    code.fetch_base(board, branch)
    holds_the_work = _holds_the_work(board, branch, submission, status)
    with board.write():
        if flow.current(board, task_id).id != submission.id:
            return
        record = pull_requests.get(board, task_id)
        pull_requests.amend(board, task_id, state="merged")
        if objection := _objection(board, branch):
            comments.add(board, task_id, flow.BOARD, f"{branch.pr_url} was merged, although {objection}.")
        if flow.current(board, task_id).landed or submission.was_undone:  # The base has told us more than this does.
            return
        if record.stacked_on and status.base != record.base:
            note = f"{branch.pr_url} was merged into {status.base}. The card lands when that reaches {branch.base}."
            comments.add(board, task_id, flow.BOARD, note)
        elif not holds_the_work:
            note = f"{branch.pr_url} was merged without the card's latest work, which needs a new pull request."
            comments.add(board, task_id, flow.BOARD, note)
            pull_requests.amend(board, task_id, submission_id=None)
            branches.note_news(board, task_id)
        else:
            flow.apply(board, task_id, stages.Landed(status.merge_commit or status.head))


def _objection(board: Board, branch: Branch) -> str | None:
    """What stands against the work that was pushed, if anything does."""
    if cards.get(board, branch.task_id).status == "archived":
        return "the card was archived"
    judged = [each for each in submissions.judgements(board, branch.task_id) if each.revision == branch.pushed_revision]
    verdicts = [each for each in judged if each.gate != "check"]
    if verdicts and verdicts[-1].judgement == "changes_requested":
        return f"{verdicts[-1].author} requested changes to the work in it ({flow.short(verdicts[-1].revision)})"
    return None


def _closed(board: Board, branch: Branch) -> None:
    task_id, reason = branch.task_id, f"its pull request was closed without being merged: {branch.pr_url}"
    with board.write():
        if flow.current(board, task_id).stage in ("queued", "landing"):  # Someone means to land it here instead.
            return
        pull_requests.amend(board, task_id, state="closed")
        events.add(board, task_id, "pull_request_closed", {"url": branch.pr_url})
        flow.apply(board, task_id, stages.Returned(reason, "pull_request"))


def _still_open(board: Board, config: Config, forge: GitHub, branch: Branch, status: Status) -> None:
    task_id = branch.task_id
    submission, record = flow.current(board, task_id), pull_requests.get(board, task_id)
    seen = hashlib.sha256(repr((submission.id, submission.stage, status)).encode()).hexdigest()[:16]
    if seen == record.seen or submission.stage not in ("awaiting_review", "accepted"):
        return
    if not _holds_the_work(board, branch, submission, status):
        return
    awaits_contract = _awaits_contract(board, config, submission, branch, status)
    checks = forge.checks(status) if status.checks_fail or awaits_contract else []
    new = _read_round(board, forge, branch, status, checks, record.answered)
    # Other people's commits on top are not the card's work, so their checks do not speak for it.
    may_be_met = awaits_contract and status.head == branch.pushed and not new.keys
    required = forge.required_checks(status) if may_be_met else set()
    joined = _with_others_commits(board, forge, branch) if new.keys and status.head != branch.pushed else branch
    kept = {each: _add_line_comment(board, branch, submission, each) for each in new.line_comments}
    unplaced, placed = [each for each in kept if not kept[each]], list(filter(None, kept.values()))
    with board.write():
        flow.catch_up(board, task_id)
        if flow.current(board, task_id) != submission:
            return
        pull_requests.amend(board, task_id, seen=seen, answered=[*record.answered, *new.keys])
        if new.keys:
            branch = branches.replace(board, branch, joined)
            _send_back(board, config, branch, new._replace(line_comments=unplaced), placed)
        elif have_passed(required, checks):
            note = f"Its completion_contract is met: {', '.join(sorted(required))} passed on {branch.pr_url}."
            approval = stages.Approved(HUMAN, flow.BOARD)
            results.approve(board, config, task_id, approval, plain_text.clean(note), comment_ids=())


def _read_round(
    board: Board, forge: GitHub, branch: Branch, status: Status, checks: list[Check], answered: Collection[str]
) -> _Round:
    faults = {}
    failed = [each for each in checks if each.outcome == "failed"]
    is_running = any(each.outcome == "running" for each in checks)  # One round then has all that failed.
    if failed and not is_running and (key := f"checks:{status.head}") not in answered:
        faults[key] = _describe(forge, status, failed)
    # A worker can resolve only a conflict with a base that it is given.
    may_resolve = branch.base_is_remote and not pull_requests.get(board, branch.task_id).stacked_on
    if status.has_conflict and may_resolve and (key := f"conflict:{status.head}") not in answered:
        faults[key] = f"The pull request conflicts with {branch.base}."
    reviews = standing_requests(forge.reviews_by_writers(status)) if status.has_requests else []
    reviews = [each for each in reviews if each.id not in answered]
    line_comments = (
        [each for each in forge.line_comments_by_writers(status) if each.id not in answered] if reviews else []
    )
    return _Round(faults, reviews, line_comments)


def standing_requests(reviews: Sequence[Review]) -> list[Review]:
    """The requests for changes whose authors have not approved since."""
    approved_at = {each.author: index for index, each in enumerate(reviews) if not each.requests_changes}
    return [each for index, each in enumerate(reviews) if index > approved_at.get(each.author, -1)]


def _describe(forge: GitHub, status: Status, failed: list[Check]) -> str:
    parts = [f"On the pull request, these checks failed: {', '.join(each.name for each in failed)}"[:_LONGEST_OUTPUT]]
    for check in failed[:_CHECKS_QUOTED]:
        log = failure_in(forge.job_log(status.repo, check.job)) if check.job else ""
        if output := "\n".join(filter(None, [check.output[:_LONGEST_OUTPUT], log])):
            parts.append(f"{check.name}:\n{output}")
    return plain_text.clean("\n\n".join(parts))


def failure_in(log: str) -> str:
    """The part of a job's log that leads up to its last error. What follows that is only the job's clearing up."""
    text = plain_text.clean(_TIMESTAMP.sub("", log))
    before, mark, after = text.rpartition("##[error]")
    if mark:
        text = before + after.partition("\n")[0]
    return text[-_LONGEST_OUTPUT:].strip()


def _with_others_commits(board: Board, forge: GitHub, branch: Branch) -> Branch:
    """The worker must start from what its reviewers saw. Commits that do not fit are reported at the next push."""
    store = code.store_for(board, branch.repo)
    route = remote_branch.find_route(forge, store, branch, pull_requests.get(board, branch.task_id).remote)
    with store.in_use(), suppress(Conflict):
        return remote_branch.with_others_commits(board, store, branch, remote_branch.fetch(store, route, branch))
    return branch


def _add_line_comment(board: Board, branch: Branch, submission: Submission, comment: LineComment) -> int | None:
    """Keep a comment with the card's own line comments. Return its id there, or None if its lines cannot be found."""
    store = code.store_for(board, branch.repo)
    if not (comment.lines and comment.commit and store.existing([comment.commit])):
        return None
    place = Place(comment.path, *comment.lines, "old" if comment.is_on_removed else "new")
    work = code.work_of(submission.content).change
    # A removed line is numbered as in the base, which is not the parent of a commit that someone has added.
    is_ours = comment.commit in remote_branch.pushed_commits(store, branch)
    shown = Change(f"{comment.commit}^" if is_ours else work.start, comment.commit)
    change = work if _has_same_file(store, work, shown, place) else shown  # The worker knows only its own commits.
    try:
        return feedback.add(board, branch.task_id, comment.author, place, plain_text.clean(comment.body), change).id
    except Invalid, TooLarge:
        return None


def _has_same_file(store: Store, one: Change, other: Change, place: Place) -> bool:
    commits = (one.end, other.end) if place.side == "new" else (one.start, other.start)
    return len({diffs.find_blob(store, each, place.path) for each in commits}) == 1


def _send_back(board: Board, config: Config, branch: Branch, new: _Round, comment_ids: Collection[int]) -> None:
    """Put the round in the card's thread. Past the limit, it waits there for a person to unblock the card."""
    task_id = branch.task_id
    for text in new.faults.values():
        comments.add(board, task_id, flow.BOARD, text)
    notes = [review.body.strip() or "see the comments on its lines." for review in new.reviews]
    for each in new.line_comments:  # They are on a whole file, or on lines that we do not have.
        place = f"{each.path}:{each.lines[1]}" if each.lines else each.path
        notes[0] += f"\n\n{place} (from {each.author})\n{each.body}"
    for review, note in zip(new.reviews, notes, strict=True):
        request = stages.ChangesRequested(HUMAN, review.author)
        text = plain_text.clean(note[: limits.TEXT])
        results.request_changes(board, config, task_id, request, text, comment_ids=comment_ids)
    rounds = pull_requests.get(board, task_id).rounds
    if rounds >= config.dispatcher.max_pull_request_rounds:
        pull_requests.amend(board, task_id, rounds=0)
        reason = f"its pull request still needs work after {rounds} rounds: {branch.pr_url}"
        flow.apply(board, task_id, stages.Returned(reason, "pull_request"))
        return
    pull_requests.amend(board, task_id, rounds=rounds + 1)
    if not new.reviews:
        flow.apply(board, task_id, stages.Returned(next(iter(new.faults.values())).partition("\n")[0]))


def _awaits_contract(board: Board, config: Config, submission: Submission, branch: Branch, status: Status) -> bool:
    """Whether a card waits only for the person whom its contract added, and that names this pull request."""
    lane = config.lanes.get(submission.lane)
    if not lane or HUMAN in lane.reviewer or submission.asks_review or submission.reason:
        return False
    contract = (card_options.read(board, branch.task_id).completion_contract or "").lower()
    is_named = contract in (status.repo.full_name.lower(), (branch.pr_url or "").lower())
    return is_named and stages.pending_reviewers(submission) == [HUMAN]


def have_passed(required: Collection[str], checks: Sequence[Check]) -> bool:
    """Whether some check is required, and each of those has reported and passed."""
    counted = [each for each in checks if each.is_required]
    has_all = bool(required) and set(required) <= {each.name for each in counted}
    return has_all and all(each.outcome == "passed" for each in counted)
