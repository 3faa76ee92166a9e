"""Applies an event to a card's submission: stores the new stage, and writes the card's status from it."""

from collections.abc import Iterator

from kanban_docker.board import (
    branches,
    cards,
    claims,
    comments,
    endings,
    events,
    lifecycle,
    links,
    runs,
    steps,
    submissions,
    transitions,
    unheeded,
)
from kanban_docker.board.branches import Branch
from kanban_docker.board.cards import Card
from kanban_docker.board.endings import headline
from kanban_docker.board.steps import Step
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN, Content, Submission
from kanban_docker.pipeline import stages
from kanban_docker.pipeline.stages import CardMoved, Event, Rules
lazy from kanban_docker.lanes.model import Config

BOARD = comments.BOARD


def current(board: Board, task_id: str) -> Submission:
    """The card's latest submission, or a blank one if it has handed in nothing."""
    return submissions.latest(board, task_id) or Submission(task_id, lane=_lane_of(board, task_id))


def _lane_of(board: Board, task_id: str) -> str:
    """The lane whose work the card holds. In Hermes's status `review`, the assignee may be a reviewer."""
    card = cards.get(board, task_id)
    if card.status == "review" and (run_id := runs.last_of_worker(board, task_id)):
        return claims.get(board, run_id).lane
    return card.assignee or ""


def content_of(branch: Branch | None) -> Content:
    if branch is None:
        return Content()
    return Content(branch.head, branch.tree, branch.base_commit, branch.start, bool(branch.has_change), branch.parents)


def apply(board: Board, task_id: str, event: Event, config: Config | None = None) -> Submission:
    """Advance the card's submission, and return it. An event that may lead to a review or a retry needs `config`."""
    with board.write():
        catch_up(board, task_id)
        old = current(board, task_id)
        new = stages.advance(old, event, _rules(board, config, old, event))
        if new == old:
            return old
        new = _store(board, old, new)
        _move_card(board, old, new)
        transitions.mark_heard(board, task_id)
        has_just_passed = new.stage == "accepted" and (new.id != old.id or not old.is_accepted)
        if has_just_passed and config and _lands_by_itself(config, new):
            return apply(board, task_id, stages.Queued(submissions.next_position(board)))
        return new


def catch_up(board: Board, task_id: str | None = None) -> None:
    """Tell the pipeline of moves made by Hermes or by hand: one card's, or every card's."""
    if not transitions.unheard(board, task_id):
        return
    with board.write():
        for moved_id, moves in _unheard_moves(board, task_id).items():
            for move in moves:
                old = current(board, moved_id)
                if (new := stages.advance(old, move, Rules())) != old:
                    _store(board, old, new)
            transitions.mark_heard(board, moved_id)


def preview(board: Board, task_id: str | None) -> Iterator[Submission]:
    """The submissions that `catch_up` would change, as they would then be."""
    for moved_id, moves in _unheard_moves(board, task_id).items():
        if moves:
            stored = submission = current(board, moved_id)
            for move in moves:
                submission = stages.advance(submission, move, Rules())
            if submission != stored:
                yield submission


def _unheard_moves(board: Board, task_id: str | None = None) -> dict[str, list[CardMoved]]:
    """Each card's moves as events. This is where someone else's `review-required:` is read, once."""
    found: dict[str, list[CardMoved]] = {}
    for moved_id, statuses in transitions.unheard(board, task_id).items():
        found[moved_id] = []
        if card := cards.find(board, moved_id):
            request = "" if card.status == "review" else lifecycle.review_request(lifecycle.block_reason(board, card))
            last = CardMoved(card.status, content_of(branches.find(board, moved_id)), request)
            found[moved_id] = [*(CardMoved(status) for status in statuses if status != card.status), last]
    return found


def short(revision: str) -> str:
    return "the work" if revision.startswith("files-") else revision[:12]


def _rules(board: Board, config: Config | None, old: Submission, event: Event) -> Rules:
    if config is None:
        return Rules()
    submission = event.draft if isinstance(event, stages.Submitted) else old
    names = {*submission.reviewers} - {HUMAN}
    names |= set(event.new_reviewers if isinstance(event, stages.Approved) else ()) - {HUMAN}
    workers = runs.workers(board, old.task_id) if names else set()
    unfit = {name: problem for name in names if (problem := config.unfit_to_review(name, workers))}
    rules = Rules(config.dispatcher.max_failed_checks, config.dispatcher.max_review_rounds, unfit)
    if _lands_by_itself(config, submission) and unheeded.needs_person(board, old.task_id):
        return rules._replace(needs_person="auto_land holds back work that has not heeded a person's comment")
    return rules


