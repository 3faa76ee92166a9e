"""How a submission moves from stage to stage. `advance` is the only code that decides that, and it is pure.

    checking → reviewing → awaiting_review → accepted → queued → landing → landed

A submission that goes back to its worker is `rejected`. One whose card has moved on without it is `superseded`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kanban_docker.board.submissions import HUMAN, Content, Hold, Submission
from kanban_docker.errors import Conflict


class Rules(NamedTuple):
    max_failed_checks: int = 1
    max_review_rounds: int = 1
    unfit_reviewers: Mapping[str, str] = {}  # Why not, by lane
    needs_person: str | None = None  # Why it is not to be accepted without one, even if it has no reviewer left


class Submitted(NamedTuple):
    """A worker has handed in work, or the board has put it up again."""

    draft: Submission
    problem: str | None = None  # Why it is unfit even to be checked
    is_same: bool = False  # It is provably the change of the round before.


class Edited(NamedTuple):
    """A person has changed the work."""

    content: Content


class CardMoved(NamedTuple):
    """Something other than the pipeline has changed the card's status."""

    status: str
    content: Content = Content()  # The card's work as it now is
    request: str | None = None  # What it says, if the move asks for a review


class CheckPassed(NamedTuple):
    pass


class CheckFailed(NamedTuple):
    reason: str
    base_fails: bool = False
    must_wait: bool = False  # Another card is trying on that base, or has used up its tries there.


class NoJudgement(NamedTuple):
    """The check or the reviewer could not be run, or gave no verdict."""

    cause: str


class Released(NamedTuple):
    """It is this card's turn to try on a base that fails."""


class ReviewAsked(NamedTuple):
    lane: str


class Approved(NamedTuple):
    reviewer: str  # A lane, or HUMAN
    author: str
    new_reviewers: Sequence[str] = ()  # Those that its lane has gained since it was handed in
    is_final: bool = False  # A person has the last word on a card that is done already.
    has_follow_up: bool = False


class ChangesRequested(NamedTuple):
    reviewer: str
    author: str


class Queued(NamedTuple):
    position: int
    message: str | None = None


class Waiting(NamedTuple):
    """It stays in the queue. With a reason, it cannot move until some other card does."""

    reason: str | None


class LandingStarted(NamedTuple):
    pass


class Dequeued(NamedTuple):
    """It cannot land now, and is not at fault."""

    reason: str


class LandingFailed(NamedTuple):
    """It conflicts with the base, or fails the check there."""

    reason: str


class Returned(NamedTuple):
    """Its pull request sends it back to its worker, or with a `hold`, to a person."""

    reason: str
    hold: Hold | None = None


class Landed(NamedTuple):
    commit: str


class Undone(NamedTuple):
    is_done: bool = True  # Its card has not been reopened or archived since it landed.


class Dropped(NamedTuple):
    """A person has thrown the work away."""


Event = (
    Submitted
    | Edited
    | CardMoved
    | CheckPassed
    | CheckFailed
    | NoJudgement
    | Released
    | ReviewAsked
    | Approved
    | ChangesRequested
    | Queued
    | Waiting
    | LandingStarted
    | Dequeued
    | LandingFailed
    | Returned
    | Landed
    | Undone
    | Dropped
)

_IN_QUEUE = ("queued", "landing")


