"""Publishes a card: pushes the commit that `land` would have made, and opens or updates its pull request."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from kanban_docker import locks
from kanban_docker.board import branches, comments, events, pull_requests, steps, submissions
from kanban_docker.board.branches import Branch
from kanban_docker.board.context import quoted
from kanban_docker.board.pull_requests import PullRequest
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN, Submission
from kanban_docker.errors import Conflict
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import code, commits, flow, parents, recheck, stages
from kanban_docker.pipeline.forge import remote_branch
from kanban_docker.pipeline.forge.github import GitHub
from kanban_docker.pipeline.forge.remote_branch import Route, Tips
from kanban_docker.workspaces.git.store import Store

_QUOTED = 8000
_LONGEST_BODY, _LONGEST_TITLE = 60_000, 250  # GitHub takes 65,536 and 256 characters.


class Request(NamedTuple):
    """What a person has asked for with `pr`."""

    remote: str | None = None
    draft: bool = False
    is_named: bool = True  # False for a card that only lies beneath the one that they named, and may not have seen


def lock(board: Board) -> AbstractContextManager[None]:
    """Held while a pull request is changed or answered, since `pr` may run beside `serve`."""
    folder = board.paths.state / "pull-requests"
    folder.mkdir(parents=True, exist_ok=True)
    return locks.folder(folder)


def can_be_published(board: Board, submission: Submission) -> bool:
    """Whether work is accepted, or has passed its check and waits only for a review."""
    if submission.stage != "awaiting_review" or not submission.content.has_change:
        return submission.awaits_landing
    spec = RunSpec.from_json(submission.spec)
    result = steps.check_result(board, submission.content.tree, spec.check_key)
    return not spec.check or bool(result and result.passed)


def _lacks_a_lanes_approval(submission: Submission, branch: Branch) -> bool:
    """Whether pushing work would make public what a reviewer lane has refused, or has not judged."""
    return not stages.can_be_stacked_on(submission) and branch.pushed_revision != submission.content.revision


def withdrawn(board: Board) -> dict[str, str]:
    """The address, by card, of each pull request that was published as approved and whose card no longer is."""
    return {task_id: url for task_id, url in pull_requests.approved_urls(board).items() if is_withdrawn(board, task_id)}


def is_withdrawn(board: Board, task_id: str) -> bool:
    submission = flow.current(board, task_id)
    return not (submission.landed or _is_approved(board, submission))


def due(board: Board, config: Config) -> Iterator[Submission]:
    """The work that `serve` should publish: new under `auto_pr`, or ahead of its open pull request."""
    lanes, open_urls = {name for name, lane in config.lanes.items() if lane.auto_pr}, pull_requests.open_urls(board)
    if not (lanes or open_urls):
        return
    waiting = [*submissions.under_review(board), *submissions.awaiting_landing(board)]
    for submission in waiting:
        is_wanted = submission.task_id in open_urls or (submission.lane in lanes and not submission.was_undone)
        lands_here = submission.position is not None
        if not is_wanted or lands_here or submission.is_edited or not can_be_published(board, submission):
            continue
        with suppress(Conflict):  # It waits for its parents.
            if _is_behind(board, submission, is_open=submission.task_id in open_urls):
                yield submission


def _is_behind(board: Board, submission: Submission, *, is_open: bool) -> bool:
    parent, branch = _parent_beneath(board, submission), branches.find(board, submission.task_id)
    record = pull_requests.get(board, submission.task_id)
    if not branch or _lacks_a_lanes_approval(submission, branch):
        return False
    if record.submission_id != submission.id:
        return True
    wanted = (parent.pushed if parent else None, _is_approved(board, submission))
    return is_open and (record.stacked_on, record.is_approved) != wanted


def publish(board: Board, config: Config, forge: GitHub, task_id: str, request: Request | None = None) -> Branch:
    """Push a card's work, and open its pull request or bring that up to date.

    With no `request`, a commit that holds the work already is kept: a new one would restart checks and void reviews.
    """
    is_asked = request is not None and request.is_named
    with lock(board):
        submission, branch = _require_ready(board, task_id, is_asked=is_asked)
        store, record = code.store_for(board, branch.repo), pull_requests.get(board, task_id)
        parent = _parent_beneath(board, submission)
        remote = (request and request.remote) or record.remote
        remote = remote or (pull_requests.get(board, parent.task_id).remote if parent else None)
        route = remote_branch.find_route(forge, store, branch, remote, may_prompt=request is not None)
        opened = forge.find_open(route.target, route.source, branch.name)

        is_approved = _is_approved(board, submission)
        wanted = record._replace(
            state="open",
            remote=route.remote.name,
            base=route.base,
            submission_id=submission.id,
            stacked_on=parent.pushed if parent else None,
            is_approved=is_approved,
            stays_draft=(request.draft and is_approved) if request else record.stays_draft,
        )
        is_draft = wanted.stays_draft or not is_approved
        # Between two changes of approval, it is for people on the forge to say whether it is a draft.
        must_switch = opened and opened.is_draft != is_draft and (request or record.is_approved != is_approved)

        if opened and must_switch and is_draft:  # Before the push, or unapproved work could be merged at once.
            forge.set_draft(opened.host, opened.id, is_draft=True)
        is_pushed = (branch.pushed_revision, record.stacked_on) == (submission.content.revision, wanted.stacked_on)
        if request or not (opened and is_pushed):
            with store.in_use():
                seen = remote_branch.fetch(store, route, branch)
                _require_no_others_commits(board, config, store, branch, seen)
                onto = wanted.stacked_on or seen.base_tip  # Never the local base, which may have private commits
                is_unseen = not (is_asked or _has_persons_approval(submission))
                branch = remote_branch.push(board, config, route, submission, branch, seen, onto, is_unseen=is_unseen)
        base, text = _base_of(route, parent), _text(board, submission, parent)
        if opened:
            forge.update(opened, base, text)
        if opened and must_switch and not is_draft:
            forge.set_draft(opened.host, opened.id, is_draft=False)
        url = (
            opened.url if opened else forge.create(route.target, route.source, branch.name, base, text, draft=is_draft)
        )
        return _record(board, branch, submission, wanted, url)


def _require_ready(board: Board, task_id: str, *, is_asked: bool) -> tuple[Submission, Branch]:
    flow.catch_up(board, task_id)
    submission, branch = flow.current(board, task_id), branches.find(board, task_id)
    if not branch or not can_be_published(board, submission):
        raise Conflict(f"cannot publish {task_id}: it is not ready. See `kanban-docker why {task_id}`.")
    if not is_asked and _lacks_a_lanes_approval(submission, branch):
        raise Conflict(
            "a reviewer lane has not approved it, so it is not pushed unasked. "
            f"Read it, then approve it or run `kanban-docker pr {task_id} --draft`."
        )
    if not (is_asked or branch.pushed or remote_branch.is_ours_to_name(board, branch)):
        raise Conflict(
            f"its branch, {branch.name}, was not named with `kanban-docker create`, so it is not pushed unasked. "
            f"To push it: `kanban-docker pr {task_id}`."
        )
    return submission, branch


def _require_no_others_commits(board: Board, config: Config, store: Store, branch: Branch, seen: Tips) -> None:
    """If others have pushed to the branch, make that part of the card's work in a new round, and raise Conflict."""
    joined = remote_branch.with_others_commits(board, store, branch, seen)
    if joined != branch:
        branches.replace(board, branch, joined)
        recheck.recheck(board, config, branch.task_id)
        raise Conflict(
            f"someone has pushed to {branch.name}. Their commits are now part of the card's work, which is checked "
            f"and reviewed again first. See `kanban-docker why {branch.task_id}`."
        )


