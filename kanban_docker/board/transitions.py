"""The state machine. `move` is the only code that changes a card's status."""

from typing import Any, NamedTuple

from kanban_docker.board import cards, events, runs
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict


class Transition(NamedTuple):
    verb: str
    sources: tuple[str, ...] | None  # None: from anywhere else, statuses unknown to us included
    target: str


_RETRY = Transition("retry", ("running",), "ready")

# Keyed by the event that records the move.
TRANSITIONS = {
    "promoted": Transition("promote", ("todo",), "ready"),
    "promoted_manual": Transition("promote", ("todo", "blocked"), "ready"),
    "dependency_wait": Transition("block", ("ready", "running"), "todo"),
    "claimed": Transition("claim", ("ready",), "running"),
    "completed": Transition("complete", ("ready", "running", "blocked", "review"), "done"),
    "blocked": Transition("block", ("ready", "running", "review"), "blocked"),
    "unblocked": Transition("unblock", ("blocked", "scheduled"), "ready"),
    "reclaimed": Transition("reclaim", ("running",), "ready"),
    "crashed": _RETRY,
    "timed_out": _RETRY,
    "spawn_failed": _RETRY,
    "rate_limited": _RETRY,
    "gave_up": Transition("give up on", ("ready", "todo"), "blocked"),
    "review_started": Transition("review", ("ready", "blocked", "review", "done"), "running"),
    "sent_back": Transition("send back", ("running", "blocked", "scheduled", "review", "done"), "ready"),
    "held": Transition("hold", ("ready", "todo"), "blocked"),
    "archived": Transition("archive", None, "archived"),
}

OPEN_PARENTS = """
    SELECT parent.id FROM task_links JOIN tasks AS parent ON parent.id = parent_id
    WHERE child_id = {} AND parent.status NOT IN ('done', 'archived')
"""
# A search for an open parent starts where the last one ended. From the start, finishing n parents would cost n².
_NEXT_OPEN_LINK = """
    SELECT task_links.rowid FROM task_links INDEXED BY idx_links_child JOIN tasks AS parent ON parent.id = parent_id
    WHERE child_id = tasks.id AND parent.status NOT IN ('done', 'archived')
      AND task_links.rowid >= coalesce((SELECT open_link FROM kd_cards WHERE task_id = tasks.id), 0)
    ORDER BY task_links.rowid LIMIT 1
"""
_NOTE_OPEN_LINKS = f"""
    INSERT INTO kd_cards (task_id, open_link) SELECT id, coalesce(({_NEXT_OPEN_LINK}), 0) FROM tasks
    WHERE id IN (SELECT child_id FROM task_links WHERE parent_id = ?) AND +status = 'todo'
    ON CONFLICT DO UPDATE SET open_link = excluded.open_link
"""
_NO_CLAIM = dict.fromkeys(("claim_lock", "claim_expires", "worker_pid", "current_run_id"))


def require(card: Card, event: str) -> Transition:
    verb, sources, target = transition = TRANSITIONS[event]
    if card.status == target:
        raise Conflict(f"cannot {verb} {card.id}: it is {target} already.")
    if sources is not None and card.status not in sources:
        raise Conflict(
            f"cannot {verb} {card.id}: it is {card.status}, not {' or '.join(sources)}. "
            f"See `kanban-docker why {card.id}`."
        )
    return transition


def move(
    board: Board,
    card: Card,
    event: str,
    payload: dict[str, Any] | None = None,
    *,
    run_id: int | None = None,
    **columns: Any,
) -> Card:
    """Move a card that was read in this transaction, record why, and return it as it now is."""
    target = require(card, event).target
    if card.current_run_id is not None:
        runs.close(board, card.current_run_id, "reclaimed", error=f"the card was {event} during this run")
    board.update("tasks", {"id": card.id}, **{**_NO_CLAIM, "status": target, **columns})

    # Hermes releases any blocked card whose last block event is not `blocked`.
    if card.status == "blocked" and event != "unblocked":
        events.add(board, card.id, "unblocked", {"status": target})
    events.add(board, card.id, event, payload, run_id)
    if target == "blocked" and event != "blocked":
        events.add(board, card.id, "blocked", {"reason": (payload or {}).get("reason")}, run_id)

    if target in ("blocked", "done", "archived"):
        board.update("kd_cards", {"task_id": card.id}, not_before=0, deferrals=0)
    if target in ("done", "archived"):
        promote_free(board, "id IN (SELECT child_id FROM task_links WHERE parent_id = ?)", card.id)
        board.execute(_NOTE_OPEN_LINKS, card.id)
    return cards.get(board, card.id)


def open_parents(board: Board, task_id: str) -> list[str]:
    return board.column(OPEN_PARENTS.format("?"), task_id)


def free_cards(board: Board, condition: str, *bindings: Any) -> list[Card]:
    """Waiting cards that have no open parent."""
    is_free = f"iif(({_NEXT_OPEN_LINK}) IS NULL, NOT EXISTS ({OPEN_PARENTS.format('tasks.id')}), 0)"
    clause = f"WHERE {condition} AND +status = 'todo' AND {is_free}"
    return cards.select(board, clause, *bindings)


def promote_free(board: Board, condition: str, *bindings: Any) -> int:
    return len([move(board, card, "promoted") for card in free_cards(board, condition, *bindings)])


def wait_for_parents(board: Board, card: Card) -> Card:
    """Send a ready card back to `todo` if it has an open parent."""
    if card.status == "ready" and (parents := open_parents(board, card.id)):
        return move(board, card, "dependency_wait", {"parents": parents[:20]})
    return card


def unheard(board: Board, task_id: str | None = None) -> dict[str, list[str]]:
    """The statuses that cards have been given since the pipeline last heard of them, in order."""
    found: dict[str, list[str]] = {}
    sql = f"SELECT task_id, status FROM kd_moves WHERE {'task_id = ?' if task_id else '? IS NULL'} ORDER BY id"
    for moved, status in board.rows(sql, task_id):
        found.setdefault(moved, []).append(status)
    return found


def mark_heard(board: Board, task_id: str) -> None:
    board.execute("DELETE FROM kd_moves WHERE task_id = ?", task_id)


def mark_unheard(board: Board, task_id: str) -> None:
    """Have the pipeline look at the card's status again."""
    board.execute("INSERT INTO kd_moves (task_id, status) SELECT id, status FROM tasks WHERE id = ?", task_id)
