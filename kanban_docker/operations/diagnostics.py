"""Cards that need a person to look at them."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

from kanban_docker.board import cards, claims, events, queue, steps
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.lanes import hermes
from kanban_docker.operations.explain import Explanation, assignee_problem, explain_stored
from kanban_docker.units import format_duration

Severity = Literal["warning", "error", "critical"]
_LONG_BLOCK = 24 * 3600
_EXPLAINED_PER_LANE = 50


class Diagnostic(NamedTuple):
    card: Card
    kind: str
    severity: Severity
    title: str
    why: Explanation
    since: int
    data: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        cure = {"kind": "cli_hint", "label": self.why.cure, "payload": {"command": self.why.cure}, "suggested": True}
        actions = [cure] if self.why.cure else []
        if self.kind == "stranded_in_ready":
            payload = {"current_assignee": self.card.assignee}
            actions.append(
                {"kind": "reassign", "label": "Give it to another lane", "payload": payload, "suggested": False}
            )
        return {
            "kind": self.kind,
            "severity": self.severity,
            "title": self.title,
            "detail": self.why.cause,
            "actions": actions,
            "first_seen_at": self.since,
            "last_seen_at": self.since,
            "count": 1,
            "run_id": self.card.current_run_id,
            "data": self.data,
        }


def find(board: Board, threshold: float, task_id: str | None, at_least: Severity = "warning") -> list[Diagnostic]:
    """Every diagnostic of at least that severity, the worst first."""
    order = get_args(Severity)
    with board.read():
        found = list(_stranded(board, threshold, task_id))
        stranded = {each.card.id for each in found}  # Their diagnostics give the same cause.
        found += [*_without_lane(board, task_id, stranded), *_blocked(board, task_id), *_stuck(board, task_id)]
    severe = (each for each in found if order.index(each.severity) >= order.index(at_least))
    return sorted(severe, key=lambda each: -order.index(each.severity))


def _stranded(board: Board, threshold: float, task_id: str | None) -> Iterator[Diagnostic]:
    now, explained = board.clock(), dict[str | None, int]()
    for card, since in queue.stranded(board, now - threshold, task_id):
        age = now - since
        explained[card.assignee] = explained.get(card.assignee, 0) + 1
        if explained[card.assignee] <= _EXPLAINED_PER_LANE:
            why = explain_stored(board, card.id)
        else:
            why = Explanation(
                "queued", "Older cards with this assignee are stranded too.", f"kanban-docker why {card.id}"
            )
        data = {
            "ready_since": since,
            "age_seconds": int(age),
            "assignee": card.assignee,
            "threshold_seconds": threshold,
        }
        yield Diagnostic(
            card, "stranded_in_ready", _severity(age, threshold), f"Ready for {format_duration(age)}", why, since, data
        )


def _severity(age: float, threshold: float) -> Severity:
    if age >= 6 * threshold:
        return "critical"
    if age >= 2 * threshold:
        return "error"
    return "warning"


def _without_lane(board: Board, task_id: str | None, known: set[str]) -> Iterator[Diagnostic]:
    """Ready cards that nothing will ever start, however new they are."""
    # Hermes can be set to give an assignee to cards that have none.
    hopeless = {"no_such_lane"} if hermes.installation(board.paths.home) else {"no_such_lane", "unassigned"}
    assignees = [cards.get(board, task_id).assignee or ""] if task_id else sorted(queue.ready_assignees(board))
    for assignee in assignees:
        ids = [task_id] if task_id else queue.ready_ids(board, assignee)
        why = None
        for count, card in enumerate(cards.get(board, each) for each in ids if each not in known):
            if count < _EXPLAINED_PER_LANE:
                why = assignee_problem(board, card) if card.status == "ready" else None
            elif why:
                why = why._replace(cure=f"kanban-docker why {card.id}")
            if not why or why.code not in hopeless:
                break
            data = {"assignee": card.assignee}
            yield Diagnostic(card, "no_lane", "warning", "No lane will take it", why, card.created_at, data)


def _blocked(board: Board, task_id: str | None) -> Iterator[Diagnostic]:
    for card in [cards.get(board, task_id)] if task_id else cards.search(board, status="blocked"):
        if card.status != "blocked":
            continue
        why, event = explain_stored(board, card.id), events.latest(board, card.id, "blocked", "gave_up")
        since = event.created_at if event else card.created_at
        last = events.latest(board, card.id, "gave_up", "unblocked")
        if why.code in ("gave_up", "host_refused") and last and last.kind == "gave_up":
            data = {"consecutive_failures": card.consecutive_failures, "last_error": card.last_failure_error}
            yield Diagnostic(card, "repeated_failures", "error", "Out of attempts", why, since, data)
        elif (age := board.now() - since) >= _LONG_BLOCK:
            title = f"Blocked for {format_duration(age)}"
            yield Diagnostic(card, "stuck_in_blocked", "warning", title, why, since, {"blocked_at": since})


def _stuck(board: Board, task_id: str | None) -> Iterator[Diagnostic]:
    for due in filter(None, [steps.find(board, task_id)] if task_id else steps.due(board)):
        if (why := explain_stored(board, due.task_id)).code in ("lane_problem", "paused"):
            card = cards.get(board, due.task_id)
            yield Diagnostic(
                card, "stranded_step", "warning", f"Its {due.kind} cannot run", why, card.started_at or 0, {}
            )
    for claim in filter(None, [claims.active_on(board, task_id)] if task_id else claims.active(board)):
        owner = cards.find(board, claim.task_id)
        if owner and (why := explain_stored(board, owner.id)).code == "will_not_die":
            since = int(claim.stop_at or 0)
            yield Diagnostic(owner, "worker_will_not_die", "error", "Its worker outlived a kill", why, since, {})
