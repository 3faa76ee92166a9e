"""Turns the end of a run into an event: a worker hands in work, or a check or a reviewer judges it."""

import json
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kanban_docker.board import (
    attachments,
    branches,
    cards,
    claims,
    comments,
    endings,
    events,
    runs,
    steps,
    submissions,
    unheeded,
)
from kanban_docker.board.branches import Branch
from kanban_docker.board.claims import Claim
from kanban_docker.board.endings import Blocked, Completed, Ending, Failed, Judged, headline
from kanban_docker.board.lifecycle import review_request
from kanban_docker.board.steps import CheckResult, Step
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN, Content, Judgement, Submission
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.pipeline import clones, code, failed_checks, feedback, flow, plans, stages
from kanban_docker.workspaces.git import changes

_FILES_LISTED = 500


class Evidence(NamedTuple):
    """What the board found when it looked at the work itself."""

    content: Content
    is_same: bool = False  # It is provably the change of the round before.
    problems: Sequence[str] = ()


def is_submission(board: Board, claim: Claim, ending: Ending | Judged) -> bool:
    """Whether a worker's ending hands work to the pipeline, rather than just finishing or blocking its card."""
    if isinstance(ending, Blocked):
        return review_request(ending.reason) is not None
    spec = RunSpec.from_json(claim.spec)
    return isinstance(ending, Completed) and bool(spec.check or spec.reviewer or branches.find(board, claim.task_id))


def examine(
    board: Board, task_id: str, branch: Branch | None, masker: Masker, problems: Sequence[str] = ()
) -> Evidence:
    """Look at a card's work: its branch, or else its folder. This is slow, so it comes before any transaction."""
    last = flow.current(board, task_id)
    if not branch:
        content = clones.plain_content(board, task_id)
        return Evidence(content, content.revision == last.content.revision)
    store, change = code.store_for(board, branch.repo), code.work_of(branch).change
    is_same = False
    if last.content.start and (last.approvals or last.position):
        is_same = changes.is_same(store, code.work_of(last.content).change, change)
    _write_facts(board, branch, masker)
    return Evidence(flow.content_of(branch), is_same, masker.value(list(problems)))


def _diff_path(board: Board, task_id: str, revision: str) -> Path:
    return board.paths.diffs / task_id / f"{revision[:12]}.diff"


def _write_facts(board: Board, branch: Branch, masker: Masker) -> None:
    """Write the diff, and beside it the list of changed files, for the comment that follows a passed check."""
    path = _diff_path(board, branch.task_id, branch.head)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=path.parent) as raw, open(path, "wb") as diff:
        code.write_diff(board, branch, raw)
        raw.seek(0)
        diff.writelines(masker.stream(iter(lambda: raw.read(2**20), b"")))
    files = changes.files(code.store_for(board, branch.repo), code.work_of(branch).change)
    listed = masker.value(files[:_FILES_LISTED])
    if len(files) > _FILES_LISTED:
        listed.append(f"… and {len(files) - _FILES_LISTED} more")
    path.with_suffix(".json").write_text(json.dumps(listed))


def _post_facts(board: Board, submission: Submission) -> None:
    """Comment with what the board itself knows of the work."""
    task_id, revision = submission.task_id, submission.content.revision
    facts: dict[str, Any] = {}
    if branch := branches.find(board, task_id):
        path = _diff_path(board, task_id, revision)
        facts = {"commit": revision, "branch": branch.name, "diff_path": str(path)}
        if path.with_suffix(".json").exists():
            facts["changed_files"] = json.loads(path.with_suffix(".json").read_text())
    check = RunSpec.from_json(submission.spec).check
    if facts or check:
        facts["tests_run"] = [{"command": check, "passed": True}] if check else []
        comments.add(board, task_id, flow.BOARD, json.dumps(facts, indent=2, ensure_ascii=False))