def advance(submission: Submission, event: Event, rules: Rules) -> Submission:  # noqa: C901 - one table reads best
    """Return the card's latest submission after an event. One with no id is a new round.

    An event that does not apply at the submission's stage changes nothing.
    """
    stage = submission.stage
    is_judgeable = submission.is_open or stage == "accepted"
    match event:
        case Submitted():
            return _submitted(submission, event, rules)
        case Edited(content):
            return _for_a_person(submission, content)._replace(is_edited=bool(submission.content.revision))
        case CardMoved():
            return _card_moved(submission, event)
        case CheckPassed() if stage == "checking":
            return _onward(submission._replace(needs_check=False, failed_checks=0, failing_base=None), rules)
        case CheckFailed() if stage == "checking":
            return _check_failed(submission, event, rules)
        case NoJudgement(cause) if stage == "checking":
            return _rejected(submission, f"its check could not be run: {cause}", "no_check")
        case NoJudgement(cause) if stage == "reviewing":
            return _awaiting(submission, f"{submission.reviewer} gave no verdict: {cause}")
        case Released() if submission.hold == "failing_base":
            return submission._replace(hold=None, failed_checks=1)
        case ReviewAsked(lane) if stage in ("reviewing", "awaiting_review"):
            return submission._replace(stage="reviewing", reviewer=lane, reason=None)
        case Approved() if is_judgeable and stage != "checking":
            return _approved(submission, event, rules)
        case ChangesRequested() if is_judgeable and stage != "checking":
            return _changes_requested(submission, event, rules)
        case Queued(position, message) if submission.awaits_landing:
            asked = submission._replace(position=submission.position or position, message=message or submission.message)
            return asked._replace(stage="landing" if stage == "landing" else "queued", reason=None)
        case Waiting(reason) if stage in _IN_QUEUE:
            return submission._replace(stage="queued", reason=reason)
        case LandingStarted() if stage in _IN_QUEUE:
            return submission._replace(stage="landing", reason=None)
        case Dequeued(reason) if stage in _IN_QUEUE:
            return _without_place(submission)._replace(stage="accepted", reason=reason)
        case LandingFailed(reason) if stage in _IN_QUEUE:
            failed = submission._replace(failed_landings=submission.failed_landings + 1)
            return _rejected(failed, reason, "gave_up" if failed.failed_landings >= rules.max_failed_checks else None)
        case Returned(reason, hold) if submission.id is not None and stage != "landed":
            return _rejected(_without_place(submission), reason, hold)
        case Landed(commit) if submission.content.has_change:  # Even if it was withdrawn too late
            cleared = _without_place(submission)._replace(reviewer=None, failing_base=None, failed_landings=0)
            return cleared._replace(stage="landed", reason=None, hold=None, landed=commit, was_undone=False)
        case Undone(is_done) if stage == "landed":
            return _undone(submission) if is_done else supersede(_undone(submission))
        case Dropped() if submission.id is not None:
            counters = submission._replace(failed_checks=0, failed_landings=0, rounds=0, failing_base=None, hold=None)
            return _without_place(counters)._replace(stage="superseded", reason=None, reviewer=None, approvals=())
    return submission


def supersede(submission: Submission) -> Submission:
    """A submission as it is left when its card moves on without it."""
    if not submission.is_open:
        return submission
    return _without_place(submission)._replace(stage="superseded", reason=None, reviewer=None)


def pending_reviewers(submission: Submission) -> list[str]:
    """Who has yet to approve, in order."""
    if not submission.reviewers:
        return [HUMAN] if submission.asks_review and not submission.approvals else []
    pending, people = [], sum(reviewer == HUMAN for reviewer, _ in submission.approvals)
    lanes = {reviewer for reviewer, _ in submission.approvals}
    for reviewer in submission.reviewers:
        if reviewer == HUMAN and people:
            people -= 1
        elif reviewer == HUMAN or reviewer not in lanes:
            pending.append(reviewer)
    return pending


def can_be_stacked_on(submission: Submission) -> bool:
    """Whether at most people's reviews are left."""
    return submission.is_accepted or (
        submission.stage == "awaiting_review" and set(pending_reviewers(submission)) <= {HUMAN}
    )


def _onward(submission: Submission, rules: Rules) -> Submission:
    """Send a submission to whatever it has yet to pass."""
    submission = submission._replace(reason=None, reviewer=None)
    if submission.needs_check:
        return submission._replace(stage="checking")
    pending = pending_reviewers(submission)
    if not pending and rules.needs_person and submission.content.has_change:
        return _awaiting(submission, rules.needs_person)
    if not pending:
        accepted = submission._replace(failed_checks=0, rounds=0, failing_base=None)
        keeps_place = submission.position is not None and submission.content.has_change
        return accepted._replace(stage="queued") if keeps_place else _without_place(accepted)._replace(stage="accepted")
    if pending[0] == HUMAN or pending[0] in rules.unfit_reviewers:
        return _awaiting(submission, rules.unfit_reviewers.get(pending[0]))
    return submission._replace(stage="reviewing", reviewer=pending[0])


def _awaiting(submission: Submission, reason: str | None) -> Submission:
    return _without_place(submission)._replace(stage="awaiting_review", reason=reason, reviewer=None)


def _rejected(submission: Submission, reason: str, hold: Hold | None = None) -> Submission:
    return submission._replace(stage="rejected", reason=reason, hold=hold, reviewer=None)


def _without_place(submission: Submission) -> Submission:
    """The submission with no request to land it."""
    return submission._replace(position=None, message=None)


def _submitted(last: Submission, event: Submitted, rules: Rules) -> Submission:
    new = event.draft._replace(id=None)
    if last.stage != "landed":
        new = new._replace(
            failed_checks=last.failed_checks,
            failed_landings=last.failed_landings,
            rounds=last.rounds,
            failing_base=last.failing_base,
        )
    if event.is_same and last.stage != "landed":  # Approvals, and a request to land, name a change.
        new = new._replace(approvals=last.approvals, position=last.position, message=last.message)
    if event.problem:
        return _check_failed(new._replace(failing_base=None), CheckFailed(event.problem), rules)
    return _onward(new, rules)


