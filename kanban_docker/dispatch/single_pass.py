"""`dispatch`: one pass, for cron and for programs that bring their own way to start a worker."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from kanban_docker.board import claims, events, queue
from kanban_docker.board.store import Board
from kanban_docker.dispatch.lock import AlreadyServed, temporary_lock
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.errors import Invalid
from kanban_docker.lanes import hermes
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.model import Config, Lane
from kanban_docker.lanes.runtime_kinds import family
from kanban_docker.runtimes.registry import Runtimes


@dataclass
class DispatchResult:
    """The keys of `hermes kanban dispatch --json`, and four more."""

    reclaimed: int = 0
    crashed: list[str] = field(default_factory=list)
    timed_out: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    auto_blocked: list[str] = field(default_factory=list)
    promoted: int = 0
    spawned: list[dict[str, str]] = field(default_factory=list)
    skipped_unassigned: list[str] = field(default_factory=list)
    skipped_nonspawnable: list[str] = field(default_factory=list)
    skipped_per_profile_capped: list[dict[str, Any]] = field(default_factory=list)
    auto_assigned_default: list[str] = field(default_factory=list)
    completed: list[str] = field(default_factory=list)
    rate_limited: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    served: bool = False  # `serve` has the board, so nothing was done here


def dispatch_once(
    board: Board,
    *,
    spawn_fn: Callable[..., int | None] | None = None,
    assignees: Iterable[str] | None = None,
    max_running: int | None = None,
    failure_limit: int | None = None,
    dry_run: bool = False,
) -> DispatchResult:
    """Collect the workers that have ended and start ready cards, once."""
    lanes = LiveConfig(board.paths.home)
    taken = _taken_by_spawn_fn(lanes.current, assignees) if spawn_fn else {}
    given = {"max_running": max_running, "failure_limit": failure_limit}
    settings = lanes.current.dispatcher.model_copy(update={k: v for k, v in given.items() if v is not None})
    lanes.current = lanes.current.model_copy(update={"dispatcher": settings, "lanes": lanes.current.lanes | taken})
    try:
        with temporary_lock(board.paths):
            runtimes = Runtimes(board, dict.fromkeys(taken, spawn_fn) if spawn_fn else None)
            dispatcher = Dispatcher(board, lanes, runtimes, serving=False)
            try:
                return _one_pass(dispatcher, dry_run)
            finally:
                dispatcher.close(1)
    except AlreadyServed:
        if spawn_fn:
            raise
        return DispatchResult(served=True)


def _taken_by_spawn_fn(config: Config, assignees: Iterable[str] | None) -> dict[str, Lane]:
    """The lanes that `spawn_fn` starts. A container lane never moves to the host unless the caller names it."""
    on_host = [name for name, lane in config.lanes.items() if lane.kind.on_host]
    if not (names := [name.lower() for name in (on_host if assignees is None else assignees)]):
        raise Invalid("spawn_fn has no lane to start. Name some, as in assignees=['local'].")
    base = Lane(runtime="process", command=["spawn_fn"])
    changes = {"runtime": base.runtime, "command": base.command, "profile": None}
    kept = set(Lane.model_fields) - base.kind.unused_keys  # Its check and reviewers too
    return {
        name: Lane.model_validate({**config.lanes.get(name, base).model_dump(include=kept), **changes})
        for name in names
    }


def _one_pass(dispatcher: Dispatcher, dry_run: bool) -> DispatchResult:
    board, result = dispatcher.board, DispatchResult()
    first_event = events.last_id(board)
    if not dry_run:
        dispatcher.catch_up()
        dispatcher.disk.watch_briefly(claims.active(board))
        dispatcher.supervise_runs()
        dispatcher.jobs.wait()
        dispatcher.bases.start_due()
        dispatcher.forge.start_due()
        dispatcher.jobs.wait()
    started = dispatcher.start_cards(dry_run=dry_run)
    was_preparing = any(isinstance(key, tuple) for key in dispatcher.jobs.busy()) or dispatcher.readiness.problems
    dispatcher.jobs.wait()
    if not dry_run:
        if was_preparing:
            started += dispatcher.start_cards()
        dispatcher.jobs.wait()
        dispatcher.publish()

    result.spawned = [card._asdict() for card in started]
    result.promoted = events.count(board, "promoted", first_event)
    for task_id, outcome, gave_up in dispatcher.supervisor.finished:
        result.reclaimed += outcome == "reclaimed"
        if gave_up:
            result.auto_blocked.append(task_id)
        if outcome in ("crashed", "timed_out", "completed", "rate_limited"):
            getattr(result, outcome).append(task_id)
    _list_skipped(dispatcher, result)
    return result


def _list_skipped(dispatcher: Dispatcher, result: DispatchResult) -> None:
    board, lanes = dispatcher.board, dispatcher.lanes.current.lanes
    active, profiles = claims.active(board), hermes.profiles(board.paths.home)
    running, wanted = Counter(claim.lane for claim in active), {family(claim.runtime) for claim in active}
    for name in sorted(queue.ready_assignees(board) - profiles):
        if not (lane := lanes.get(name)):
            (result.skipped_nonspawnable if name else result.skipped_unassigned).extend(queue.ready_ids(board, name))
            continue
        wanted.add(family(lane.runtime))
        if lane.max_running is not None and running[name] >= lane.max_running:
            result.skipped_per_profile_capped += [
                {"task_id": task_id, "assignee": name, "current": running[name]}
                for task_id in queue.ready_ids(board, name)
            ]
    result.problems = [
        *(cause for name, cause in dispatcher.outages.items() if name in wanted),
        *(f"lane {name}: {problem}" for name, problem in dispatcher.readiness.problems.items()),
        *dispatcher.jobs.errors,
        *dispatcher.lookups.errors,
    ]
    if dispatcher.disk.shortage:
        result.problems.append(dispatcher.disk.shortage)