def end_work(board: Board, config: Config, claim: Claim, ending: Completed | Blocked, evidence: Evidence) -> None:
    """Take in the work of a worker's run that has just been released."""
    artifacts = endings.store_comment_and_files(board, claim, ending)
    if isinstance(ending, Blocked):
        runs.close(board, claim.run_id, "blocked", summary=ending.reason, metadata=ending.metadata)
        summary = review_request(ending.reason)
    else:
        runs.close(board, claim.run_id, "completed", summary=ending.summary, metadata=ending.metadata)
        summary = ending.summary
    claims.between_steps(board, claim.task_id)
    draft = Submission(
        claim.task_id,
        lane=claim.lane,
        spec=claim.spec,
        run_id=claim.run_id,
        summary=summary,
        metadata=ending.metadata,
        artifacts=tuple(artifacts),
        asks_review=isinstance(ending, Blocked),
    )
    submit(board, config, draft, evidence)


def submit(
    board: Board, config: Config, draft: Submission, evidence: Evidence, *, must_check: bool = False
) -> Submission:
    """Start a new round. A check that has passed on this very tree is not run again, unless it `must`."""
    spec = RunSpec.from_json(draft.spec)
    has_passed = steps.check_result(board, evidence.content.tree, spec.check_key) == CheckResult(True)
    draft = draft._replace(
        content=evidence.content,
        reviewers=tuple(spec.reviewer),
        needs_check=bool(spec.check) and (must_check or not has_passed),
    )
    is_same = evidence.is_same and not plans.needs_approval(spec)  # A plan's cards are not in its files.
    problem = " ".join(evidence.problems) or None
    with board.write():
        if problem:
            comments.add(board, draft.task_id, flow.BOARD, problem)
        elif not draft.needs_check:
            _post_facts(board, draft)
        return flow.apply(board, draft.task_id, stages.Submitted(draft, problem, is_same), config)


def end_step(board: Board, config: Config, claim: Claim, ending: Ending | Judged) -> None:
    """Act on a check or a review whose run has just been released."""
    flow.catch_up(board, claim.task_id)
    step = steps.find(board, claim.task_id)
    if step is None or step.run_id != claim.run_id:
        runs.close(board, claim.run_id, "reclaimed", error="the card was moved during this run")
        return
    if step.kind != "land":
        claims.between_steps(board, claim.task_id)
    if isinstance(ending, Failed):
        _retry(board, config, claim, step, ending)
        return
    for name, content in ending.files:
        attachments.add(board, claim.task_id, name, content, claim.lane)
    if not isinstance(ending, Judged):
        reason = ending.reason if isinstance(ending, Blocked) else "it gave no judgement"
        runs.close(board, claim.run_id, "blocked", summary=reason)
        comments.add(board, claim.task_id, claim.lane, f"No judgement: {reason}", claim.run_id)
        _end_without_judgement(board, config, step, headline(reason))
    elif step.kind == "review":
        _end_review(board, config, claim, ending)
    else:
        _end_check(board, config, claims.get(board, claim.run_id), step, ending)


def _retry(board: Board, config: Config, claim: Claim, step: Step, failure: Failed) -> None:
    runs.close(board, claim.run_id, failure.outcome, error=failure.error)
    events.add(board, step.task_id, "step_failed", {"step": step.kind, "error": headline(failure.error)}, claim.run_id)
    policy, tries = config.dispatcher.retry_policy, step.tries + 1
    if failure.waits_for_lane:
        steps.put(board, step._replace(run_id=None))
    elif tries >= (policy.failure_limit if failure.counts_as_failure else policy.deferral_limit):
        _end_without_judgement(board, config, step, headline(failure.error))
    else:
        steps.put(board, step._replace(tries=tries, run_id=None))
        cards.set_extras(board, step.task_id, not_before=board.clock() + policy.delay(tries))


def _end_without_judgement(board: Board, config: Config, step: Step, cause: str) -> None:
    if step.kind == "land":
        for submission in _batch_of(board, step.task_id):
            flow.apply(board, submission.task_id, stages.Dequeued(f"its check could not be run: {cause}"))
    elif step.kind == "base":  # The card's own check has failed, whatever the base does.
        failed_checks.reject(board, config, flow.current(board, step.task_id), base_fails=False)
    else:
        flow.apply(board, step.task_id, stages.NoJudgement(cause), config)