def _lands_by_itself(config: Config, submission: Submission) -> bool:
    return submission.lane in config.lanes and config.lanes[submission.lane].auto_land


def _store(board: Board, old: Submission, new: Submission) -> Submission:
    """Write the submission, and all that follows from its stage but the card's status."""
    if new.id is None and old.id is not None:
        submissions.store(board, stages.supersede(old))
    new = submissions.store(board, new)
    if (new.id, new.stage, new.reviewer) != (old.id, old.stage, old.reviewer):
        _set_step(board, new)
    if stages.can_be_stacked_on(new) and not new.is_accepted:
        links.release_stacked(board, new.task_id)
    elif not new.is_accepted:
        links.restore_stacked(board, new.task_id)
    if (new.id, new.stage) != (old.id, old.stage):
        _add_landing_event(board, old if new.id == old.id else None, new)
    branches.note_news(board, new.task_id)
    return new


def _add_landing_event(board: Board, old: Submission | None, new: Submission) -> None:
    """Put a step of a landing in the audit trail. None of them changes the card's status, which would."""
    was = old.stage if old else None
    if new.stage == "landed":
        branch = branches.find(board, new.task_id)
        events.add(board, new.task_id, "landed", {"commit": new.landed, "base": branch and branch.base})
    elif old and was == "landed":
        events.add(board, new.task_id, "landing_undone", {"commit": old.landed})
    elif new.stage == "queued" and was != "landing":
        events.add(board, new.task_id, "landing_queued", {"revision": new.content.revision})
    elif new.stage == "accepted" and was in ("queued", "landing"):
        events.add(board, new.task_id, "landing_stopped", {"reason": headline(new.reason or "")})


def _set_step(board: Board, submission: Submission) -> None:
    task_id, revision = submission.task_id, submission.content.revision
    steps.remove(board, task_id)
    if submission.stage == "checking":
        steps.put(board, Step(task_id, "check", submission.lane, submission.spec, revision))
    elif submission.reviewer:
        steps.put(board, Step(task_id, "review", submission.reviewer, None, revision))
    cards.set_extras(board, task_id, not_before=0)


def _move_card(board: Board, old: Submission, new: Submission) -> None:
    card = cards.get(board, new.task_id)
    if card.status == "archived":
        return
    if new.stage in ("checking", "reviewing"):
        if card.status != "running":
            claims.hold_for_steps(board, card)
    elif new.stage == "awaiting_review":
        _ask_for_review(board, card, new)
    elif new.is_accepted and card.status in (transitions.TRANSITIONS["completed"].sources or ()):
        _complete(board, card, new)
    elif new.stage == "rejected" and (old.stage != "rejected" or (new.id, new.hold) != (old.id, old.hold)):
        _send_back(board, card, new)


def _ask_for_review(board: Board, card: Card, submission: Submission) -> None:
    """A card that someone has marked done stays done: its children may have started."""
    if card.status in ("done", "review") or (card.status == "blocked" and submission.run_id is None):
        return
    said = ". ".join(filter(None, [submission.reason, submission.summary])) or "the work is ready"
    reason = f"{lifecycle.REVIEW_PREFIX} {said}".strip()
    if card.status == "blocked":
        if lifecycle.block_reason(board, card) == reason:
            return
        card = claims.hold_for_steps(board, card)
    transitions.move(
        board, card, "blocked", {"reason": reason, "kind": None}, run_id=submission.run_id, block_kind=None
    )


def _complete(board: Board, card: Card, submission: Submission) -> None:
    run_id = submission.run_id
    has_handoff = run_id is not None and runs.outcome(board, run_id) == "completed"
    lifecycle.complete(
        board,
        card.id,
        summary=submission.summary,
        metadata=submission.metadata,
        artifacts=submission.artifacts,
        handoff_run_id=run_id if has_handoff else None,
    )
    links.restore_stacked(board, card.id)


def _send_back(board: Board, card: Card, submission: Submission) -> None:
    """The full reason must be in the thread already: that is where the next run reads it."""
    reason = submission.reason or ""
    if card.status == "review" and submission.lane:  # Or a reviewer's profile would do the work, on the host.
        lifecycle.assign(board, card.id, submission.lane)
    if card.status not in ("ready", "todo"):
        card = transitions.move(board, card, "sent_back", {"cause": headline(reason)}, completed_at=None)
        card = transitions.wait_for_parents(board, card)
    if submission.hold == "gave_up":
        tries = max(submission.failed_checks, submission.failed_landings)
        endings.give_up(board, card, tries, "check_failed", reason)
    elif submission.hold:
        transitions.move(board, card, "held", {"reason": headline(reason)})