def _for_a_person(last: Submission, content: Content) -> Submission:
    """A new round that no worker handed in. Nothing but an approval moves it on."""
    said = {name: getattr(last, name) for name in ("lane", "spec", "run_id", "summary", "metadata", "reviewers")}
    return Submission(last.task_id, stage="awaiting_review", asks_review=True, content=content, **said)


def _card_moved(submission: Submission, event: CardMoved) -> Submission:
    if submission.hold == "gave_up":
        submission = submission._replace(failed_checks=0, failed_landings=0)
    submission = submission._replace(hold=None)
    is_unchanged = submission.content.revision == event.content.revision
    if event.request is not None:
        if event.status == "review" and submission.stage == "awaiting_review":
            return submission
        return _for_a_person(submission, event.content)._replace(summary=event.request or submission.summary)
    if event.status == "done" and event.content.has_change:  # `done` is no approval.
        is_kept = is_unchanged and (submission.is_accepted or submission.stage == "awaiting_review")
        return submission if is_kept else _for_a_person(submission, event.content)
    if event.status in ("done", "archived"):
        submission = submission._replace(failing_base=None, position=None)
    return supersede(submission)


def _check_failed(submission: Submission, event: CheckFailed, rules: Rules) -> Submission:
    # Tries that were spent while the base was broken say nothing about the card.
    base_was_fixed = submission.failing_base is not None and not event.base_fails
    submission = submission._replace(
        failed_checks=1 if base_was_fixed else submission.failed_checks + 1,
        failing_base=submission.content.base_commit if event.base_fails else None,
    )
    if event.must_wait and submission.failed_checks <= rules.max_failed_checks:
        return _rejected(submission._replace(failed_checks=submission.failed_checks - 1), event.reason, "failing_base")
    if submission.failed_checks >= rules.max_failed_checks:
        return _rejected(submission._replace(failed_checks=rules.max_failed_checks), event.reason, "gave_up")
    return _rejected(submission, event.reason)


def _approved(submission: Submission, event: Approved, rules: Rules) -> Submission:
    approvals = [(event.reviewer, event.author)]
    if event.reviewer == HUMAN and not submission.is_accepted:
        submission = submission._replace(reviewers=(*event.new_reviewers, *submission.reviewers))
        approvals = _approvals_by_person(submission, event)
    submission = submission._replace(
        approvals=tuple(dict.fromkeys([*submission.approvals, *approvals])), is_edited=False
    )
    if event.has_follow_up:
        return _rejected(_without_place(submission)._replace(rounds=0), "approved, with a follow-up")
    return submission if submission.is_accepted else _onward(submission, rules)


def _approvals_by_person(submission: Submission, event: Approved) -> list[tuple[str, str]]:
    """A person approves for themselves, and stands in for a reviewer lane that has handed this work over."""
    pending = pending_reviewers(submission)
    if event.is_final:
        handed_over = pending
    elif submission.is_edited or event.new_reviewers:
        handed_over = []
    else:
        handed_over = pending[:1]
    approvals = [(lane, event.author) for lane in handed_over if lane != HUMAN]
    people = {author.casefold() for reviewer, author in submission.approvals if reviewer == HUMAN}
    if event.author.casefold() not in people:
        return [(HUMAN, event.author), *approvals]
    if not approvals and pending[:1] == [HUMAN] and not event.has_follow_up:
        raise Conflict(
            f"{event.author} has approved {submission.task_id} already, and it needs another person. "
            "They approve in the dashboard, or with --author NAME."
        )
    return approvals


def _changes_requested(submission: Submission, event: ChangesRequested, rules: Rules) -> Submission:
    rounds = 0 if event.reviewer == HUMAN else submission.rounds + 1
    submission = _without_place(submission)._replace(approvals=(), rounds=rounds)
    if rounds >= rules.max_review_rounds:
        return _awaiting(submission._replace(rounds=0), f"{event.author} still wants changes after {rounds} rounds")
    return _rejected(submission, f"{event.author} requested changes")


def _undone(submission: Submission) -> Submission:
    """Work that was merged by hand may never have been approved."""
    submission = submission._replace(landed=None, was_undone=True)
    if submission.needs_check or pending_reviewers(submission):
        return _awaiting(submission._replace(needs_check=False, asks_review=True), "its landing was undone")
    return submission._replace(stage="accepted", reason="its landing was undone")
