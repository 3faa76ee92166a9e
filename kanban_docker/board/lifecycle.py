"""What people and workers do to a card: complete, block, unblock, and the rest."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from kanban_docker.board import cards, events, limits, runs, transitions
from kanban_docker.board.cards import Card
from kanban_docker.board.retention import OUR_TABLES
from kanban_docker.board.store import Board
from kanban_docker.board.transitions import move
from kanban_docker.errors import Conflict

BlockKind = Literal["capability", "dependency", "needs_input", "transient"]
REVIEW_PREFIX = "review-required:"
_HISTORY = ("task_comments", "task_events", "task_runs", "task_attachments", "kanban_notify_subs")
_CLEAN_RECORD: dict[str, Any] = {"consecutive_failures": 0, "last_failure_error": None}


def complete(
    board: Board,
    task_id: str,
    *,
    summary: str | None = None,
    metadata: dict[str, Any] | None = None,
    result: str | None = None,
    artifacts: Sequence[str] = (),
    expected_run_id: int | None = None,
    handoff_run_id: int | None = None,
) -> Card:
    """Finish a card. With `handoff_run_id`, a run that has ended already carries the summary.

    `result` and `artifacts` may name host files that Hermes will upload: never pass a worker's own.
    """
    summary = summary or result
    with board.write():
        card = current(board, task_id, expected_run_id)
        run_id = handoff_run_id or _end_run(board, card, "completed", summary, metadata)
        payload: dict[str, Any] = {"summary": _headline(summary), "result_len": len(result or "")}
        if artifacts:
            payload["artifacts"] = list(artifacts)
        columns = {"result": result, "completed_at": board.now(), "block_kind": None, **_CLEAN_RECORD}
        return move(board, card, "completed", payload, run_id=run_id, **columns)


def edit_handoff(
    board: Board,
    task_id: str,
    author: str,
    result: str | None = None,
    summary: str | None = None,
    metadata: dict[str, Any] | None = None,
) -> None:
    """Change what a done card passes to its children."""
    if (card := cards.get(board, task_id)).status != "done":
        raise Conflict(f"cannot edit the result of {task_id}: it is {card.status}, not done. Give it to `complete`.")
    summary = summary or result
    if result is not None:
        board.update("tasks", {"id": task_id}, result=limits.text("result", result))
    if run := runs.handoff(board, task_id):
        runs.amend(board, run.id, summary or run.summary, run.metadata if metadata is None else metadata)
    else:
        _end_run(board, card, "completed", summary, metadata)
    given = {"result": result, "summary": summary, "metadata": metadata}
    events.add(board, task_id, "edited", {"fields": [name for name in given if given[name] is not None], "by": author})


def block(
    board: Board,
    task_id: str,
    reason: str | None,
    *,
    kind: BlockKind | None = None,
    metadata: dict[str, Any] | None = None,
    expected_run_id: int | None = None,
    held_by: str | None = None,
) -> Card:
    """A `dependency` block waits for the card's parents; any other waits for a person.

    `held_by` names whoever blocks it by hand, as opposed to its worker or the board.
    """
    with board.write():
        card = current(board, task_id, expected_run_id)
        run_id = _end_run(board, card, "blocked", reason, metadata)
        event = "dependency_wait" if kind == "dependency" else "blocked"
        # A worker that got as far as asking has broken any run of failures.
        record = _CLEAN_RECORD if expected_run_id else {}
        payload = {"reason": reason, "kind": kind, **({"held_by": held_by} if held_by else {})}
        move(board, card, event, payload, run_id=run_id, block_kind=kind, **record)
        transitions.promote_free(board, "id = ?", task_id)
        return cards.get(board, task_id)


def unblock(board: Board, task_id: str) -> Card:
    with board.write():
        card = move(board, cards.get(board, task_id), "unblocked", **_CLEAN_RECORD)
        return transitions.wait_for_parents(board, card)


def promote(
    board: Board, task_id: str, *, actor: str, reason: str | None, force: bool = False, dry_run: bool = False
) -> None:
    with board.write():
        card = cards.get(board, task_id)
        transitions.require(card, "promoted_manual")
        if not force and (parents := transitions.open_parents(board, task_id)):
            raise Conflict(
                f"cannot promote {task_id}: it waits for {', '.join(parents[:5])}. "
                f"To let it go ahead: `kanban-docker unlink {parents[0]} {task_id}`."
            )
        if not dry_run:
            move(board, card, "promoted_manual", {"actor": actor, "reason": reason, "forced": force})


def reclaim(board: Board, task_id: str, reason: str | None = None) -> Card:
    with board.write():
        card = cards.get(board, task_id)
        if card.current_run_id is not None:
            runs.close(board, card.current_run_id, "reclaimed", error=reason or "reclaimed by an operator")
        payload = {"manual": True, "reason": reason, "prev_lock": card.claim_lock}
        return move(board, card, "reclaimed", payload, run_id=card.current_run_id, **_CLEAN_RECORD)


def assign(board: Board, task_id: str, assignee: str | None) -> Card:
    assignee = limits.name("assignee", cards.assignee_name(assignee))
    with board.write():
        card = cards.get(board, task_id)
        if card.status == "running":
            raise Conflict(
                f"cannot assign {task_id}: it is running. To stop it first: "
                f"`kanban-docker reassign {task_id} {assignee or 'none'} --reclaim`."
            )
        if assignee != card.assignee:
            board.update("tasks", {"id": task_id}, assignee=assignee, **_CLEAN_RECORD)
            cards.set_extras(board, task_id, not_before=0, deferrals=0, skipped_as=None)
        events.add(board, task_id, "assigned", {"assignee": assignee})
        return cards.get(board, task_id)


def archive(board: Board, task_id: str) -> Card:
    with board.write():
        card = cards.get(board, task_id)
        return move(board, card, "archived", run_id=card.current_run_id)


def purge(board: Board, task_id: str) -> None:
    """Delete an archived card and its history. `gc` removes its files."""
    with board.write():
        if (status := cards.get(board, task_id).status) != "archived":
            raise Conflict(f"cannot delete {task_id}: it is {status}. Run `kanban-docker archive {task_id}` first.")
        board.execute("DELETE FROM task_links WHERE parent_id = ?1 OR child_id = ?1", task_id)
        board.execute("DELETE FROM kd_stacks WHERE parent_id = ?", task_id)
        for table in (*_HISTORY, *OUR_TABLES):
            board.execute(f"DELETE FROM {table} WHERE task_id = ?", task_id)
        board.execute("DELETE FROM tasks WHERE id = ?", task_id)


def current(board: Board, task_id: str, expected_run_id: int | None) -> Card:
    """The card, unless the run that asks for it has been superseded."""
    card = cards.get(board, task_id)
    if expected_run_id is not None and (card.status, card.current_run_id) != ("running", expected_run_id):
        raise superseded(card, expected_run_id)
    return card


def superseded(card: Card, run_id: int) -> Conflict:
    return Conflict(
        f"run {run_id} no longer holds {card.id}, which is now {card.status}. Nothing was changed; stop working on it."
    )


def block_reason(board: Board, card: Card) -> str | None:
    event = events.latest(board, card.id, "blocked") if card.status == "blocked" else None
    reason = event.payload.get("reason") if event and isinstance(event.payload, dict) else None
    return str(reason) if reason else None


def is_held_by_hand(board: Board, card: Card) -> bool:
    """Whether a person blocked the card, so that only a person's `unblock` should release it."""
    event = events.latest(board, card.id, "blocked") if card.status == "blocked" else None
    return bool(event and isinstance(event.payload, dict) and event.payload.get("held_by"))


def review_request(reason: str | None) -> str | None:
    """What follows `review-required:`, if a block's reason starts with that."""
    text = (reason or "").strip()
    return text[len(REVIEW_PREFIX) :].strip() if text.lower().startswith(REVIEW_PREFIX) else None


def _end_run(
    board: Board, card: Card, outcome: str, summary: str | None, metadata: dict[str, Any] | None
) -> int | None:
    """End the open run. With none open, a run of no length keeps the handoff where readers look for it."""
    run_id = card.current_run_id
    if run_id is not None and outcome == "completed" and runs.is_step(board, run_id):
        run_id = None  # A check or a review does not speak for the card. The move cancels it.
    if run_id is None and (summary or metadata):
        run_id = runs.begin(board, card.id, card.assignee)
    if run_id is not None:
        runs.close(board, run_id, outcome, summary=summary, metadata=metadata)
    return run_id


def _headline(summary: str | None) -> str | None:
    """The first line, with absolute paths made relative: Hermes uploads any host file that it names."""
    first_line = (summary or "").strip().partition("\n")[0][:400]
    return re.sub(r"(?<![/:\w.])/(?=[\w.-])", "./", first_line) or None
