"""The landing queue of one base: apply what waits, in order; check the result; halve the batch if that fails.

All that it knows is on the board, in the submissions' stages and the checks' results, so a crash loses nothing.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple

from kanban_docker import locks
from kanban_docker.board import branches, cards, comments, steps, submissions
from kanban_docker.board.branches import Base
from kanban_docker.board.steps import Step
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.errors import Conflict, KanbanError, Unavailable
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import code, commits, feedback, flow, parents, stages, sync
from kanban_docker.workspaces.git import changes, landing, remotes
from kanban_docker.workspaces.git.base_move import InTheWay
from kanban_docker.workspaces.git.repository import MergeConflict
from kanban_docker.workspaces.git.store import Store


class Decision(NamedTuple):
    """What to do with the first `size` cards of a batch. Only one that fails on its own is blamed."""

    action: Literal["land", "check", "blame"]
    size: int


def decide(results: Sequence[bool | None]) -> Decision:
    """Choose a batch's next step. `results[i]` says whether its first i + 1 cards together pass; None is unknown."""
    if results[-1]:
        return Decision("land", len(results))
    if False not in results:
        return Decision("check", len(results))
    failing = results.index(False) + 1
    if passing := [size for size in range(1, failing) if results[size - 1]]:
        return Decision("land", passing[-1])
    return Decision("blame", 1) if failing == 1 else Decision("check", failing // 2)


class _Applied(NamedTuple):
    """A card in a batch, with the base as it would be after that card."""

    submission: Submission
    spec: RunSpec
    tree: str


def entries(board: Board, target: Base) -> list[Submission]:
    """What has a place in the queue, in order."""
    found = submissions.with_position(board)
    known = branches.of_cards(board, [each.task_id for each in found])
    return [each for each in found if known[each.task_id].target == target]


def lock(board: Board, repo: str) -> AbstractContextManager[None]:
    """Held while a repository's queues move. Whoever withdraws work takes it too, so as not to be too late."""
    folder = board.paths.state / "queues" / Store(board.paths, Path(repo)).root.stem
    folder.mkdir(parents=True, exist_ok=True)
    return locks.folder(folder)


def advance(board: Board, config: Config, target: Base) -> None:
    """Land all that can land now, and ask for the check that the rest waits for."""
    if not any(each.awaits_landing for each in entries(board, target)):
        return
    try:
        with lock(board, target.repo):
            while _advance_once(board, config, target):
                pass
    except Unavailable:
        raise
    except (KanbanError, OSError) as error:  # Such as files in the way, or a key that cannot sign
        with board.write():
            for submission in entries(board, target):
                flow.apply(board, submission.task_id, stages.Dequeued(str(error)))


def _advance_once(board: Board, config: Config, target: Base) -> bool:
    """Return whether there may be more to do at once."""
    if not any(each.awaits_landing for each in entries(board, target)):
        return False
    store = code.store_for(board, target.repo)
    if remotes.of_base(store.source, target.name):
        raise Conflict(f"{target.name} is a remote's branch, which only a pull request can reach")
    landing.finish_interrupted(store)
    tip = sync.base(board, target) or store.fetch(target.name)
    queued = entries(board, target)
    if any(step.kind == "land" for each in queued if (step := steps.find(board, each.task_id))):
        return False
    batch, stuck = _apply_in_order(board, config, store, target, tip, queued)
    with board.write():
        flow.catch_up(board)
        if entries(board, target) != queued:
            return True
        for task_id, event in stuck.items():
            if isinstance(event, stages.LandingFailed):
                comments.add(board, task_id, flow.BOARD, event.reason)
            flow.apply(board, task_id, event, config)
        if not batch:
            return False
        batch = [
            each._replace(submission=flow.apply(board, each.submission.task_id, stages.LandingStarted()))
            for each in batch
        ]
    keys = _check_keys(config, batch)
    action, size = decide([_result(board, keys, batch[: index + 1]) for index in range(len(batch))])
    if action == "blame":
        return _blame(board, config, store, target, tip, batch)
    if action == "land":
        _land(board, config, store, target, tip, batch[:size])
        return True
    last = batch[size - 1]
    unchecked = next((each for each in batch[:size] if _verdict(board, last.tree, each.spec) is None), last)
    commit = changes.commit(store, last.tree, tip, f"Land on {target.name}")
    store.keep(last.submission.task_id, "landing", commit)
    return _ask_for_check(board, last.submission, unchecked, commit)


def _apply_in_order(
    board: Board, config: Config, store: Store, target: Base, tip: str, queued: list[Submission]
) -> tuple[list[_Applied], dict[str, stages.Event]]:
    """The cards that apply cleanly one after another, and what to do with each of the others."""
    batch: list[_Applied] = []
    stuck: dict[str, stages.Event] = {}
    resolving = next((each.task_id for each in queued if _is_resolving(board, each)), None)
    commit = tip
    for submission in _parents_first([each for each in queued if each.awaits_landing]):
        task_id, applied = submission.task_id, {each.submission.task_id for each in batch}
        if unsent := feedback.left_unsent(board, task_id):
            stuck[task_id] = stages.Dequeued(unsent)
            continue
        if parent := next((each for each in parents.before_landing(board, submission) if each not in applied), None):
            stuck[task_id] = stages.Waiting(f"it builds on commits of {parent}, which has to land first")
            continue
        try:
            tree = changes.apply(store, code.work_of(submission.content).change, commit)
        except MergeConflict as conflict:
            if batch:  # It is tried again on the base that they leave.
                stuck[task_id] = stages.Waiting(None)
            elif resolving:
                stuck[task_id] = stages.Waiting(
                    f"it conflicts with {target.name}, and {resolving} resolves its own first"
                )
            else:
                resolving = task_id
                stuck[task_id] = stages.LandingFailed(f"The work conflicts with {target.name} in {conflict}.")
            continue
        commit = changes.commit(store, tree, commit, task_id)
        batch.append(_Applied(submission, config.spec_of(submission.lane) or RunSpec.from_json(submission.spec), tree))
    if batch:  # A conflict goes back only against a base that is not about to move.
        stuck = {task_id: stages.Waiting(None) for task_id in stuck}
    return batch, stuck


def _parents_first(queued: list[Submission]) -> list[Submission]:
    by_id, ordered = {each.task_id: each for each in queued}, dict[str, Submission]()
    for submission in queued:
        for task_id in (*submission.content.parents, submission.task_id):
            if task_id in by_id:
                ordered.setdefault(task_id, by_id[task_id])
    return list(ordered.values())


def _is_resolving(board: Board, submission: Submission) -> bool:
    return not submission.is_accepted and cards.get(board, submission.task_id).status in ("ready", "running")


def _verdict(board: Board, tree: str, spec: RunSpec) -> bool | None:
    if not spec.check:
        return True
    result = steps.check_result(board, tree, spec.check_key)
    return None if result is None else result.passed


def _check_keys(config: Config, batch: list[_Applied]) -> set[str]:
    """The checks whose failures count: today's, and not one that has been corrected since."""
    specs = [*(lane.spec for lane in config.lanes.values()), *(each.spec for each in batch)]
    return {spec.check_key for spec in specs if spec.check}


def _result(board: Board, keys: set[str], cards_so_far: list[_Applied]) -> bool | None:
    """Whether the tree after these cards has passed the check of each of their lanes, and failed no other."""
    tree, specs = cards_so_far[-1].tree, {each.submission.lane: each.spec for each in cards_so_far}
    if steps.failure_of(board, tree, keys) is not None:
        return False
    return True if all(_verdict(board, tree, spec) for spec in specs.values()) else None


def _ask_for_check(board: Board, holder: Submission, wanted: _Applied, commit: str) -> bool:
    """The check is a run of one of the batch's cards, so that it has a log and limits."""
    with board.write():
        flow.catch_up(board, holder.task_id)
        if flow.current(board, holder.task_id) != holder:
            return True
        steps.put(board, Step(holder.task_id, "land", wanted.submission.lane, wanted.spec.to_json(), commit))
    return False


def _blame(board: Board, config: Config, store: Store, target: Base, tip: str, batch: list[_Applied]) -> bool:
    """Send the first card back, unless the base fails the check without it."""
    first = batch[0]
    base_passes: bool | None = True  # If it failed the check of a card that has just landed, the base passed that.
    if _verdict(board, first.tree, first.spec) is False:
        base_passes = _verdict(board, changes.tree_of(store, tip), first.spec)
    if base_passes is None:
        return _ask_for_check(board, first.submission, first, tip)
    output = steps.failure_of(board, first.tree, _check_keys(config, batch))
    with board.write():
        if base_passes:
            reason = f"On today's {target.name}, its check failed: {output}"
            comments.add(board, first.submission.task_id, flow.BOARD, reason)
            flow.apply(board, first.submission.task_id, stages.LandingFailed(reason), config)
            return True
        reason = f"its check failed, and fails on {target.name} itself ({tip[:12]}). Fix that first: {output}"
        for each in batch:
            if each.spec.check_key == first.spec.check_key:
                flow.apply(board, each.submission.task_id, stages.Dequeued(reason))
    return True


def _land(board: Board, config: Config, store: Store, target: Base, tip: str, batch: list[_Applied]) -> None:
    """Make one commit for each card, and move the base once. If we die before recording it, `sync` finds them."""
    landed_as, commit, tree = {}, tip, changes.tree_of(store, tip)
    for each in batch:
        if each.tree != tree:
            commit, tree = commits.make(board, config, store, each.submission, commit, each.tree), each.tree
        landed_as[each.submission.task_id] = commit
    flow.catch_up(board)
    if any(flow.current(board, each.submission.task_id) != each.submission for each in batch):
        return
    try:
        if commit != tip:
            landing.move_base(store, target.name, tip, commit)
    except landing.BaseMoved:
        return
    except InTheWay as error:
        _dequeue_in_the_way(board, store, batch, error)
        return
    with board.write():
        for submission, _, _ in batch:
            # Hermes may have moved or deleted the card while the base moved.
            if (latest := submissions.latest(board, submission.task_id)) and latest.id == submission.id:
                flow.apply(board, submission.task_id, stages.Landed(landed_as[submission.task_id]))
        if branches.base_tips(board).get(target) == tip:
            branches.set_base_tip(board, target, commit)


def _dequeue_in_the_way(board: Board, store: Store, batch: list[_Applied], error: InTheWay) -> None:
    """Take out only the cards that touch the files in the way, so that the others can land."""
    touched = {
        each.submission.task_id: set(changes.files(store, code.work_of(each.submission.content).change))
        & set(error.paths)
        for each in batch
    }
    if not any(touched.values()):  # As when a file stands where a folder is needed
        raise error
    for task_id, paths in touched.items():
        if paths:
            flow.apply(board, task_id, stages.Dequeued(str(InTheWay(error.root, paths))))
