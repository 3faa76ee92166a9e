"""Why a card is where it is, and what would move it."""

import math
import shlex
from collections.abc import Collection
from typing import NamedTuple

from kanban_docker.board import (
    cards,
    claims,
    events,
    lifecycle,
    pull_requests,
    queue,
    runs,
    spending,
    steps,
    transitions,
    wakeup,
)
from kanban_docker.board.branches import Branch
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim
from kanban_docker.board.details import CardDetails
from kanban_docker.board.endings import headline
from kanban_docker.board.steps import Step
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN, Submission
from kanban_docker.dispatch import status
from kanban_docker.dispatch.status import LaneStatus, Status
from kanban_docker.errors import closest, did_you_mean
from kanban_docker.home import lanes_file
from kanban_docker.lanes import file, hermes
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.pipeline import latest, parents
from kanban_docker.pipeline.latest import Latest
from kanban_docker.units import format_duration
from kanban_docker.workspaces import folders, policy


class Explanation(NamedTuple):
    code: str  # For scripts; the words may change.
    cause: str
    cure: str | None = None


_SERVE = "kanban-docker serve"
SUSPENDED = "`serve` is suspended, as by Ctrl-Z, so nothing starts or ends. Resume it with `fg` or `kill -CONT`."
# Of these, each would be untrue or out of date while `serve` is suspended.
_NEEDS_SERVE = {
    *("running", "starting", "finishing", "stopping", "will_not_die", "unplaced"),
    *("next", "queued", "backoff", "board_full", "awaiting_pull", "no_dispatcher", "low_disk", "lane_problem"),
}
_STOP_CAUSES = {
    "timed_out": "it is past its time limit",
    "superseded": "the card was moved",
    "no_model": "it cannot use its model",
    "over_budget": "it is over its budget",
    "disk_full": "it is filling the disk",
    "lingering": "it kept running after its verdict",
}


def explain(board: Board, task_id: str, shown: CardDetails | None = None) -> Explanation:
    """Say why a card is where it is. `shown` spares a second look at git, for a caller that has just read the card."""
    return _explain(board, task_id, Latest(shown.submission, shown.branch) if shown else latest.of_card(board, task_id))


def explain_stored(board: Board, task_id: str) -> Explanation:
    """As `explain`, without a look at git, for a caller that goes through many cards."""
    return _explain(board, task_id, latest.of_card(board, task_id, in_git=False))


def _explain(board: Board, task_id: str, work: Latest) -> Explanation:
    with board.read():
        found = _from_board(board, cards.get(board, task_id), work)
    if found.code in _NEEDS_SERVE and wakeup.is_suspended(board.paths):
        return Explanation("suspended", SUSPENDED)
    return found


def stuck_step(board: Board, task_ids: Collection[str]) -> tuple[str, Explanation] | None:
    """One of these cards, or of a landing, whose check or review cannot start, with the reason."""
    for step in steps.due(board):
        if step.kind == "land" or step.task_id in task_ids:
            why = explain_stored(board, step.task_id)
            if why.code in ("lane_problem", "paused", "suspended"):
                return step.task_id, why
    return None


def lane_problem(name: str, lane: LaneStatus) -> Explanation:
    """Why a lane that has a problem starts no card."""
    if lane.is_halted:
        cause = f"Lane '{name}' is paused: {lane.problem}"
        return Explanation("lane_problem", cause, f"kanban-docker lanes resume {name}")
    return Explanation("lane_problem", f"Lane '{name}' is not ready: {lane.problem}", "kanban-docker doctor")


def budget_command(board: Board, task_id: str) -> str | None:
    """For a card that a budget has blocked, the command that lets it spend as much again."""
    if not (gone := spending.exhausted(board, task_id)):
        return None
    option = "--cost" if gone.name == "cost_budget" else "--tokens"
    return f"kanban-docker budget {gone.holder} {option} {max(1, math.ceil(2 * gone.used))}"


def _from_board(board: Board, card: Card, work: Latest) -> Explanation:
    submission, branch = work
    claim = claims.active_on(board, card.id)
    if claim and card.status != "blocked" and not (submission and submission.landed):
        return _active(board, claim)
    if submission and card.status != "archived":
        on_the_forge = _on_the_forge(board, submission, branch) if branch else None
        if found := on_the_forge or _at_stage(board, card, submission, branch):
            return found
    if card.status == "ready":
        return assignee_problem(board, card) or _ready(board, card)
    if card.status == "blocked":
        return _blocked(board, card)
    if card.status == "todo":
        return _waiting(board, card)
    if card.status == "done" and branch and not branch.has_change:
        return Explanation("done", "It is done, and changed no file.", f"kanban-docker log {card.id}")
    if card.status == "running":
        return Explanation(
            "claimed_elsewhere", f"Another program holds it ({card.claim_lock}).", f"kanban-docker tail {card.id}"
        )
    if card.status in ("done", "archived"):
        return Explanation(card.status, f"It is {card.status}.")
    cures = {"scheduled": "kanban-docker unblock", "triage": "hermes kanban specify"}
    cure = f"{cures.get(card.status, 'hermes kanban show')} {card.id}"
    return Explanation("hermes_status", f"Hermes has put it in its '{card.status}' column, which no lane takes.", cure)


