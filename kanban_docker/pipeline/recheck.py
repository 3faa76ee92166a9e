"""Puts a card's work on today's base and checks it again, with no worker."""

from contextlib import suppress

from kanban_docker.board import branches, cards, claims, links, submissions
from kanban_docker.board.branches import Base, Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.errors import Conflict, Invalid
from kanban_docker.lanes.model import Config
from kanban_docker.masking import Masker
from kanban_docker.pipeline import card_spec, code, failed_checks, flow, results, stages
from kanban_docker.workspaces.git import changes
from kanban_docker.workspaces.git.repository import MergeConflict


def recheck(board: Board, config: Config, task_id: str, *, must_check: bool = False) -> Submission:
    """Start a new round with the work as it now is. If it conflicts with the base, it goes back to its worker."""
    card, last, before = cards.get(board, task_id), flow.current(board, task_id), branches.find(board, task_id)
    if claims.active_on(board, task_id):
        raise Conflict(f"cannot check {task_id} again: a run of it has not ended. Try again when it has.")
    if before and before.unsaved:
        raise Conflict(
            f"cannot check {task_id} again: its workspace holds work that could not be saved. "
            f"Have its worker fix that: `kanban-docker rerun {task_id}`."
        )
    branch, problems = _on_todays_base(board, before) if before else (None, [])
    evidence = results.examine(board, task_id, branch, Masker([]), problems)
    spec = config.spec_of(last.lane)
    draft = Submission(
        task_id,
        lane=last.lane,
        spec=card_spec.for_card(board, task_id, spec).to_json() if spec else last.spec,
        run_id=last.run_id,
        summary=last.summary,
        metadata=last.metadata,
        asks_review=last.asks_review,
    )
    with board.write():  # The branch and the round together, or our own move would look like a person's edit.
        flow.catch_up(board, task_id)
        if (cards.get(board, task_id), flow.current(board, task_id)) != (card, last):
            raise Conflict(f"cannot check {task_id} again: it has just moved. See `kanban-docker why {task_id}`.")
        if before and branch:
            branch = branches.replace(board, before, branch)
        submission = results.submit(board, config, draft, evidence, must_check=must_check)
    if branch:
        code.publish(board, code.store_for(board, branch.repo), branch)
    return submission


def _on_todays_base(board: Board, branch: Branch) -> tuple[Branch, list[str]]:
    """The branch with people's commits and on today's base, or else the conflict. Nothing is recorded."""
    store, problems = code.store_for(board, branch.repo), []
    code.fetch_base(board, branch)
    tip = store.source.tip(branch.name)
    branch = code.with_edits(store, branch, tip)._replace(tip=tip)
    start, parents = code.todays_start(board, store, branch)
    try:
        branch = code.with_work(store, branch, changes.update(store, code.work_of(branch), start))._replace(
            parents=parents
        )
    except MergeConflict as conflict:
        problems.append(f"The work conflicts with {branch.base}, or with its parents' work, in {conflict}.")
    code.keep(store, branch)
    return branch, problems


def follow(board: Board, config: Config, target: Base, tip: str) -> None:
    """Move on the cards of a base that wait for it to be fixed, or whose parent has changed beneath them."""
    waiting = [each for each in submissions.on_failing_base(board) if each.hold in ("failing_base", "gave_up")]
    stacked = [each for each in submissions.stacked(board) if _has_new_parent(board, each)]
    known = branches.of_cards(board, [each.task_id for each in (*waiting, *stacked)])
    for submission in (*waiting, *stacked):
        if known[submission.task_id].target != target:
            continue
        if submission.is_open or submission.failing_base != tip:
            with suppress(Conflict, Invalid):  # It is tried again when the base has news.
                recheck(board, config, submission.task_id)
        else:
            with board.write():
                if not failed_checks.is_another_cards_turn(board, submission):
                    flow.apply(board, submission.task_id, stages.Released())


def _has_new_parent(board: Board, submission: Submission) -> bool:
    for parent_id in links.stacked_parents(board, submission.task_id):
        parent = flow.current(board, parent_id)
        built_on = submission.content.parents.get(parent_id, parent.content.revision)
        if built_on != parent.content.revision and stages.can_be_stacked_on(parent):
            return True
    return False
