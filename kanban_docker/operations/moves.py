"""Moving a card by hand: complete, block, unblock, and the rest."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from kanban_docker.board import branches, cards, claims, comments, lifecycle, links
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import flow, parents, plans
lazy from kanban_docker.dispatch import verdicts
lazy from kanban_docker.dispatch.credentials import Credentials
lazy from kanban_docker.lanes import loader
lazy from kanban_docker.runtimes.registry import Runtimes


class Archived(NamedTuple):
    """What became of a card's descendants."""

    archived: list[str]  # The card itself first
    released: list[str]  # They no longer wait for it.
    held: list[str]  # They were to build on its work.


@contextmanager
def _moving(board: Board, task_id: str) -> Iterator[None]:
    """One transaction, after which the card's stage agrees with its status."""
    with board.write():
        flow.catch_up(board, task_id)
        yield
        flow.catch_up(board, task_id)


def _give_verdict(board: Board, actor: Actor, task_id: str, **verdict: Any) -> bool:
    """Store a host worker's own ending as its verdict, so that it cannot skip a check or a review.

    Return False if the actor is not the card's worker.
    """
    claim = claims.active_on(board, task_id)
    if not claim or claim.run_id != actor.run_on(task_id):
        return False
    with closing(Runtimes(board)) as runtimes:
        verdicts.store(board, claim, verdicts.parse(verdict), Credentials(board, runtimes).masker(claim))
    return True


def complete(
    board: Board,
    actor: Actor,
    task_id: str,
    *,
    summary: str | None = None,
    metadata: dict[str, Any] | None = None,
    result: str | None = None,
    expected_run_id: int | None = None,
) -> Card:
    """Mark a card done. That approves nothing, so its commits cannot land yet."""
    if not _give_verdict(board, actor, task_id, outcome="complete", summary=summary or result, metadata=metadata):
        run_id = actor.run_on(task_id) or expected_run_id
        with _moving(board, task_id):
            lifecycle.complete(
                board, task_id, summary=summary, metadata=metadata, result=result, expected_run_id=run_id
            )
    return cards.get(board, task_id)


def block(
    board: Board,
    actor: Actor,
    task_id: str,
    reason: str | None,
    *,
    kind: lifecycle.BlockKind | None = None,
    expected_run_id: int | None = None,
) -> Card:
    if not _give_verdict(board, actor, task_id, outcome="block", reason=reason or "no reason was given", kind=kind):
        with _moving(board, task_id):
            if flow.current(board, task_id).awaits_landing:
                raise Conflict(
                    f"cannot block {task_id}: it is done, and its work is approved. "
                    f"To keep that from landing: `kanban-docker review request-changes {task_id} REASON`."
                )
            if reason:
                comments.add(board, task_id, actor.name, f"BLOCKED: {reason}")
            run_id = actor.run_on(task_id) or expected_run_id
            lifecycle.block(
                board, task_id, reason, kind=kind, expected_run_id=run_id, held_by=None if run_id else actor.name
            )
    return cards.get(board, task_id)


def unblock(board: Board, actor: Actor, task_id: str, reason: str | None = None) -> Card:
    with _moving(board, task_id):
        if reason and reason.strip():
            comments.add(board, task_id, actor.name, f"UNBLOCK: {reason}")
        return lifecycle.unblock(board, task_id)


def promote(board: Board, actor: Actor, task_id: str, reason: str | None, *, force: bool, dry_run: bool) -> None:
    with _moving(board, task_id):
        lifecycle.promote(board, task_id, actor=actor.name, reason=reason, force=force, dry_run=dry_run)


def reclaim(board: Board, actor: Actor, task_id: str, reason: str | None = None) -> Card:
    with _moving(board, task_id):
        return lifecycle.reclaim(board, task_id, reason)


def reassign(
    board: Board, actor: Actor, task_id: str, lane: str | None, *, stop_run: bool, reason: str | None = None
) -> Card:
    """Give a card to a lane. `stop_run` first stops a worker of any other lane."""
    with _moving(board, task_id):
        if stop_run and (card := cards.get(board, task_id)).status == "running":
            if card.assignee == cards.assignee_name(lane):
                return card
            lifecycle.reclaim(board, task_id, reason or f"reassigned by {actor.name}")
        return lifecycle.assign(board, task_id, lane)


def heartbeat(
    board: Board, actor: Actor, task_id: str, note: str | None = None, expected_run_id: int | None = None
) -> None:
    claims.heartbeat(board, task_id, note, actor.run_on(task_id) or expected_run_id)


def archive(board: Board, actor: Actor, task_id: str, *, cascade: bool = False) -> Archived:
    """Take a card off the board and, with `cascade`, every unfinished card beneath it."""
    with board.write():
        archived = [task_id, *(_unfinished_descendants(board, task_id) if cascade else ())]
        waiting = [card for each in links.children(board, task_id) if (card := cards.find(board, each))]
        for each in reversed(archived):  # Children first, so that none is released on the way.
            with _moving(board, each):
                lifecycle.archive(board, each)
        waiting = [card for card in waiting if card.status in ("todo", "ready") and card.id not in archived]
        held = [card.id for card in waiting if plans.hold_if_abandoned(board, card.id)]
        if branches.find(board, task_id):
            held += _hold_code_cards(board, [card for card in waiting if card.id not in held])
        released = [
            card.id for card in waiting if card.status == "todo" and cards.get(board, card.id).status == "ready"
        ]
        return Archived(archived, released, held)


def _hold_code_cards(board: Board, children: list[Card]) -> list[str]:
    if not children:
        return []
    config, held = loader.load(board.paths.home), []
    for child in children:
        lane = config.spec_of(child.assignee)
        takes_lanes_repo = child.workspace_kind == "scratch" and not child.workspace_path and lane and lane.repo
        if (child.workspace_kind == "worktree" or takes_lanes_repo) and parents.hold_if_work_is_gone(board, child.id):
            held.append(child.id)
    return held


def _unfinished_descendants(board: Board, task_id: str) -> list[str]:
    found, seen = [task_id], {task_id}
    for parent_id in found:  # It grows as we go.
        for child_id in links.children(board, parent_id):
            child = cards.find(board, child_id)
            if child_id not in seen and child and child.status != "archived" and not _is_finished(board, child):
                seen.add(child_id)
                found.append(child_id)
    return found[1:]


def _is_finished(board: Board, card: Card) -> bool:
    return card.status == "done" and not flow.current(board, card.id).is_open


def delete(board: Board, actor: Actor, task_id: str) -> None:
    """Delete an archived card and its history."""
    lifecycle.purge(board, task_id)
