"""Which of a card's parents it builds on, waits for, and has to do without."""

from typing import Literal

from kanban_docker.board import branches, cards, events, links, submissions, transitions
from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission

# Work is withdrawn once its card is archived or deleted, or its landing is undone and not asked for again.
Standing = Literal["landed", "approved", "unapproved", "withdrawn"]


def standing(board: Board, task_id: str) -> Standing:
    """Where a card's work stands, as its children see it."""
    card, submission = cards.find(board, task_id), submissions.latest(board, task_id)
    if submission and submission.landed:
        return "landed"
    if not card or card.status == "archived" or (submission and submission.was_undone and submission.position is None):
        return "withdrawn"
    if submission and submission.is_open:
        return "approved" if submission.is_accepted else "unapproved"
    return "approved" if card.status == "done" else "unapproved"


def with_changes(board: Board, branch: Branch) -> list[Branch]:
    """The branches that a card may build on: its parents' and theirs, in its repository, each after its own parents."""
    parent_ids = links.parents(board, branch.task_id)
    parents = branches.of_cards(board, parent_ids)
    ordered = [each for parent in parent_ids if parent in parents for each in (*parents[parent].parents, parent)]
    found = branches.of_cards(board, ordered)
    return [
        found[each]
        for each in dict.fromkeys(ordered)
        if each in found and found[each].repo == branch.repo and found[each].has_change
        if standing(board, each) != "withdrawn"
    ]


def before_landing(board: Board, submission: Submission) -> list[str]:
    """The cards that a submission cannot land before: those whose work it builds on, and any unapproved one beneath."""
    known = branches.of_cards(board, [submission.task_id, *submission.content.parents])
    target = known[submission.task_id].target
    built_on = [
        task_id
        for task_id in submission.content.parents
        if task_id in known and known[task_id].target == target and known[task_id].has_change
        if cards.find(board, task_id) and standing(board, task_id) != "landed"
    ]
    beneath = [*submission.content.parents, *links.stacked_parents(board, submission.task_id)]
    return list(dict.fromkeys([*built_on, *(each for each in beneath if standing(board, each) == "unapproved")]))


def hold_if_work_is_gone(board: Board, task_id: str) -> bool:
    """Block a waiting code card, once for each parent whose work was withdrawn. Return whether it was blocked."""
    parents = branches.of_cards(board, links.parents(board, task_id))
    gone = {each for each, branch in parents.items() if branch.has_change and standing(board, each) == "withdrawn"}
    for event in events.of_card(board, task_id) if gone else ():
        if event.kind == "held":
            gone -= set(event.payload.get("parents", ()))
    if gone:
        reason = (
            f"it was to build on the work of {', '.join(sorted(gone)[:5])}, which was archived or taken off the base. "
            "Unblock it to run without that work, or archive it too."
        )
        transitions.move(board, cards.get(board, task_id), "held", {"reason": reason, "parents": sorted(gone)})
    return bool(gone)