def _base_of(route: Route, parent: Branch | None) -> str:
    """A pull request's base must be in the target, which a fork's branches are not."""
    return parent.name if parent and route.source.id == route.target.id else route.base


def _record(board: Board, branch: Branch, submission: Submission, record: PullRequest, url: str) -> Branch:
    with board.write():
        if url != branch.pr_url:
            record = record._replace(rounds=0, seen=None, answered=())
            events.add(board, branch.task_id, "pull_request", {"url": url})
            comments.add(board, branch.task_id, flow.BOARD, f"Pull request: {url}")
        pull_requests.store(board, record)
        branches.note_news(board, branch.task_id)  # Its children may follow now.
        return branches.amend(board, branch, pr_url=url, pushed_revision=submission.content.revision)


def built_on(board: Board, submission: Submission) -> list[str]:
    """The cards whose unlanded changes lie beneath a submission's, the lowest first."""
    return [each for each in parents.before_landing(board, submission) if each in submission.content.parents]


def _parent_beneath(board: Board, submission: Submission) -> Branch | None:
    """The branch of the card whose pull request this one is stacked on. Raises Conflict if there cannot be one yet."""
    if not (beneath := built_on(board, submission)):
        return None
    refusal, top = f"cannot publish {submission.task_id}: it builds on", beneath[-1]
    if apart := set(beneath) - {top, *flow.current(board, top).content.parents}:
        raise Conflict(
            f"{refusal} both {min(apart)} and {top}, and a pull request has one base. Merge one of them first."
        )
    branch = branches.find(board, top)
    if pull_requests.get(board, top).state != "open" or parents.standing(board, top) == "withdrawn":
        raise Conflict(f"{refusal} {top}, which has no open pull request. See `kanban-docker why {top}`.")
    return branch


