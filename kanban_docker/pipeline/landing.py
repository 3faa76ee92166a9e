"""`land`: merge, check the merged result, and only then move the base branch."""

import json
from collections.abc import Callable

from kanban_docker import locks
from kanban_docker.board import cards, deliveries, events, runs, work
from kanban_docker.board.deliveries import Delivery
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.errors import Conflict
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import code, flow
from kanban_docker.workspaces.git.repository import GitError, MergeConflict, Repository

_ATTEMPTS = 3


def require_accepted(board: Board, commits: Work, verb: str) -> tuple[Delivery, list[Work]]:
    """By our own record, never by `done`. Return the delivery, and the unlanded cards that it builds on."""
    task_id, source = commits.task_id, code.source_of(commits)
    if (status := cards.get(board, task_id).status) != "done":
        raise Conflict(f"cannot {verb} {task_id}: it is {status}, not done. See `kanban-docker why {task_id}`.")
    if not (delivery := _acceptance(board, commits)):
        raise Conflict(
            f"cannot {verb} {task_id}: commit {commits.head[:12]} has not been approved. Read "
            f"`kanban-docker diff {task_id}`, then `kanban-docker review approve {task_id}`."
        )
    carried, base = [], source.require_tip(commits.base)
    for commit, holder in json.loads(commits.inherited).items():
        if source.contains(base, commit) or not source.contains(commits.head, commit):
            continue
        theirs = work.find(board, holder)
        if not (theirs and theirs.head == commit and theirs.base == commits.base and _acceptance(board, theirs)):
            raise Conflict(
                f"cannot {verb} {task_id}: it builds on commits of {holder} ({commit[:12]}) that are not approved for "
                f"{commits.base}. Land that card first, or request changes so that this one drops them."
            )
        carried += [theirs] * (not theirs.landed)
    for each in (commits, *carried):
        if unseen := _dropped_from_base(source, each, base):
            raise Conflict(
                f"cannot {verb} {task_id}: it would bring in {unseen[:12]}, which is not on {commits.base} and is in "
                "no card's diff. Put that commit on the branch, or request changes so that this card drops it."
            )
    return delivery, carried


def _dropped_from_base(source: Repository, commits: Work, base: str) -> str | None:
    """A commit that the work was built on, if the base has been rewound or rewritten without it."""
    parents = [f"^{commit}" for commit in json.loads(commits.inherited)]
    for point in {commits.start, commits.since}:
        if (shared := source.shared(point, commits.head)) and not source.contains(base, shared):
            options = ("--no-merges", "--cherry-pick", "--right-only")
            if found := source.git("rev-list", *options, f"{base}...{shared}", *parents):
                return found.split()[0]
    return None


def land(board: Board, config: Config, task_id: str, see_through: Callable[[str], None]) -> Work:
    """Safe to repeat after a crash at any point. `see_through` returns once the card's step has ended."""
    with locks.folder(code.source_of(code.require(board, task_id)).common_dir):  # One at a time, from any board.
        see_through(task_id)  # A check that an earlier, interrupted `land` began.
        for _ in range(_ATTEMPTS):
            if (commits := code.require(board, task_id)).landed:
                return commits
            if landed := _attempt(board, config, commits, see_through):
                return landed
    raise Conflict(f"cannot land {task_id}: {commits.base} kept moving while its check ran. Try again.")


def record(board: Board, commits: Work, landed: str, **facts: str) -> Work:
    with board.write():
        events.add(board, commits.task_id, "landed", {"commit": landed, "base": commits.base, **facts})
        return work.amend(board, commits, landed=landed, candidate=None)


def _acceptance(board: Board, commits: Work) -> Delivery | None:
    delivery = deliveries.find(board, commits.task_id)
    return delivery if delivery and delivery.accepted and delivery.revision == commits.head else None


def _attempt(board: Board, config: Config, commits: Work, see_through: Callable[[str], None]) -> Work | None:
    """None if the base moved meanwhile."""
    task_id, source = commits.task_id, code.source_of(commits)
    delivery, carried = require_accepted(board, commits, "land")
    merged = base = source.require_tip(commits.base)
    if not source.contains(base, commits.head):
        merged = _candidate(board, source, commits, delivery, base)
        lane = config.lanes[delivery.lane].spec if delivery.lane in config.lanes else RunSpec.from_json(delivery.terms)
        if lane.check and not deliveries.has_passed(board, task_id, merged, lane.check_key):
            with board.write():
                flow.hold(board, _require_unchanged(board, delivery)._replace(terms=lane.to_json()), "land")
            see_through(task_id)
            _require_passed(board, commits, merged, lane)
        if source.tip(commits.base) != base or code.require(board, task_id).head != commits.head:
            return None
        require_accepted(board, commits, "land")
        _advance(source, commits, merged)
    with board.write():
        for parent in carried:
            record(board, parent, merged, along_with=task_id)
        return record(board, commits, merged)


def _require_unchanged(board: Board, delivery: Delivery) -> Delivery:
    if cards.get(board, delivery.task_id).status != "done" or deliveries.find(board, delivery.task_id) != delivery:
        raise Conflict(f"{delivery.task_id} did not land: someone moved it meanwhile.")
    return delivery


def _candidate(board: Board, source: Repository, commits: Work, delivery: Delivery, base: str) -> str:
    parents = commits.candidate and source.git("rev-list", "--no-walk", "--parents", commits.candidate).split()[1:]
    if commits.candidate and parents == [base, commits.head]:
        return commits.candidate
    title = cards.get(board, commits.task_id).title_line
    try:
        merged = source.merge(base, commits.head, f"Land {commits.task_id}: {title}")
    except MergeConflict as conflict:
        with board.write():
            flow.send_back_to_merge(
                board,
                _require_unchanged(board, delivery),
                commits,
                f"The work conflicts with {commits.base} in: {conflict}",
            )
        fate = f"It has gone back to lane '{delivery.lane}'."
        raise Conflict(f"{commits.task_id} conflicts with {commits.base} in {conflict}. {fate}") from conflict
    source.keep(commits.task_id, "landing", merged)
    work.amend(board, commits, candidate=merged)
    return merged


def _require_passed(board: Board, commits: Work, merged: str, lane: RunSpec) -> None:
    if not deliveries.has_passed(board, commits.task_id, merged, lane.check_key):
        last = runs.of_card(board, commits.task_id)[-1]
        fate = "failed, so the card has gone back to its lane" if last.outcome == "failed" else "could not be run"
        output = last.error or last.summary
        raise Conflict(f"{commits.task_id} did not land: merged into {commits.base}, its check {fate}.\n{output}")


def _advance(source: Repository, commits: Work, merged: str) -> None:
    """Both ways only ever fast-forward, and git refuses to overwrite a file that has uncommitted edits."""
    try:
        if checkout := source.checkout_of(commits.base):
            checkout.git("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", merged)
        else:
            source.git(
                "fetch",
                "-q",
                "--no-write-fetch-head",
                "--no-recurse-submodules",
                ".",
                f"{merged}:refs/heads/{commits.base}",
            )
    except GitError as error:
        raise Conflict(
            f"{commits.task_id} did not land, and nothing was changed. Mend this and land again: {error}"
        ) from error