def assignee_problem(board: Board, card: Card) -> Explanation | None:
    """Why no lane of ours will ever take the card, if that is so."""
    home = board.paths.home
    try:
        names = file.lane_names(home)
    except file.LanesError as error:
        if not wakeup.is_served(board.paths):
            return Explanation("config_error", str(error), "kanban-docker doctor")
        names = list(status.read(board).lanes)
    if not card.assignee:
        assign = f"kanban-docker assign {card.id} {names[0] if len(names) == 1 else 'LANE'}"
        return Explanation("unassigned", "It has no assignee, so no lane will take it.", assign)
    if card.assignee in names:
        return None
    if card.assignee in hermes.profiles(home):
        return Explanation(
            "hermes_profile", f"'{card.assignee}' is a Hermes profile, so Hermes starts it.", "hermes gateway status"
        )
    known = [*names, *hermes.profiles(home)]
    cure = (
        f"kanban-docker assign {card.id} {closest(card.assignee, known) or 'LANE'}" if known else "kanban-docker init"
    )
    hint = did_you_mean(card.assignee, known)
    return Explanation("no_such_lane", f"There is no lane '{card.assignee}' in {lanes_file(home)}.{hint}", cure)


def _active(board: Board, claim: Claim) -> Explanation:
    now, known, run = board.clock(), status.read(board), f"Run {claim.run_id}"
    run += f" ({claim.step} on lane '{claim.lane}')" if claim.step else ""
    if kind_of(claim.runtime).is_outside and claim.current and not claim.verdict:
        left = format_duration(claim.lease_expires - now)
        cause = f"{run} is held by an outside worker, and is reclaimed in {left} unless a heartbeat comes."
        return Explanation("running", cause, f"kanban-docker reclaim {claim.task_id}")
    if not wakeup.is_served(board.paths):
        return Explanation("no_dispatcher", f"{run} was started, but no dispatcher is running to see it end.", _SERVE)
    if outage := known.outages.get(claim.runtime):
        return Explanation("lane_problem", f"{run} cannot be seen: {outage}", "kanban-docker doctor")
    if claim.stop_reason and now > (claim.stop_at or now) + known.stop_grace + 1:
        cause = f"{run} was killed but is still alive, so it keeps its card and its slot."
        return Explanation(
            "will_not_die",
            cause,
            f"docker rm --force {(claim.handle or '')[:12]}"
            if kind_of(claim.runtime).in_local_container
            else "kanban-docker ps",
        )
    if claim.stop_reason or not claim.current:
        return Explanation(
            "stopping", f"{run} is being stopped because {_STOP_CAUSES[claim.stop_reason or 'superseded']}."
        )
    if claim.verdict_at is not None:
        return Explanation("finishing", f"{run} has given its verdict; the card moves when its worker exits.")
    if claim.started_at is None:
        if (event := events.latest(board, claim.task_id, "unplaced")) and event.run_id == claim.run_id:
            cause = f"{run} waits for a node. Swarm says: {event.payload['reason']}"
            return Explanation("unplaced", cause, "kanban-docker doctor")
        return Explanation("starting", f"{run} is starting: its workspace, setup and services come first.")
    limit = f" of {format_duration(claim.time_limit)}" if claim.time_limit else ""
    cause = f"{run} has been working for {format_duration(now - claim.started_at)}{limit}."
    if claim.trouble:
        cause += f" Its last call failed: {claim.trouble}"
    return Explanation("running", cause, f"kanban-docker tail {claim.task_id}")