def _is_approved(board: Board, submission: Submission) -> bool:
    return submission.is_accepted and all(
        parents.standing(board, each) == "approved" for each in parents.before_landing(board, submission)
    )


def _has_persons_approval(submission: Submission) -> bool:
    """The board stands in for a person when a contract is met."""
    return any(reviewer == HUMAN and author != flow.BOARD for reviewer, author in submission.approvals)


def _text(board: Board, submission: Submission, parent: Branch | None) -> dict[str, str]:
    title = commits.title(board, submission.task_id)[:_LONGEST_TITLE]
    return {"title": title or submission.task_id, "body": _body(board, submission, parent)}


def _body(board: Board, submission: Submission, parent: Branch | None) -> str:
    """The description. Workers' words are fenced, so that they cannot mention people or pass for an approval."""
    task_id, revision = submission.task_id, submission.content.revision
    parts = [f"Card `{task_id}`, from lane `{submission.lane}`, at `{flow.short(revision)}`."]
    if issue := commits.issue_of(board, task_id):
        parts.append(f"Closes {issue}")
    if parent:
        parts.append(f"It builds on {parent.pr_url}. Merge that first.")
    parts += ["## Summary", _fenced(commits.without_closing(submission.summary or "None was given.")), "## Check"]
    if (check := submissions.last_check(board, task_id, revision)) and check.judgement == "passed":
        parts += ["Passed.", _fenced(commits.without_closing((check.note or "")[-_QUOTED:]))]
    else:
        parts.append("None was run on this commit.")
    parts.append("## Review")
    if not submission.is_accepted:
        parts.append("It awaits review.")
    elif not submission.approvals:
        parts.append("The lane asks for none.")
    notes = {each.author: each.note for each in submissions.judgements(board, task_id) if each.judgement == "approved"}
    for author in dict.fromkeys(author for _, author in submission.approvals):
        parts.append(f"Approved by `{author.replace('`', '')}`.")
        parts.append(_fenced(commits.without_closing(notes.get(author) or "")))
    return "\n\n".join(filter(None, parts))[:_LONGEST_BODY]


def _fenced(text: str) -> str:
    return quoted(text[:_QUOTED]) or ""