def _batch_of(board: Board, task_id: str) -> list[Submission]:
    """The submissions that are landing together with a card's."""
    landing = [each for each in submissions.with_position(board) if each.stage == "landing"]
    known = branches.of_cards(board, [each.task_id for each in landing])
    return [each for each in landing if known[each.task_id].target == known[task_id].target]


def _end_review(board: Board, config: Config, claim: Claim, review: Judged) -> None:
    outcome = "approved" if review.passed else "changes_requested"
    runs.close(board, claim.run_id, outcome, summary=review.note or None, metadata=review.metadata)
    if review.passed:
        approve(board, config, claim.task_id, stages.Approved(claim.lane, claim.lane), review.note)
    else:
        request_changes(board, config, claim.task_id, stages.ChangesRequested(claim.lane, claim.lane), review.note)


def approve(
    board: Board,
    config: Config,
    task_id: str,
    approval: stages.Approved,
    note: str | None,
    *,
    comment_ids: Collection[int] | None = None,
) -> Submission:
    """Record a reviewer lane's or a person's approval. With `comment_ids`, it sends no other line comments."""
    revision = flow.current(board, task_id).content.revision
    submissions.add_judgement(board, task_id, Judgement(revision, approval.reviewer, "approved", approval.author, note))
    events.add(board, task_id, "approved", {"by": approval.author, "revision": revision})
    comments.add(board, task_id, approval.author, f"Approved {flow.short(revision)}" + (f": {note}" if note else "."))
    feedback.send(board, task_id, approval.author, only_own=approval.reviewer != HUMAN, ids=comment_ids)
    if approval.reviewer == HUMAN:
        unheeded.waive(board, task_id)
    return flow.apply(board, task_id, approval, config)


def request_changes(
    board: Board,
    config: Config,
    task_id: str,
    request: stages.ChangesRequested,
    note: str,
    *,
    comment_ids: Collection[int] | None = None,
) -> None:
    """Record a request for changes. With `comment_ids`, it sends no other line comments."""
    revision = flow.current(board, task_id).content.revision
    judgement = Judgement(revision, request.reviewer, "changes_requested", request.author, note)
    submissions.add_judgement(board, task_id, judgement)
    comments.add(board, task_id, request.author, f"Changes requested: {note}")
    feedback.send(board, task_id, request.author, only_own=request.reviewer != HUMAN, ids=comment_ids)
    submission = flow.apply(board, task_id, request, config)
    if submission.stage == "rejected" and submission.spec and plans.needs_approval(RunSpec.from_json(submission.spec)):
        plans.drop(board, task_id)


def _end_check(board: Board, config: Config, claim: Claim, step: Step, result: Judged) -> None:
    outcome, key = "passed" if result.passed else "failed", RunSpec.from_json(claim.spec).check_key
    runs.close(board, claim.run_id, outcome, summary=result.note or None, metadata=result.metadata)
    if claim.tree:
        steps.store_check_result(board, claim.tree, key, CheckResult(result.passed, result.note))
    submission = flow.current(board, step.task_id)
    if step.kind == "base":
        # Under its commit too, so that the next card that fails can look it up without git.
        steps.store_check_result(board, step.revision, key, CheckResult(result.passed, result.note))
        failed_checks.reject(board, config, submission, base_fails=not result.passed)
        return
    judgement = Judgement(step.revision, "check", "passed" if result.passed else "failed", flow.BOARD, result.note, key)
    submissions.add_judgement(board, step.task_id, judgement)
    events.add(board, step.task_id, f"check_{outcome}", {"revision": step.revision})
    if step.kind == "land" and claim.tree:  # The queue reads the result, and decides.
        steps.remove(board, step.task_id)
        branches.note_news(board, step.task_id)
    elif step.kind == "land":
        _end_without_judgement(board, config, step, headline(result.note))
    elif result.passed:
        _post_facts(board, submission)
        flow.apply(board, step.task_id, stages.CheckPassed(), config)
    elif submission.content.base_commit and claim.tree:
        steps.put(board, step._replace(kind="base", revision=submission.content.base_commit, tries=0, run_id=None))
    else:
        failed_checks.reject(board, config, submission, base_fails=False)