def _at_stage(board: Board, card: Card, submission: Submission, branch: Branch | None) -> Explanation | None:
    """What the stage of the card's work says, unless its status says more."""
    reason, base = headline(submission.reason or "").rstrip("."), branch.base if branch else "its base"
    if submission.stage == "awaiting_review":
        return _awaiting_review(card, submission, "diff" if branch else "show")
    if submission.landed and card.status in ("done", "blocked"):
        return Explanation("done", f"It has landed on {base} as {submission.landed[:12]}.")
    if step := steps.find(board, card.id):
        return _step_is_due(board, step)
    if submission.stage == "queued" and reason:
        return Explanation("queued_to_land", f"It is queued to land, but {reason}.", "kanban-docker review list")
    if submission.stage in ("queued", "landing"):
        if not wakeup.is_served(board.paths):
            return Explanation("no_dispatcher", "It is queued to land, but no dispatcher is running.", _SERVE)
        return Explanation("queued_to_land", f"It is in the queue to land on {base}.", "kanban-docker ps")
    if submission.awaits_landing and (found := _held_by_a_parent(board, submission)):
        return found
    if submission.awaits_landing:
        cause = f"Its work is accepted, but {reason}." if submission.was_undone else f"It did not land: {reason}."
        cause = cause if reason else "Its work is accepted, and has not landed."
        return Explanation("awaiting_landing", cause, f"kanban-docker land {card.id}")
    if submission.hold == "failing_base":
        cause = f"It waits for {base} to be fixed, and is checked again when that moves. {reason}"
        return Explanation("failing_base", cause, f"kanban-docker log {card.id}")
    return None


def _on_the_forge(board: Board, submission: Submission, branch: Branch) -> Explanation | None:
    """What a card's pull request, or its need of one, says."""
    task_id, state = branch.task_id, pull_requests.get(board, branch.task_id).state
    if submission.hold == "pull_request":
        cure = f"kanban-docker {'recheck' if state == 'closed' else 'unblock'} {task_id}"
        return Explanation("pull_request_held", f"It is blocked: {submission.reason}", cure)
    if submission.stage != "accepted" or not submission.awaits_landing or not pull_requests.delivers(board, branch):
        return None
    if pull_requests.awaited(board, branch, submission.content.revision) == "awaiting_merge":
        return Explanation("awaiting_merge", f"Its work is accepted, and waits to be merged: {branch.pr_url}")
    cause = f"Its work is accepted, and has yet to be pushed to a pull request for {branch.base}."
    return Explanation("awaiting_pull_request", cause, f"kanban-docker pr {task_id}")


def _held_by_a_parent(board: Board, submission: Submission) -> Explanation | None:
    for parent_id in parents.before_landing(board, submission):
        cause = f"Its work is accepted, but builds on that of {parent_id}"
        if (standing := parents.standing(board, parent_id)) == "unapproved":
            return Explanation("awaiting_parent", f"{cause}, which is not approved.", f"kanban-docker why {parent_id}")
        if standing == "withdrawn":
            cause += ", which was withdrawn. A recheck does without it."
            return Explanation("awaiting_parent", cause, f"kanban-docker recheck {submission.task_id}")
    return None


def _awaiting_review(card: Card, submission: Submission, look: str) -> Explanation:
    cure = f"kanban-docker {look} {card.id}; kanban-docker review approve {card.id}"
    if card.status == "done":
        what = "Its branch has new commits, which" if submission.is_edited else "It is marked done, but its commits"
        return Explanation("unapproved", f"{what} have not been approved, so they cannot land.", cure)
    said = headline(". ".join(filter(None, [submission.reason, submission.summary]))) or "the work is ready"
    if people := [author for reviewer, author in submission.approvals if reviewer == HUMAN]:
        said = f"{', '.join(people)} approved, and it needs another person. {said}"
    return Explanation("awaiting_review", f"It is awaiting review: {said}", cure)


def _step_is_due(board: Board, step: Step) -> Explanation:
    what = {"review": f"review by lane '{step.lane}'", "base": "base's check", "land": "landing's check"}.get(
        step.kind, "check"
    )
    known = status.read(board)
    lane = known.lanes.get(step.lane)
    if lane and (problem := lane.problem if step.kind == "review" else lane.check_problem):
        cause = f"Its {what} cannot start: {problem}"
        if step.kind == "check" and problem != known.low_disk:
            again = f"kanban-docker block {step.task_id}; kanban-docker recheck {step.task_id}"
            cause += f" A change to lanes.toml does not reach this check. To check with it: {again}"
        cure = lane_problem(step.lane, lane).cure if step.kind == "review" else "kanban-docker doctor"
        return Explanation("lane_problem", cause, cure)
    if not wakeup.is_served(board.paths):
        return Explanation("no_dispatcher", f"Its {what} is due, but no dispatcher is running.", _SERVE)
    if known.max_running == 0 or (lane and lane.max_running == 0 and step.kind != "land"):
        who = "the dispatcher" if known.max_running == 0 else f"lane '{step.lane}'"
        cause = f"Its {what} cannot start: {who} is paused. Raise its max_running in {lanes_file(board.paths.home)}."
        return Explanation("paused", cause)
    return _backoff(board, step.task_id) or Explanation(
        "queued", f"Its {what} is waiting for its turn.", "kanban-docker ps"
    )


