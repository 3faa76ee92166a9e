"""Verbs that move a card."""

import json
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any

import typer

from kanban_docker.board import cards, claims, interventions, lifecycle, wakeup
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, CardId, CardIds, DryRun, own_run
from kanban_docker.cli.create import warn_of_unknown_lane
from kanban_docker.errors import Invalid, KanbanError

LaneName = Annotated[str, typer.Argument(help="A lane's name, or none.", autocompletion=common.complete_lane)]
ReasonWords = Annotated[list[str] | None, typer.Argument(help="Why.")]
Reason = Annotated[str | None, typer.Option(help="Why.")]
MoreIds = Annotated[list[str] | None, typer.Option(metavar="ID...", help="More cards to do the same to.")]


def _move_each(board: Board, typed_ids: list[str], move: Callable[[str], Card], **verdict: Any) -> None:
    """`verdict` is what the move means if the card's own worker asks for it."""

    def report(task_id: str) -> None:
        # Not inside the write: what a verdict needs is slow to load.
        if (card := _as_verdict(board, task_id, verdict) if verdict else None) is None:
            with board.write():
                card = move(task_id)
        is_deferred = card.status == "running"
        output.say(f"{card.id} moves when its worker exits" if is_deferred else f"{card.id} is {card.status}")
        claim = claims.active_on(board, card.id)
        if claim and claim.handle and not own_run(card.id) and not wakeup.is_served(board.paths):
            output.warn("its worker runs on until a dispatcher stops it: kanban-docker dispatch")

    common.for_each(board, typed_ids, report)


def _as_verdict(board: Board, task_id: str, verdict: dict[str, Any]) -> Card | None:
    """A host worker's own ending is a verdict like any other, so that it cannot skip a check or a review."""
    claim = claims.active_on(board, task_id)
    if not claim or claim.run_id != own_run(task_id):
        return None
    from kanban_docker.dispatch import verdicts
    from kanban_docker.dispatch.credentials import Credentials
    from kanban_docker.runtimes.registry import Runtimes

    with closing(Runtimes(board)) as runtimes:
        verdicts.store(board, claim, verdicts.parse(verdict), Credentials(board, runtimes).masker(claim))
    return cards.get(board, task_id)


def assign(ctx: typer.Context, task_id: CardId, profile: LaneName) -> None:
    """Give a card to a lane."""
    reassign(ctx, task_id, profile)


def reassign(
    ctx: typer.Context,
    task_id: CardId,
    profile: LaneName,
    reclaim: Annotated[bool, typer.Option("--reclaim", help="Stop its run first.")] = False,
    reason: Reason = None,
) -> None:
    """Give a card to another lane, even while it runs."""
    board, task_id = common.open_card(ctx, task_id)
    lane = None if profile.lower() in ("none", "null", "-") else profile
    card = interventions.reassign(board, task_id, lane, reclaim=reclaim, reason=reason)
    output.say(f"{task_id} is assigned to {card.assignee or 'no lane'}")
    warn_of_unknown_lane(board, card)


def complete(
    ctx: typer.Context,
    task_ids: CardIds,
    result: Annotated[str | None, typer.Option(help="A short result, kept on the card.")] = None,
    summary: Annotated[str | None, typer.Option(help="The handoff that its children read.")] = None,
    metadata: Annotated[str | None, typer.Option(help="Facts for its children, as a JSON object.")] = None,
) -> None:
    """Mark cards done. A running worker is stopped."""
    if len(task_ids) > 1 and (summary or metadata):
        raise Invalid("--summary and --metadata describe one card. Complete the cards one at a time.")
    board, facts = common.open_board(ctx), _json_object(metadata)

    def move(task_id: str) -> Card:
        return lifecycle.complete(
            board, task_id, summary=summary, metadata=facts, result=result, expected_run_id=own_run(task_id)
        )

    _move_each(board, task_ids, move, outcome="complete", summary=summary or result, metadata=facts)


def _json_object(text: str | None) -> dict[str, Any] | None:
    try:
        return {**json.loads(text)} if text else None
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid("""--metadata is not a JSON object. Write it like '{"tests_run": 12}'.""") from error