def _blocked(board: Board, card: Card) -> Explanation:
    reason = (lifecycle.block_reason(board, card) or "no reason was given").strip().partition("\n")[0]
    unblock = f"kanban-docker unblock {card.id}"
    if command := budget_command(board, card.id):
        return Explanation("over_budget", f"It is blocked: {reason}", command)
    for run in runs.of_card(board, card.id)[-1:]:
        if run.outcome == "timed_out" and card.max_runtime_seconds:
            reason += ". That is the card's own --max-runtime, which wins over its lane's: raise it with `edit`."
            unblock = f"kanban-docker edit {card.id} --max-runtime TIME; {unblock}"
        if run.hosts_refused:
            cause = f"It is blocked: {reason.rstrip('.')}. It was refused {', '.join(run.hosts_refused[:5])}."
            if lifecycle.is_held_by_hand(board, card):  # `allow` would not move it.
                return Explanation("blocked", cause, unblock)
            return Explanation(
                "host_refused", cause, f"kanban-docker allow {card.id} {shlex.quote(run.hosts_refused[0])}"
            )
    last = events.latest(board, card.id, "gave_up", "unblocked")
    if last and last.kind == "gave_up":
        return Explanation("gave_up", f"The board {reason}", f"kanban-docker log {card.id}; {unblock}")
    return Explanation("blocked", f"It is blocked: {reason}", unblock)


def _waiting(board: Board, card: Card) -> Explanation:
    waited_for = [cards.get(board, parent) for parent in transitions.open_parents(board, card.id)[:100]]
    if not waited_for:
        return Explanation("no_dispatcher", "Its parents are finished, and the next pass makes it ready.", _SERVE)
    waited_for.sort(key=lambda parent: parent.status != "blocked")
    named = ", ".join(f"{parent.id} ({parent.status})" for parent in waited_for[:3])
    more = " and others" if len(waited_for) > 3 else ""
    return Explanation("open_parents", f"It waits for {named}{more}.", f"kanban-docker why {waited_for[0].id}")


def _ready(board: Board, card: Card) -> Explanation:
    known, name = status.read(board), card.assignee or ""
    lane, is_served = known.lanes.get(name), wakeup.is_served(board.paths)
    if lane and known.low_disk and lane.problem == known.low_disk:
        return Explanation("low_disk", f"It cannot start: {known.low_disk}", "kanban-docker gc")
    if lane and lane.problem and not lane.is_paused:
        return lane_problem(name, lane)
    if backoff := _backoff(board, card.id):
        return backoff
    if lane and (crowded := _crowded(board, card, lane, known)):
        return crowded
    if not is_served:
        return Explanation("no_dispatcher", "It can start, but no dispatcher is running.", _SERVE)
    if not lane and known.config_error:
        return Explanation("config_error", known.config_error, "kanban-docker doctor")
    if lane and kind_of(lane.runtime).is_outside:
        return Explanation(
            "awaiting_pull", f"No service has claimed it from pull lane '{name}'.", "kanban-docker token list"
        )
    if [first.id for first in queue.startable(board, name, 1)] != [card.id]:
        return Explanation("queued", "Other cards are ahead of it.", f"kanban-docker list --assignee {name}")
    return Explanation("next", "It is about to start.")


def _backoff(board: Board, task_id: str) -> Explanation | None:
    if (wait := cards.extras(board, task_id).not_before - board.clock()) <= 0:
        return None
    last = runs.of_card(board, task_id)[-1]
    ending = (last.error or last.summary or "").partition("\n")[0].rstrip(".")
    cause = f"It is tried again in {format_duration(wait)}, after run {last.id}: {ending}."
    return Explanation("backoff", cause, f"kanban-docker show {task_id}")


def _crowded(board: Board, card: Card, lane: LaneStatus, known: Status) -> Explanation | None:
    active, where = claims.active(board), lanes_file(board.paths.home)
    folder = card.workspace_kind == "dir" and card.workspace_path
    if folder and (other := folders.user_of(board, policy.real(folder), card.id)):
        cause = f"{other} is working in the same folder, and cards take turns there."
        return Explanation("folder_busy", cause, f"kanban-docker why {other}")
    if lane.max_running == 0:
        return Explanation("lane_full", f"Lane '{card.assignee}' is paused. Raise its max_running in {where}.")
    if lane.max_running is not None and sum(claim.lane == card.assignee for claim in active) >= lane.max_running:
        cause = f"Lane '{card.assignee}' is at its max_running of {lane.max_running}, set in {where}."
        return Explanation("lane_full", cause, "kanban-docker ps")
    ours = sum(not kind_of(claim.runtime).is_outside for claim in active)
    if not kind_of(lane.runtime).is_outside and known.max_running is not None and ours >= known.max_running:
        cause = f"All {known.max_running} slots are in use; [dispatcher] max_running in {where} sets that."
        return Explanation("board_full", cause, "kanban-docker ps")
    return None