def block(
    ctx: typer.Context,
    task_id: CardId,
    reason: ReasonWords = None,
    ids: MoreIds = None,
    kind: Annotated[
        lifecycle.BlockKind | None, typer.Option(help="With dependency it waits for its parents, not for a person.")
    ] = None,
) -> None:
    """Hold a card until `unblock`. A running worker is stopped."""
    board, text = common.open_board(ctx), " ".join(reason or ()).strip() or None

    def move(task_id: str) -> Card:
        return interventions.block(board, task_id, common.author(), text, kind=kind, expected_run_id=own_run(task_id))

    _move_each(board, [task_id, *(ids or ())], move, outcome="block", reason=text or "no reason was given", kind=kind)


def unblock(
    ctx: typer.Context,
    task_ids: CardIds,
    reason: Annotated[str | None, typer.Option(help="Added as a comment, which the next run reads.")] = None,
) -> None:
    """Let blocked cards run again, with a clean count of failures."""
    board = common.open_board(ctx)
    _move_each(board, task_ids, lambda found: interventions.unblock(board, found, common.author(), reason))


def promote(
    ctx: typer.Context,
    task_id: CardId,
    reason: ReasonWords = None,
    ids: MoreIds = None,
    force: Annotated[
        bool, typer.Option("--force", help="Despite open parents. It still cannot start before them.")
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Make a todo or blocked card ready."""
    board, text = common.open_board(ctx), " ".join(reason or ()).strip() or None
    results = []
    for typed in dict.fromkeys([task_id, *(ids or ())]):
        result = {
            "task_id": typed,
            "promoted": True,
            "dry_run": dry_run,
            "forced": force,
            "reason": text,
            "error": None,
        }
        try:
            result["task_id"] = found = cards.resolve(board, typed)
            lifecycle.promote(board, found, actor=common.author(), reason=text, force=force, dry_run=dry_run)
            if not as_json:
                output.say(f"{found} {'would be' if dry_run else 'is'} ready")
        except KanbanError as error:
            result.update(promoted=False, error=str(error))
            output.error(str(error))
        results.append(result)
    if as_json:
        output.as_json(results if len(results) > 1 else results[0])
    raise typer.Exit(any(result["error"] for result in results))


def reclaim(ctx: typer.Context, task_id: CardId, reason: Reason = None) -> None:
    """Stop a card's run and make the card ready again. No failure is counted."""
    board = common.open_board(ctx)
    _move_each(board, [task_id], lambda found: lifecycle.reclaim(board, found, reason))


def archive(
    ctx: typer.Context,
    task_ids: CardIds,
    rm: Annotated[
        bool, typer.Option("--rm", help="Delete cards that are archived already, with their history.")
    ] = False,
) -> None:
    """Take cards off the board. A running worker is stopped, and their children stop waiting."""
    board = common.open_board(ctx)

    def purge(task_id: str) -> None:
        lifecycle.purge(board, task_id)
        output.say(f"{task_id} is deleted")

    if rm:
        common.for_each(board, task_ids, purge)
    else:
        _move_each(board, task_ids, lambda found: lifecycle.archive(board, found))


def claim(
    ctx: typer.Context,
    task_id: CardId,
    ttl: Annotated[
        int, typer.Option(min=1, max=10**9, help="Seconds without a heartbeat before it is reclaimed.")
    ] = 900,
) -> None:
    """Claim a ready card, to work on it yourself."""
    from kanban_docker.lanes.loader import load
    from kanban_docker.operations.claiming import claim_by_hand

    board, task_id = common.open_card(ctx, task_id)
    taken = claim_by_hand(board, load(board.paths.home), task_id, ttl)
    output.say(f"Claimed {task_id}\nWorkspace: {taken.workspace}")


def heartbeat(
    ctx: typer.Context, task_id: CardId, note: Annotated[str | None, typer.Option(help="A word on progress.")] = None
) -> None:
    """Renew the claim on a running card."""
    board, task_id = common.open_card(ctx, task_id)
    claims.heartbeat(board, task_id, note, own_run(task_id))
    output.say(f"Heartbeat recorded for {task_id}")
